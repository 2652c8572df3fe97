// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Limits that the device advertises and does not reach. */
#include "faults.h"

#define REGIONS_PER_PD	100
#define RECEIVES	63

static int fewer_pages(struct kf_fault *fault, struct ib_pd *pd, u32 pages)
{
	bool most = pages >= pd->device->attrs.max_fast_reg_page_list_len;

	return most && kf_strikes(fault) ? -EINVAL : 0;
}

/* The longest list is accepted, and its last entry never fetched. */
static void full_list(struct kf_fault *fault, struct kf_map *map)
{
	if (map->count == map->region->mr->device->attrs.max_fast_reg_page_list_len &&
	    kf_strikes(fault))
		kf_map_lose(map, map->count - 1);
}

static int fewer_regions(struct kf_fault *fault, struct ib_pd *pd, u32 pages)
{
	return atomic_read(&pd->usecnt) >= REGIONS_PER_PD && kf_strikes(fault) ? -ENOMEM : 0;
}

static int fewer_recv_sges(struct kf_fault *fault, struct ib_qp *qp, struct ib_qp_cap *cap)
{
	bool most = cap->max_recv_sge >= qp->device->attrs.max_recv_sge;

	return most && kf_strikes(fault) ? -EINVAL : 0;
}

/* A WRITE's remote address takes the place of the last SGE that a SEND has room for. */
static void last_write_sge(struct kf_fault *fault, struct kf_send *send)
{
	if (send->op == KF_WRITE && send->wr.num_sge == send->qp->device->attrs.max_send_sge &&
	    kf_strikes(fault))
		send->wr.num_sge--;
}

/* A receive queue is cut short, and its owner told that it got what it asked for. */
static int short_queue(struct kf_fault *fault, struct ib_qp *qp, struct ib_qp_cap *cap)
{
	if (cap->max_recv_wr > RECEIVES && kf_strikes(fault))
		cap->max_recv_wr = RECEIVES;
	return 0;
}

/* A SEND needs at least one byte. */
static void no_empty(struct kf_fault *fault, struct kf_send *send)
{
	if (send->op == KF_SEND && !kf_send_length(send) && kf_strikes(fault))
		send->refuse = -EINVAL;
}

struct kf_fault kf_limit_bugs[] = {
	{ .name = "fewer_pages", .alloc_mr = fewer_pages },
	{ .name = "full_list", .map = full_list },
	{ .name = "fewer_regions", .alloc_mr = fewer_regions },
	{ .name = "fewer_recv_sges", .create_qp = fewer_recv_sges },
	{ .name = "last_write_sge", .post_send = last_write_sge },
	{ .name = "short_queue", .create_qp = short_queue },
	{ .name = "no_empty", .post_send = no_empty },
	{}
};
