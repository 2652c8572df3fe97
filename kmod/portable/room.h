/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* How both engines reckon memory, so that they refuse a run before the OOM killer acts. */
#ifndef _KRP_ROOM_H
#define _KRP_ROOM_H

#include "base.h"

/* An end's thread, result and control connection. */
#define KRP_END_BYTES	(256ULL << 10)
/* A work request here and in the driver, and its completion. Drivers round their queues up. */
#define KRP_ENTRY_BYTES	1024ULL
#define KRP_RESERVE_MAX	(256ULL << 20)

/* Taking the last of what is @available would set the OOM killer on somebody else. */
static inline u64 krp_room_to_spare(u64 available, u64 ram)
{
	u64 reserve = ram / 32 < KRP_RESERVE_MAX ? ram / 32 : KRP_RESERVE_MAX;

	return available > reserve ? available - reserve : 0;
}

#endif
