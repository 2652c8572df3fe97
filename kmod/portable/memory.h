/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A buffer, as a run sees it. */
#ifndef _KRP_MEMORY_H
#define _KRP_MEMORY_H

#include "base.h"

enum krp_use {
	KRP_USE_WRITE_SOURCE = BIT(0),
	KRP_USE_SEND_SOURCE = BIT(1),
	KRP_USE_RECV = BIT(2),
	KRP_USE_READ_SINK = BIT(3),
	KRP_USE_REMOTE_READ = BIT(4),
	KRP_USE_REMOTE_WRITE = BIT(5),
	/* Added at creation: messages, which the memory mode does not govern. */
	KRP_USE_CONTROL = BIT(6),
};

#define KRP_USE_REMOTE	(KRP_USE_REMOTE_READ | KRP_USE_REMOTE_WRITE)
#define KRP_USE_WRITTEN	(KRP_USE_RECV | KRP_USE_READ_SINK | KRP_USE_REMOTE_WRITE)

#define KRP_PIECE_SHIFT_MIN	12
#define KRP_PIECE_SHIFT_MAX	30

/* The most that an end sets aside, each way, for the slots of messages in flight. */
#define KRP_SLOTS_BYTES		(16 << 20)

/* A range that one SGE can address: a region, or memory contiguous to the device. */
struct krp_piece {
	u64 addr;
	u32 lkey;
	u32 rkey;
};

/* Pieces hold 2^@shift bytes, but for the last. */
struct krp_keys {
	struct krp_piece *piece;
	u64 len;
	u8 shift;
	u8 rights;
	bool late;		/* the engine maps at each post, and @piece has offsets */
};

static inline u32 krp_pieces(u64 len, unsigned int shift)
{
	return (u32)(((len - 1) >> shift) + 1);
}

/* How much of the @len bytes at @offset lie in one piece. */
static inline u32 krp_piece_len(u64 offset, u64 len, unsigned int shift)
{
	u64 room = (1ULL << shift) - (offset & ((1ULL << shift) - 1));

	return (u32)(len < room ? len : room);
}

/* An engine embeds this in its own. */
struct krp_buf {
	struct krp_link *link;
	u8 *data;
	u64 size;
	unsigned int uses;
	u8 min_shift;		/* no exposure has smaller pieces */
	struct krp_keys keys;	/* of the latest exposure */
};

/* The least that @uses need. On iWARP, READ data arrives as a remote write. */
static inline u8 krp_rights_for(unsigned int uses, bool iwarp)
{
	u8 rights = uses & KRP_USE_WRITTEN ? KRP_RIGHT_LOCAL_WRITE : 0;

	if (uses & KRP_USE_REMOTE_READ)
		rights |= KRP_RIGHT_REMOTE_READ;
	if ((uses & KRP_USE_REMOTE_WRITE) || (iwarp && (uses & KRP_USE_READ_SINK)))
		rights |= KRP_RIGHT_REMOTE_WRITE;
	return rights;
}

#endif
