/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A stream of transfers, for bandwidth and latency runs. An end issues them,
 * or is their target, or both. Message n uses slot n modulo the number of slots.
 */
#ifndef _KRP_FLOW_H
#define _KRP_FLOW_H

#include "../engine.h"

struct krp_slots {
	struct krp_buf **buf;
	u32 count;		/* a power of two; 0 if the end has no such part */
};

struct krp_flow {
	struct krp_end *end;
	u64 size;
	enum krp_op op;
	bool lockstep;		/* the ends answer each other message for message */
	u8 send_shift;		/* SENDs are cut to fit both ends' pieces */
	u64 told_at;		/* when our latest STATUS went */

	/* As the issuer. */
	struct krp_slots out;
	bool own_slots;		/* no two messages in flight share memory */
	u32 depth;
	u32 remote_slots;
	u32 ticket_mask;
	u64 *ticket;		/* of each message in flight */
	u64 posted;
	u64 done;
	u64 fragments;		/* SENDs so far */

	/* As the target. WRITEs land in one buffer, cut into @in_slots. */
	struct krp_slots in;
	u32 in_slots;
	u64 taken;
	u64 next_message;	/* where the next receive is for */
	u64 next_offset;
};

/* Returns when both ends are ready. Close follows whether it worked or not. */
int krp_flow_open(struct krp_flow *flow, struct krp_end *end, bool issues, bool is_target);
void krp_flow_close(struct krp_flow *flow);

/* Waits for the next message's slot and fills it; post then sends it. */
int krp_flow_prepare(struct krp_flow *flow);
int krp_flow_post(struct krp_flow *flow);
/* If that was the warm-up's last message, waits for it to arrive and restarts the clock. */
int krp_flow_settle(struct krp_flow *flow);
/* Waits until all is known to have arrived, both ways, and stops the clock. */
int krp_flow_finish(struct krp_flow *flow);

/* Does both parts' pending work, or else waits for some. */
int krp_flow_step(struct krp_flow *flow);

#define krp_flow_await(flow, cond) ({				\
	int err_ = 0;						\
								\
	while (!err_ && !(cond))				\
		err_ = krp_flow_step(flow);			\
	err_;							\
})

/* Between flow.c and the two parts. */
int krp_slots_create(struct krp_flow *flow, struct krp_slots *slots, u32 count, u64 size,
		     enum krp_use use, bool expose);
int krp_flow_tell(struct krp_flow *flow);
u8 krp_flow_marker(u64 message);

int krp_issuer_open(struct krp_flow *flow);
int krp_issuer_meet(struct krp_flow *flow);
int krp_issuer_reap(struct krp_flow *flow);

/* How many messages of a validated stream can wait to be checked. */
u32 krp_target_slots(const struct krp_flow *flow);
int krp_target_open(struct krp_flow *flow);
int krp_target_serve(struct krp_flow *flow);

static inline struct krp_buf *krp_slot(const struct krp_slots *slots, u64 message)
{
	return slots->buf[message & (slots->count - 1)];
}

/* A latency run's WRITE announces itself by changing its last byte. */
static inline bool krp_flow_is_marked(const struct krp_flow *flow)
{
	return flow->lockstep && flow->op == KRP_OP_WRITE;
}

#endif
