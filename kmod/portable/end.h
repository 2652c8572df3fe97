/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * One end of a run. A single thread owns it, so nothing here is locked. That
 * thread never blocks but in krp_step(), which also answers the peer, keeps
 * the heartbeat and watches the clock.
 */
#ifndef _KRP_END_H
#define _KRP_END_H

#include "queue.h"
#include "quirks.h"
#include "result.h"
#include "wire.h"

#define KRP_NEXT_REPORT	"report this line to the driver's maintainers"
#define KRP_NEXT_MEMORY	"free some memory, or use a smaller size= or txdepth="

/* The longest that a waiting end sleeps. */
#define KRP_NAP_NS	(25 * NSEC_PER_MSEC)

struct krp_caps {
	u32 max_wr;		/* in a queue */
	u32 max_cqe;
	unsigned int quirks;	/* enum krp_quirk */
	bool iwarp;
	bool pointers;		/* DMA addresses are the kernel's pointers */
};

struct krp_channel {
	struct krp_buf *out;
	struct krp_buf *in;
	u64 ticket[KRP_WIRE_WINDOW];	/* of the SEND from each slot of @out */
	u32 sent;
	u32 peer_seen;
	u32 seen;
	u32 reported;		/* the latest @seen that the peer was told */
	u64 nudge_at;
	u8 nudges;
	bool ready;		/* we may send */
	bool once;		/* payload follows the first message */
};

struct krp_link {
	struct krp_end *end;
	struct krp_conn *conn;	/* the engine's */
	struct krp_caps caps;
	bool may_carry_payload;
	bool up;		/* connected or accepted: going down is a loss */
	bool broken;		/* no longer polled */
	struct krp_ring sq;
	struct krp_ring rq;
	struct krp_channel channel;
};

/* What the peer has said. */
struct krp_inbox {
	unsigned int types;	/* BIT() of each enum krp_msg_type so far */
	u64 work;
	struct krp_spec asked;
	struct krp_status status;
	struct krp_failure failure;
	bool stopped;

	struct krp_keys keys;
	u32 keys_room;		/* pieces allocated */
	u32 keys_have;
	bool keys_ready;	/* whole, and not to change until released */

	bool invalidated;	/* its latest SEND invalidated @invalidated_key */
	u32 invalidated_key;
};

struct krp_end {
	/* The engine sets these, and result->spec. The rest starts as zeros. */
	struct krp_result *result;
	enum krp_engine engine;
	const struct krp_probe_ops *probe_ops;	/* if it can probe */
	struct krp_hello hello;	/* a server's: what came. A client's: the token to send */

	struct krp_link first;	/* control, or all of a run with rping */
	struct krp_link second;
	struct krp_link *data;
	struct krp_probe *probe;
	struct krp_team *team;	/* with qps= */
	u32 lane;
	u64 token;
	u64 seed;
	const char *step;	/* completes "while ..." */

	struct krp_inbox inbox;
	struct krp_status status;	/* ours */
	u64 received;		/* payload bytes that came by SEND */
	u64 events;		/* completions so far */
	u64 work;
	u64 done_in_grace;	/* data->sq.done, as a stopped run's grace ran out */
	u64 warming;		/* messages of the warm-up that are yet to be done */

	bool running;		/* the measured part has begun */
	bool timing;		/* and has not ended */
	bool closing;
	bool hearsay;		/* the failure is only that another lane had one */
	bool collapsed;		/* the failure is only that a connection went */

	/* Times, in nanoseconds. */
	u64 now;		/* as of the latest step */
	u64 started_at;
	u64 started_cpu;
	u64 worked_at;		/* when either end last got something done */
	u64 heard_at;
	u64 beat_at;
	u64 polled_at;		/* the control link */
	u64 stop_at;		/* when we learned of a stop */
	u64 peer_failed_at;
	u64 close_by;
};

static inline const struct krp_spec *krp_spec_of(const struct krp_end *end)
{
	return &end->result->spec;
}

static inline bool krp_has(const struct krp_end *end, u32 flag)
{
	return (end->result->spec.flags & flag) != 0;
}

static inline bool krp_is_client(const struct krp_end *end)
{
	return end->result->spec.role == KRP_ROLE_CLIENT;
}

static inline bool krp_heard(const struct krp_end *end, enum krp_msg_type type)
{
	return (end->inbox.types & BIT(type)) != 0;
}

/* Other threads read the counters as they go. */
static inline void krp_set_count(struct krp_end *end, enum krp_counter counter, u64 value)
{
	WRITE_ONCE(end->result->local.counter[counter], value);
}

static inline void krp_count(struct krp_end *end, enum krp_counter counter, u64 n)
{
	krp_set_count(end, counter, end->result->local.counter[counter] + n);
}

/* Records a failure, unless one as certain is there. Returns the errno that stands. */
__printf(4, 5) int krp_fail(struct krp_end *end, int err, const char *next, const char *fmt, ...);
__printf(5, 6) int krp_fail_as(struct krp_end *end, enum krp_certainty certainty, int err,
			       const char *next, const char *fmt, ...);
void krp_forget_failure(struct krp_end *end);
__printf(2, 3) void krp_debug(struct krp_end *end, const char *fmt, ...);
void krp_enter(struct krp_end *end, const char *step);
void krp_set_state(struct krp_result *result, enum krp_state state);

/* Handles what has completed. If nothing has: step sleeps, and spin only yields. */
int krp_step(struct krp_end *end);
int krp_spin(struct krp_end *end);
/* From long work, to count as progress and keep the heartbeat. */
int krp_tick(struct krp_end *end);

/* Evaluates to 0 once @cond holds, or to the errno that ended the wait. */
#define krp_await(end, cond) ({					\
	int err_ = 0;						\
								\
	while (!err_ && !(cond))				\
		err_ = krp_step(end);				\
	err_;							\
})

/* Whether the run was stopped, and either end was still getting work done well after that. */
bool krp_moved_since_stop(const struct krp_end *end);

/* Once the buffers are there: waits for the other lanes, and starts the clock. */
int krp_begin(struct krp_end *end);
/* Once @done messages are over. If they are the warm-up, does as krp_begin(). */
int krp_resume(struct krp_end *end, u64 done);
void krp_clock_start(struct krp_end *end);
void krp_clock_stop(struct krp_end *end);
/* Whether to begin another message after @begun. It reads no clock. */
bool krp_more(const struct krp_end *end, u64 begun);

#endif
