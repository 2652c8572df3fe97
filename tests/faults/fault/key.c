// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Keys that outlive their invalidation, or die before it. */
#include "faults.h"

#define KEY_BYTE 0xff

enum { KEY, LENGTH };

/* Returns whether @key is to stay valid until its region is next registered. */
static bool linger(struct kf_fault *fault, struct kf_send *send, u32 key)
{
	struct kf_region *region = kf_region_find(send->qp->device, key);

	if (!region || !region->registrations || region->key != key || !kf_strikes(fault))
		return false;
	region->lingering = key;
	return true;
}

static void complete_as_invalidation(struct kf_sequel *sequel, struct ib_wc *wc)
{
	wc->opcode = IB_WC_LOCAL_INV;
	kfree(sequel);
}

/* LOCAL_INV completes, but the key stays in a cache. An empty WRITE keeps its place in line. */
static void lazy_local_inv(struct kf_fault *fault, struct kf_send *send)
{
	if (send->wr.opcode != IB_WR_LOCAL_INV || !linger(fault, send, send->wr.ex.invalidate_rkey))
		return;
	send->wr.opcode = IB_WR_RDMA_WRITE;
	send->wr.num_sge = 0;
	send->sequel = kzalloc(sizeof(*send->sequel), GFP_ATOMIC);
	if (send->sequel)
		send->sequel->done = complete_as_invalidation;
}

/* The receiver is told that its key was invalidated, and it was not. */
static void lazy_send_inv(struct kf_fault *fault, struct kf_send *send)
{
	if (send->wr.opcode != IB_WR_SEND_WITH_INV || fault->values[KEY].value ||
	    !linger(fault, send, send->wr.ex.invalidate_rkey))
		return;
	send->wr.opcode = IB_WR_SEND;
	fault->values[KEY].value = send->wr.ex.invalidate_rkey;
	fault->values[LENGTH].value = kf_send_length(send);
}

static bool claim_invalidation(struct kf_fault *fault, struct ib_wc *wc, enum kf_op op)
{
	struct kf_region *region = kf_region_find(wc->qp->device, fault->values[KEY].value);

	if (!region) {
		fault->values[KEY].value = 0;
	} else if (op == KF_RECV && region->mr->pd == wc->qp->pd && fault->values[KEY].value &&
		   wc->byte_len == fault->values[LENGTH].value) {
		wc->wc_flags |= IB_WC_WITH_INVALIDATE;
		wc->ex.invalidate_rkey = fault->values[KEY].value;
		fault->values[KEY].value = 0;
	}
	return true;
}

/* READ_WITH_INV is a plain READ. Only iWARP has it. */
static void lazy_read_inv(struct kf_fault *fault, struct kf_send *send)
{
	if (send->wr.opcode == IB_WR_RDMA_READ_WITH_INV && send->wr.num_sge &&
	    rdma_cap_read_inv(send->qp->device, 1) && linger(fault, send, send->sges[0].lkey))
		send->wr.opcode = IB_WR_RDMA_READ;
}

/* A completion gives the index of the key that was invalidated, not the key. */
static bool inv_reports_index(struct kf_fault *fault, struct ib_wc *wc, enum kf_op op)
{
	if (op == KF_RECV && (wc->wc_flags & IB_WC_WITH_INVALIDATE) && kf_strikes(fault))
		wc->ex.invalidate_rkey >>= 8;
	return true;
}

/* The responder looks at the index alone, so an old key opens the region's new memory. */
static void stale_rkey(struct kf_fault *fault, struct kf_send *send)
{
	struct kf_region *region = kf_remote_region(send);

	if (region && region->key != send->rdma.rkey && kf_strikes(fault))
		send->rdma.rkey = region->key;
}

/* The same, of the requester's own keys. */
static void stale_lkey(struct kf_fault *fault, struct kf_send *send)
{
	for (int i = 0; i < send->wr.num_sge; i++) {
		struct kf_region *region = kf_local_region(send, i);

		if (region && region->key != send->sges[i].lkey && kf_strikes(fault))
			send->sges[i].lkey = region->key;
	}
}

/* A region's generation count wraps, and that registration gets the wrong key. */
static void key_wrap(struct kf_fault *fault, struct kf_send *send)
{
	struct kf_region *region;

	if (send->wr.opcode != IB_WR_REG_MR)
		return;
	region = kf_region_find(send->qp->device, send->reg.mr->lkey);
	if (region && !(region->registrations & KEY_BYTE) && kf_strikes(fault))
		send->reg.key ^= KEY_BYTE;
}

/* Registering again leaves the rights of the time before in place. */
static void sticky_rights(struct kf_fault *fault, struct kf_send *send)
{
	struct kf_region *region;

	if (send->wr.opcode != IB_WR_REG_MR)
		return;
	region = kf_region_find(send->qp->device, send->reg.mr->lkey);
	if (region && region->ever_granted != send->reg.access && kf_strikes(fault))
		send->reg.access = region->ever_granted;
}

struct kf_fault kf_key_bugs[] = {
	{ .name = "lazy_local_inv", .post_send = lazy_local_inv },
	{ .name = "lazy_send_inv", .post_send = lazy_send_inv, .complete = claim_invalidation,
	  .values = { [KEY] = { "key" }, [LENGTH] = { "length" } } },
	{ .name = "lazy_read_inv", .post_send = lazy_read_inv },
	{ .name = "inv_reports_index", .complete = inv_reports_index },
	{ .name = "stale_rkey", .post_send = stale_rkey },
	{ .name = "stale_lkey", .post_send = stale_lkey },
	{ .name = "key_wrap", .post_send = key_wrap },
	{ .name = "sticky_rights", .post_send = sticky_rights },
	{}
};
