/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _KRP_FMR_H
#define _KRP_FMR_H

#include <linux/list.h>

struct krp_fmr_pool {
	struct list_head clean;		/* in the order of their invalidation */
	struct list_head stale;		/* revoked, but live until the next flush */
	unsigned int num_stale;
	u32 stocked;		/* BIT() of each size of region that has its spares */
};

void krp_fmr_pool_init(struct krp_fmr_pool *pool);

#endif
