/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A probe at one endpoint. The client goes through the program (run.c) and gives commands, which
 * each endpoint executes in the same way (execute.c) with its engine's verbs. A probe only
 * observes: nothing here knows what ought to happen.
 */
#ifndef _KRP_PROBE_H
#define _KRP_PROBE_H

#include "../core/ep.h"
#include "log.h"
#include "pattern.h"

/* As verbs number them. */
#define KRP_PROBE_FENCE		0x1
#define KRP_PROBE_SIGNALED	0x2
#define KRP_PROBE_SOLICITED	0x4
#define KRP_PROBE_INLINE	0x8

/* Ids count each queue's requests, and wrap well past the deepest queue. */
#define KRP_PROBE_IDS		(2 * KRP_PROBE_DEPTH_MAX)

/* As verbs lay it out. */
struct krp_probe_sge {
	u64 addr;
	u32 length;
	u32 lkey;
};

struct krp_probe_wr {
	u32 id;
	u8 opcode;		/* enum krp_opcode */
	u8 flags;
	u8 region;		/* these two: of a registration */
	u8 access;
	u32 sges;
	struct krp_probe_sge *sge;
	u64 remote_addr;
	u32 rkey;
	u32 key;		/* to register or invalidate, or the immediate data */
	u64 compare_add;
	u64 swap;
	bool completed;
};

struct krp_probe_wc {
	u32 id;
	bool is_recv;
	u8 status;
	u16 flags;		/* KRP_WC_*, with the opcode */
	u32 len;
	u32 key;		/* or the immediate data */
};

struct krp_probe_region {
	struct krp_probe_layout layout;
	u64 addr;
	u64 local_addr;		/* for our own SGEs; the same but for KRP_QUIRK_LOCAL_IOVA_FIXED */
	u32 len;		/* as far as it was mapped */
	u32 lkey;
	u32 rkey;
	bool exists;
	bool live;		/* registered, and not seen to be invalidated */
};

struct krp_probe;

/*
 * If the engine cannot do something, the run fails: the call uses krp_fail() and returns a negative
 * errno. If a verb refuses, that is an observation: the call returns a positive errno.
 */
struct krp_probe_ops {
	/* Sets the limits, from the control connection's device. */
	void (*describe)(struct krp_probe *probe);
	/* Sets @res, @memory and @barrier, and leaves the memory synced for the CPU. */
	int (*create)(struct krp_probe *probe);
	/* On the data connection, at each attempt to make it. Sets KRP_LIMIT_INLINE. */
	int (*create_qp)(struct krp_probe *probe, u32 inline_bytes);
	/* Called once the data connection is closed, however far setup got. */
	void (*destroy)(struct krp_probe *probe);

	/*
	 * Gives a region its new layout, addresses, length and next key. Fills in
	 * @seen as KRP_SEEN_MAPPED, or only its code if a verb refuses.
	 */
	int (*map)(struct krp_probe *probe, u32 region, u32 access, struct krp_observation *seen);
	/* Gives a region its next key, for the same memory. */
	int (*renew)(struct krp_probe *probe, u32 region);
	int (*release)(struct krp_probe *probe, u32 region);
	/* Sets *@posted if it stops short. */
	int (*post_send)(struct krp_probe *probe, const struct krp_probe_wr *wr, u32 count,
			 u32 *posted);
	int (*post_recv)(struct krp_probe *probe, const struct krp_probe_wr *wr, u32 count,
			 u32 *posted);
	bool (*poll)(struct krp_probe *probe, struct krp_probe_wc *wc);
	int (*to_error)(struct krp_probe *probe);
	/* Makes and destroys a queue of @count entries, or @count regions. */
	int (*make)(struct krp_probe *probe, enum krp_make what, u32 count, u32 pages);
	void (*sync)(struct krp_probe *probe, bool for_cpu);
};

