/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Work requests, kept as they were posted until they complete: a failed
 * completion says which one it was and nothing else that can be trusted.
 *
 * Requests wait in their ring and go to the device as one chain, of which only
 * the last is signalled. A request's ticket is the value of ->added after it.
 */
#ifndef _KRP_QUEUE_H
#define _KRP_QUEUE_H

#include "failure.h"
#include "memory.h"

#define KRP_POLL_BATCH 16

enum krp_wr_flag {
	KRP_WR_SIGNALED = BIT(0),
	KRP_WR_INLINE = BIT(1),
	KRP_WR_LATE = BIT(2),		/* see struct krp_keys */
	KRP_WR_MESSAGE = BIT(3),	/* ours, not payload */
};

struct krp_wr {
	struct krp_request req;
	unsigned int flags;
	const char *step;	/* what the run was doing */
	struct krp_buf *buf;
	u64 offset;
	void *region;		/* the engine's, for REG and BIND */
};

struct krp_ring {
	struct krp_wr *wr;
	u32 mask;
	u32 depth;		/* most requests outstanding */
	u32 batch;		/* most in one chain */
	bool signal_all;
	u64 batch_bytes;	/* in the chain so far */
	u64 added;
	u64 posted;
	u64 done;		/* all before it have completed */
	u64 reached;		/* ticket of the latest completion */
	u64 reads_reached;	/* and of the latest READ's */
};

static inline u64 krp_ring_room(const struct krp_ring *ring)
{
	return ring->depth - (ring->added - ring->done);
}

int krp_ring_init(struct krp_ring *ring, u32 depth);

/* Waits for room. */
int krp_queue_send(struct krp_link *link, const struct krp_wr *wr);
/* The caller has seen to it that there is room. */
void krp_queue_recv(struct krp_link *link, const struct krp_wr *wr);
int krp_queue_flush(struct krp_link *link);
int krp_queue_poll(struct krp_link *link);
int krp_queue_wait(struct krp_link *link, u64 ticket);

/* A request for a range within one piece of an exposed buffer. */
struct krp_wr krp_wr_on(enum krp_opcode opcode, struct krp_buf *buf, u64 offset, u32 len);
int krp_queue_transfer(enum krp_opcode opcode, struct krp_buf *buf, u64 len,
		       const struct krp_keys *remote, u64 remote_offset);

#endif
