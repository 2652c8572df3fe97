/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What the module and the userspace engine each provide, bound at link time.
 *
 * All of it is called from the end's own thread. A function that fails records
 * why with krp_fail() and returns that errno. One that takes long calls
 * krp_tick() now and then.
 */
#ifndef _KRP_ENGINE_H
#define _KRP_ENGINE_H

#include "end.h"

u64 krp_now(void);		/* monotonic nanoseconds */
u64 krp_cpu_now(void);		/* nanoseconds that this thread has run */

/* One line, for verbose and debug. */
void krp_engine_log(struct krp_end *end, const char *line);
/* Whether the debug lines are wanted even without the option. */
bool krp_engine_debugs(void);
/* 0, -ECANCELED once the user stops the run, -ECONNRESET if its owner died, or -ESHUTDOWN. */
int krp_engine_stopped(struct krp_end *end);
/* Ends early on an armed queue's completion, a change of status, or a stop. */
void krp_engine_sleep(struct krp_end *end, u64 ns);
/* From the thread of another lane of its run. */
void krp_engine_wake(struct krp_end *end);
/* Moves this thread as cpu= and numa_node= ask. Each lane takes the next CPU. */
int krp_engine_place(struct krp_end *end);
/* Between busy polls: lets a software device's workers have the CPU. */
void krp_engine_relax(struct krp_end *end);
/* A server's listener is to hand a data connection with end->token to this end. */
void krp_engine_expect(struct krp_end *end);
/* That connection is up, or will not be needed. Called once for each server end. */
void krp_engine_connected(struct krp_end *end);
/* The verdict is in. Only teardown remains. */
void krp_engine_decided(struct krp_end *end);

/* A further lane for @end's run, with a result of its own: see team.h. */
int krp_lane_create(struct krp_end *end, struct krp_end **lane);
/* Runs krp_session() on a new thread, a server's being expected. On failure @lane is freed. */
int krp_lane_start(struct krp_end *end, struct krp_end *lane);
void krp_lane_stop(struct krp_end *lane, int why);
/* Waits for its thread, takes its last word, and frees it. */
void krp_lane_join(struct krp_end *end, struct krp_end *lane, struct krp_failure *failure);

enum krp_phase {
	KRP_PHASE_PENDING,	/* the connection manager has yet to answer */
	KRP_PHASE_RESOLVED,
	KRP_PHASE_UP,
	/* The rest are final. */
	KRP_PHASE_NO_DEVICE,	/* none reaches the address */
	KRP_PHASE_NO_ROUTE,
	KRP_PHASE_REFUSED,
	KRP_PHASE_UNREACHABLE,
	KRP_PHASE_DOWN,
	KRP_PHASE_REMOVED,	/* the device is going away */
};

struct krp_conn_status {
	enum krp_phase phase;
	int detail;		/* the connection manager's status, or an errno */
	u8 event;		/* 1 + the first fatal asynchronous event */
	struct krp_hello hello;	/* from the peer's accept or reject */
};

struct krp_completion {
	u32 slot;		/* in the ring's array */
	bool is_recv;
	bool invalidated;	/* the SEND invalidated @rkey */
	u16 status;
	u32 vendor_err;
	u32 len;
	u32 rkey;
};

/*
 * A connection has a PD, a CQ and a QP of its own. A client calls resolve,
 * describe, create and connect; a server adopt, describe, create and accept.
 * Resolve and adopt set link->conn. None waits for the peer: the outcome shows
 * in the status.
 */
int krp_conn_resolve(struct krp_link *link, u32 address_ms);
/* Takes the request that waits for this end. A data link's may not have come yet. */
bool krp_conn_adopt(struct krp_link *link);
/* Sets link->caps, and result->local.host and result->peer_addr if @link is the first. */
void krp_conn_describe(struct krp_link *link);
/* By the rings' depths, and for the run's mode if link->may_carry_payload. */
int krp_conn_create(struct krp_link *link);
int krp_conn_connect(struct krp_link *link, const struct krp_wire_hello *hello);
/* @hello is NULL for an rping client. */
int krp_conn_accept(struct krp_link *link, const struct krp_wire_hello *hello);
void krp_conn_status(struct krp_link *link, struct krp_conn_status *status);
/* From any stage: disconnects, drains, and frees all, the buffers too. */
void krp_conn_destroy(struct krp_link *link);

/*
 * Posts a ring's requests from ->posted to ->added as one chain, and moves
 * ->posted past those that went. Returns the verb's errno, and records a
 * failure only if the fault is not the verb's.
 */
int krp_conn_post_send(struct krp_link *link);
int krp_conn_post_recv(struct krp_link *link);
/* Returns how many, up to KRP_POLL_BATCH. */
int krp_conn_poll(struct krp_link *link, struct krp_completion *done);
/* Asks to be woken by the next completion. True means poll again before sleeping. */
bool krp_conn_arm(struct krp_link *link);

/* Zeroed, owned by the device, and freed with the link. @uses: all that it will be put to. */
int krp_buf_create(struct krp_link *link, u64 size, unsigned int uses, struct krp_buf **buf);
/* Sets buf->keys for its first @len bytes. It may queue work requests. */
int krp_buf_expose(struct krp_buf *buf, u64 len, enum krp_use use);
/* Its transfers have completed. The keys of the first @gone pieces are invalid already. */
int krp_buf_revoke(struct krp_buf *buf, u32 gone);
/* Queues the invalidations that the mode has put off. */
int krp_conn_revoke_deferred(struct krp_link *link);
void krp_buf_to_cpu(struct krp_buf *buf, u64 offset, u64 len);
void krp_buf_to_device(struct krp_buf *buf, u64 offset, u64 len);

#endif
