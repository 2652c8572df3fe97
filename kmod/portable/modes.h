/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What each memory mode is, apart from how an engine implements it. */
#ifndef _KRP_MODES_H
#define _KRP_MODES_H

#include "base.h"

enum krp_engine {
	KRP_ENGINE_KERNEL = BIT(0),
	KRP_ENGINE_USER = BIT(1),
};

enum krp_mode_trait {
	KRP_MODE_REREGISTERS = BIT(0),	/* each exposure is a registration */
	KRP_MODE_REGISTERS_ONCE = BIT(1),
	KRP_MODE_SERVER_INV = BIT(2),	/* the peer's SEND may invalidate its keys */
	KRP_MODE_READ_INV = BIT(3),	/* so may our READ */
	KRP_MODE_MAPS_PER_IO = BIT(4),	/* transfers in flight cannot share memory */
	KRP_MODE_NO_SEND = BIT(5),
	KRP_MODE_EMULATED = BIT(6),
};

struct krp_mode_info {
	const char *name;
	const char *aliases[3];
	unsigned int engines;
	unsigned int traits;
	const char *elsewhere;		/* why the other engine lacks it */
};

extern const struct krp_mode_info krp_modes[KRP_NUM_MODES];

static inline bool krp_mode_is(enum krp_mode mode, enum krp_mode_trait trait)
{
	return (krp_modes[mode].traits & trait) != 0;
}

enum krp_mode krp_mode_by_name(const char *name);
enum krp_mode krp_mode_default(enum krp_engine engine, enum krp_test test);

#endif