struct krp_probe {
	struct krp_ep *ep;
	const struct krp_probe_ops *ops;
	void *res;		/* the engine's */
	struct krp_probe_setup setup;
	u64 limit[KRP_NUM_LIMITS];
	u8 *memory;
	struct krp_probe_sge barrier;	/* for the SEND that ends a batch */
	bool must_spin;		/* no completion wakes the thread */
	struct krp_probe_region region[KRP_PROBE_REGIONS];

	struct krp_probe_log *log;	/* the result's */
	u32 step;
	bool ended;		/* something failed, so this batch is the last */
	bool refused;		/* what failed was a verb, not a completion */

	/* This batch's requests. Receives are not kept, but are built in the same arrays. */
	struct krp_probe_wr *wr;
	struct krp_probe_sge *sge;
	u8 *inlined;
	u32 queued;
	u32 posted;
	u32 awaited;		/* signalled, and yet to complete */
	u32 first_id;
	u32 receives;
	u32 received;
	u32 first_recv_id;

	/* The client's. */
	struct krp_probe_program *program;
	u64 their_can;
	struct krp_probe_region theirs[KRP_PROBE_REGIONS];

	/* The latest command. @commanded is true until the target has answered it. */
	struct krp_probe_command command;
	bool commanded;
};

extern const struct krp_test_ops krp_test_probe;

/* wire.c. The client's call returns once the target has executed the command, and answered. */
int krp_probe_command_target(struct krp_probe *probe, const struct krp_probe_command *command);
/* The target executes the command that has come, and answers it. */
int krp_probe_serve(struct krp_probe *probe);
int krp_probe_receive_message(struct krp_ep *ep, u8 type, const void *body, size_t len);

/* execute.c. Requests for the send queue are left queued. */
int krp_probe_execute(struct krp_probe *probe, const struct krp_probe_command *command);
void krp_probe_record(struct krp_probe *probe, const struct krp_observation *seen);
/* Records a positive @ret as a verb's errno, and returns 0. Returns any other @ret unchanged. */
int krp_probe_called(struct krp_probe *probe, enum krp_call call, int ret, u32 request);
int krp_probe_unsupported(struct krp_probe *probe, const char *what);
int krp_probe_check_range(struct krp_probe *probe, const struct krp_probe_region *region,
			  const struct krp_probe_series *series, bool exactly);
int krp_probe_create_qp(struct krp_conn *conn);
void krp_probe_scan(struct krp_probe *probe);

/* queue.c */
struct krp_probe_wr *krp_probe_queue(struct krp_probe *probe, enum krp_opcode opcode);
int krp_probe_post(struct krp_probe *probe);
int krp_probe_receive(struct krp_probe *probe, const struct krp_probe_region *region,
		      const struct krp_probe_series *series, u32 age);
/* Waits for the send queue's completions and, with @receives, for those of the receives too. */
int krp_probe_wait(struct krp_probe *probe, bool receives);

/* transfer.c: queues a step's requests, and has the target post its receives. */
int krp_probe_transfer(struct krp_probe *probe, const struct krp_probe_step *step);

static inline bool krp_probe_can(const struct krp_probe *probe, u64 what)
{
	return (probe->limit[KRP_LIMIT_CAN] & what) != 0;
}

/* About what a driver allocates for a probe's own queues. Each entry grows with its SGEs. */
static inline u64 krp_probe_queue_bytes(const struct krp_probe_setup *setup)
{
	u64 payload = setup->sges * sizeof(struct krp_probe_sge) + setup->inline_bytes;

	return setup->depth * (KRP_ENTRY_BYTES + 4 * payload);
}

/* Likewise for a CQ, QP or SRQ of @count entries that a make step asks for. */
static inline u64 krp_probe_make_bytes(enum krp_make what, u32 count)
{
	return count * (what == KRP_MAKE_QP ? KRP_ENTRY_BYTES : KRP_ENTRY_BYTES / 4);
}

static inline u32 krp_key_aged(u32 key, u32 age)
{
	return (key & ~0xffU) | ((key - age) & 0xff);
}

#endif
