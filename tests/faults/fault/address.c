// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Addresses that the device cannot hold or add up. */
#include "faults.h"

static bool beyond_4g(struct ib_device *device, u64 addr, u64 length)
{
	u64 shift = kf_bus_shift(device);

	return shift && length && addr - shift + length > SZ_4G;
}

static int check_reach(struct kf_fault *fault, struct ib_pd *pd, struct ib_sge *sges, int count)
{
	for (struct ib_sge *sge = sges; sge < sges + count; sge++)
		if (kf_is_dma_lkey(pd, sge->lkey) &&
		    beyond_4g(pd->device, sge->addr, sge->length) && kf_strikes(fault))
			return -EINVAL;
	return 0;
}

/* The DMA keys cover 0 to 4 GiB - 1, as on Chelsio's T3. Needs bus mode. */
static void dma_4g_send(struct kf_fault *fault, struct kf_send *send)
{
	struct ib_device *device = send->qp->device;

	if (!(send->wr.send_flags & IB_SEND_INLINE))
		send->refuse = check_reach(fault, send->qp->pd, send->sges, send->wr.num_sge);
	if ((send->op & (KF_WRITE | KF_READ)) && kf_is_global_rkey(device, send->rdma.rkey) &&
	    beyond_4g(device, send->rdma.remote_addr, kf_send_length(send)) && kf_strikes(fault))
		send->rdma.rkey ^= KF_SPOIL;
}

static void dma_4g_recv(struct kf_fault *fault, struct kf_recv *recv)
{
	recv->refuse = check_reach(fault, recv->pd, recv->sges, recv->wr.num_sge);
}

/* Fails each access that @misses says the device would find outside its region. */
static void fail_misses(struct kf_fault *fault, struct kf_send *send,
			bool (*misses)(u64 iova, u64 last))
{
	struct kf_region *region = kf_remote_region(send);

	if (region && misses(region->mr->iova, send->rdma.remote_addr + kf_send_length(send) - 1) &&
	    kf_strikes(fault))
		send->rdma.rkey ^= KF_SPOIL;
	for (int i = 0; i < send->wr.num_sge; i++) {
		struct ib_sge *sge = &send->sges[i];

		region = kf_local_region(send, i);
		if (region && sge->length &&
		    misses(region->mr->iova, sge->addr + sge->length - 1) && kf_strikes(fault))
			sge->lkey ^= KF_SPOIL;
	}
}

static bool is_negative_int(u64 iova, u64 last)
{
	return iova >> 31 == 1;
}

/* A region's address that fits 32 bits goes through an int. */
static void sign_extend(struct kf_fault *fault, struct kf_send *send)
{
	fail_misses(fault, send, is_negative_int);
}

static bool needs_carry(u64 iova, u64 last)
{
	return upper_32_bits(iova) != upper_32_bits(last);
}

/* The upper half of an address is compared with the region's, not subtracted from it. */
static void no_carry(struct kf_fault *fault, struct kf_send *send)
{
	fail_misses(fault, send, needs_carry);
}

static bool changes_sign(u64 iova, u64 last)
{
	return (iova ^ last) >> 63;
}

/* Bounds are compared as signed numbers. */
static void signed_bounds(struct kf_fault *fault, struct kf_send *send)
{
	fail_misses(fault, send, changes_sign);
}

/* The driver takes address 0 for a region that was never mapped. */
static void zero_based(struct kf_fault *fault, struct kf_send *send)
{
	if (send->wr.opcode == IB_WR_REG_MR && !send->reg.mr->iova && kf_strikes(fault))
		send->refuse = -EINVAL;
}

struct kf_fault kf_address_bugs[] = {
	{ .name = "dma_4g", .post_send = dma_4g_send, .post_recv = dma_4g_recv },
	{ .name = "sign_extend", .post_send = sign_extend },
	{ .name = "no_carry", .post_send = no_carry },
	{ .name = "signed_bounds", .post_send = signed_bounds },
	{ .name = "zero_based", .post_send = zero_based },
	{}
};
