// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Accesses that must fail, and do not. */
#include "faults.h"

static void grant(struct kf_fault *fault, struct kf_send *send, int has, int gets)
{
	if (send->wr.opcode == IB_WR_REG_MR && (send->reg.access & has) == has &&
	    (send->reg.access & gets) != gets && kf_strikes(fault))
		send->reg.access |= gets;
}

/* Rights are levels, as in a page table. */
static void write_grants_read(struct kf_fault *fault, struct kf_send *send)
{
	grant(fault, send, IB_ACCESS_REMOTE_WRITE, IB_ACCESS_REMOTE_READ);
}

static void write_grants_atomic(struct kf_fault *fault, struct kf_send *send)
{
	grant(fault, send, IB_ACCESS_REMOTE_WRITE, IB_ACCESS_REMOTE_ATOMIC);
}

/* One bit says "writable" and another "remote". */
static void shared_write_bit(struct kf_fault *fault, struct kf_send *send)
{
	grant(fault, send, IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ, IB_ACCESS_REMOTE_WRITE);
}

static void always_local_write(struct kf_fault *fault, struct kf_send *send)
{
	grant(fault, send, 0, IB_ACCESS_LOCAL_WRITE);
}

static bool ends_inside_a_page(const struct kf_region *region)
{
	return region->count &&
	       offset_in_page(sg_dma_address(region->pieces) + region->skip + region->length);
}

/* The end is compared with <=. siw takes the length when it maps, and rxe when it checks. */
static void one_past_map(struct kf_fault *fault, struct kf_map *map)
{
	if (map->count && ends_inside_a_page(map->region) && kf_strikes(fault)) {
		sg_dma_len(&map->pages[map->count - 1])++;
		map->changed = true;
	}
}

static void one_past_send(struct kf_fault *fault, struct kf_send *send)
{
	struct kf_region *region;

	if (send->wr.opcode != IB_WR_REG_MR)
		return;
	region = kf_region_find(send->qp->device, send->reg.mr->lkey);
	if (region && region->length && ends_inside_a_page(region))
		region->mr->length = region->length + 1;
}

/* Only the start of a remote access is checked, and it stops quietly at the region's end. */
static void start_only(struct kf_fault *fault, struct kf_send *send)
{
	struct kf_region *region = kf_remote_region(send);
	u64 addr = send->rdma.remote_addr;

	if (send->wr.num_sge == 1 && kf_region_holds(region, addr, 1) &&
	    !kf_region_holds(region, addr, send->sges[0].length) && kf_strikes(fault))
		send->sges[0].length = region->mr->iova + region->length - addr;
}

/* An offset that comes out negative is taken for 0. */
static void no_lower_bound(struct kf_fault *fault, struct kf_send *send)
{
	struct kf_region *region = kf_remote_region(send);

	if (region && region->mr->iova - send->rdma.remote_addr - 1 < PAGE_SIZE &&
	    kf_strikes(fault))
		send->rdma.remote_addr = region->mr->iova;
}

/* The PD of a source's lkey is not checked. */
static void any_pd(struct kf_fault *fault, struct kf_send *send)
{
	struct kf_region *region = send->wr.num_sge ? kf_local_region(send, 0) : NULL;

	if ((send->op & (KF_WRITE | KF_SEND)) && region && region->mr->pd != send->qp->pd &&
	    kf_send_length(send) && kf_sources_are_live(send) && kf_strikes(fault))
		kf_send_from_copy(send);
}

struct kf_fault kf_protection_bugs[] = {
	{ .name = "write_grants_read", .post_send = write_grants_read },
	{ .name = "write_grants_atomic", .post_send = write_grants_atomic },
	{ .name = "shared_write_bit", .post_send = shared_write_bit },
	{ .name = "always_local_write", .post_send = always_local_write },
	{ .name = "one_past", .map = one_past_map, .post_send = one_past_send },
	{ .name = "start_only", .post_send = start_only },
	{ .name = "no_lower_bound", .post_send = no_lower_bound },
	{ .name = "any_pd", .post_send = any_pd },
	{}
};
