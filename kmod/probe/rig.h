/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The kernel's verbs for a probe. */
#ifndef _KRP_RIG_H
#define _KRP_RIG_H

#include <linux/kfifo.h>

#include "conn.h"
#include "portable/run/probe.h"

struct krp_rig_chunk {
	struct page *page;
	u64 addr;
	bool mapped;
};

struct krp_rig_region {
	struct ib_mr *mr;
	struct krp_probe_layout made_for;
	u64 charged;		/* to the budget */
};

/*
 * The run's thread owns it. The CQ's callbacks only add to @done, one at a
 * time, and may come until the CQ is freed, when @qp is already gone. The
 * control link's id keeps @dev, and outlasts the rig.
 */
struct krp_rig {
	struct krp_run *run;
	struct ib_device *dev;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_srq *srq;
	struct ib_qp *qp;
	u32 qp_num;
	union krp_any_wr *sends;	/* room for a chain of each */
	struct ib_recv_wr *receives;
	struct ib_cqe cqe[2 * KRP_PROBE_IDS];	/* by id: sends, then receives */
	DECLARE_KFIFO_PTR(done, struct krp_probe_wc);
	void *done_room;

	struct krp_rig_chunk *chunk;
	u32 chunks;
	struct krp_rig_chunk note;
	u64 charged;		/* to the budget, for the chunks */
	u64 queue_bytes;	/* and for the queues */
	struct krp_rig_region region[KRP_PROBE_REGIONS];
	bool borrowed;		/* the control link's queue pair has registered a region */
};

extern const struct krp_probe_ops krp_rig_ops;

/* Drivers return errnos of either sign. */
static inline int krp_rig_errno(long ret)
{
	return abs(ret);
}

/* About what a driver allocates for an MR. */
static inline u64 krp_rig_mr_bytes(u32 pages)
{
	return 1024 + 32ULL * pages;
}

int krp_rig_memory_create(struct krp_probe *probe);
void krp_rig_memory_destroy(struct krp_probe *probe);
void krp_rig_sync(struct krp_probe *probe, bool for_cpu);

int krp_rig_map(struct krp_probe *probe, u32 region, u32 rights, struct krp_observation *seen);
int krp_rig_renew(struct krp_probe *probe, u32 region);
int krp_rig_release(struct krp_probe *probe, u32 region);

int krp_rig_post_send(struct krp_probe *probe, const struct krp_probe_wr *wr, u32 count,
		      u32 *posted);
int krp_rig_post_recv(struct krp_probe *probe, const struct krp_probe_wr *wr, u32 count,
		      u32 *posted);
int krp_rig_make(struct krp_probe *probe, enum krp_make what, u32 count, u32 pages);

#endif
