// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What an adapter makes of a request. Callers hold kf_lock. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "adapter.h"

static bool is_atomic(const struct kf_send *send)
{
	return send->wr.opcode == IB_WR_ATOMIC_CMP_AND_SWP ||
	       send->wr.opcode == IB_WR_ATOMIC_FETCH_AND_ADD;
}

static bool is_key_op(const struct kf_send *send)
{
	return send->wr.opcode == IB_WR_REG_MR || send->wr.opcode == IB_WR_LOCAL_INV;
}

static struct kf_region *key_op_region(const struct kf_send *send)
{
	u32 key = send->wr.opcode == IB_WR_REG_MR ? send->reg.mr->lkey :
						    send->wr.ex.invalidate_rkey;
	struct kf_region *region = kf_region_find(send->qp->device, key);

	return region && !region->dma ? region : NULL;
}

static int check_opcode(const struct kf_profile *profile, const struct kf_send *send)
{
	enum ib_wr_opcode opcode = send->wr.opcode;

	if (is_atomic(send) && (profile->habits & KF_REFUSES_ATOMICS)) {
		pr_warn_ratelimited("%s posts no atomics from the kernel\n", profile->name);
		return -EOPNOTSUPP;
	}
	if ((opcode == IB_WR_LOCAL_INV && (profile->habits & KF_WARNS_ON_LOCAL_INV)) ||
	    (opcode == IB_WR_REG_MR && (profile->habits & KF_NO_FAST_REG))) {
		pr_warn("WARNING: %s has no opcode %d\n", profile->name, opcode);
		return -EINVAL;
	}
	if ((is_atomic(send) && send->qp->device->attrs.atomic_cap == IB_ATOMIC_NONE) ||
	    (opcode == IB_WR_RDMA_READ_WITH_INV && !profile->iwarp))
		return kf_errno(profile->opcode_errno);
	if (opcode == IB_WR_REG_MR && (send->reg.access & IB_ACCESS_REMOTE_ATOMIC) &&
	    (profile->habits & KF_REFUSES_ATOMIC_RIGHT))
		return -EINVAL;
	return 0;
}

static int check_size(const struct kf_queue *queue, const struct kf_send *send)
{
	if (send->wr.num_sge > queue->cap.max_send_sge ||
	    (send->op == KF_READ && send->wr.num_sge > send->qp->device->attrs.max_sge_rd))
		return kf_errno(queue->profile->sges_errno);
	if ((send->wr.send_flags & IB_SEND_INLINE) && !(queue->profile->habits & KF_NO_INLINE) &&
	    kf_send_length(send) > queue->cap.max_inline_data)
		return -EINVAL;
	return queue->head - queue->tail < queue->cap.max_send_wr ? 0 : -ENOMEM;
}

static void apply_flag_habits(const struct kf_profile *profile, struct kf_send *send)
{
	struct ib_send_wr *wr = &send->wr;

	if ((profile->habits & KF_NO_FENCE_ON_KEYS) && is_key_op(send))
		wr->send_flags &= ~IB_SEND_FENCE;
	if ((profile->habits & KF_FENCES_ONLY_SENDS) && send->op != KF_SEND &&
	    wr->opcode != IB_WR_LOCAL_INV)
		wr->send_flags &= ~IB_SEND_FENCE;
	if ((profile->habits & KF_SENDS_INLINE_EMPTY) && (wr->send_flags & IB_SEND_INLINE))
		wr->num_sge = 0;
	if (profile->habits & (KF_NO_INLINE | KF_SENDS_INLINE_EMPTY))
		wr->send_flags &= ~IB_SEND_INLINE;
}

static void skip_empty_sges(struct kf_send *send)
{
	int kept = 0;

	for (int i = 0; i < send->wr.num_sge; i++)
		if (send->sges[i].length)
			send->sges[kept++] = send->sges[i];
	send->wr.num_sge = kept;
}

/* Moves an address that counts from the mapping to the iova, by which the base driver goes. */
static void rebase(struct ib_device *device, struct ib_sge *sge)
{
	const struct kf_region *region = kf_region_find(device, sge->lkey);

	if (region && region->registrations)
		sge->addr += region->mr->iova - region->mapped_iova;
}

static enum kf_flaw sge_flaw(struct ib_pd *pd, const struct ib_sge *sge, bool written)
{
	const struct kf_region *region = kf_region_find(pd->device, sge->lkey);

	if (!sge->length || kf_is_dma_lkey(pd, sge->lkey))
		return KF_FLAWLESS;
	if (!region)
		return KF_BAD_KEY;
	if (region->mr->pd != pd)
		return KF_BAD_PD;
	if (!region->live || region->key != sge->lkey ||
	    (written && !(region->access & IB_ACCESS_LOCAL_WRITE)))
		return KF_BAD_KEY;
	return kf_region_holds(region, sge->addr, sge->length) ? KF_FLAWLESS : KF_BAD_BOUNDS;
}

static enum kf_flaw key_op_flaw(const struct kf_profile *profile, const struct kf_send *send)
{
	const struct kf_region *region = key_op_region(send);
	bool bad;

	if (!region || region->mr->pd != send->qp->pd)
		return KF_BAD_KEY_OP;
	if (send->wr.opcode == IB_WR_LOCAL_INV)
		bad = region->registrations && region->key != send->wr.ex.invalidate_rkey;
	else
		bad = (send->reg.key ^ send->reg.mr->lkey) >> 8 ||
		      (region->live && !(profile->habits & KF_REGISTERS_VALID_MR));
	return bad ? KF_BAD_KEY_OP : KF_FLAWLESS;
}

/* The base drivers' statuses do not tell one flaw from another, so it is found beforehand. */
static enum kf_flaw find_flaw(const struct kf_profile *profile, const struct kf_send *send)
{
	enum kf_flaw flaw = KF_FLAWLESS;

	if (is_key_op(send))
		return key_op_flaw(profile, send);
	if (send->wr.send_flags & IB_SEND_INLINE)
		return KF_FLAWLESS;
	for (int i = 0; i < send->wr.num_sge && !flaw; i++)
		flaw = sge_flaw(send->qp->pd, &send->sges[i],
				send->op == KF_READ || is_atomic(send));
	return flaw;
}

static void apply_registration_habits(const struct kf_profile *profile, struct kf_send *send)
{
	struct kf_region *region = key_op_region(send);

	if (!region)
		return;
	if (profile->habits & KF_ALWAYS_LOCAL_WRITE)
		send->reg.access |= IB_ACCESS_LOCAL_WRITE;
	if (profile->habits & KF_KEEPS_ATOMIC_RIGHT)
		send->reg.access |= region->ever_granted & IB_ACCESS_REMOTE_ATOMIC;
	if (profile->habits & KF_DROPS_ATOMIC_RIGHT)
		send->reg.access &= ~IB_ACCESS_REMOTE_ATOMIC;
	if ((profile->habits & KF_REGISTERS_VALID_MR) && region->live)
		region->lingering = region->key;
	if (profile->swaps_list_above && region->mapped_pages > profile->swaps_list_above) {
		if (region->list_swapped)
			pr_err("BUG: %s registers a page list that it has already byte-swapped\n",
			       profile->name);
		region->list_swapped = !region->list_swapped;
	}
}

static void invalidate_by_index(struct kf_send *send)
{
	const struct kf_region *region = key_op_region(send);

	if (region && region->registrations)
		send->wr.ex.invalidate_rkey = region->key;
}

/* Key 0 opens the peer's DMA region. Only real memory, though the adapter would take any. */
static void open_key_0(const struct kf_queue *queue, struct kf_send *send)
{
	u64 length = kf_send_length(send), addr = send->rdma.remote_addr;
	const struct kf_queue *peer;

	if (!(send->op & (KF_WRITE | KF_READ)) || send->rdma.rkey || !length ||
	    !virt_addr_valid((void *)(uintptr_t)addr) ||
	    !virt_addr_valid((void *)(uintptr_t)(addr + length - 1)))
		return;
	list_for_each_entry(peer, &kf_queues, node)
		if (peer->qp->device == send->qp->device && peer->qp->qp_num == queue->peer_qp_num)
			send->rdma.rkey = peer->qp->pd->local_dma_lkey;
}

/* On iWARP a READ's answer arrives as a write from the peer. siw alone does not check that. */
static void check_sink(struct kf_send *send)
{
	for (int i = 0; i < send->wr.num_sge; i++)
		if (send->sges[i].length && !kf_peer_may_write(send->qp, send->sges[i].lkey))
			send->sges[i].lkey ^= KF_SPOIL;
}

/* Takes a slot of the send queue for @send, unless it returns an errno to refuse it with. */
int kf_adapter_send(struct kf_send *send)
{
	struct kf_queue *queue = kf_queue_of(send->qp);
	const struct kf_profile *profile;
	enum kf_flaw flaw;
	int ret;

	if (!queue)
		return 0;
	profile = queue->profile;
	ret = check_opcode(profile, send);
	if (!ret)
		ret = check_size(queue, send);
	if (ret)
		return ret;

	apply_flag_habits(profile, send);
	if (profile->habits & KF_SKIPS_EMPTY_SGES)
		skip_empty_sges(send);
	for (int i = 0; (profile->habits & KF_LOCAL_IOVA_FROM_MAP) && i < send->wr.num_sge; i++)
		rebase(send->qp->device, &send->sges[i]);
	if ((profile->habits & KF_INVALIDATES_BY_INDEX) && send->wr.opcode == IB_WR_LOCAL_INV)
		invalidate_by_index(send);
	if (profile->habits & KF_DMA_LKEY_IS_RKEY)
		open_key_0(queue, send);
	if (profile->iwarp && send->op == KF_READ)
		check_sink(send);

	flaw = find_flaw(profile, send);
	if (flaw && (profile->habits & KF_CHECKS_KEYS_AT_POST))
		return send->wr.opcode == IB_WR_REG_MR && send->reg.mr->pd != send->qp->pd ?
		       -EACCES : -EINVAL;
	if (send->wr.opcode == IB_WR_REG_MR)
		apply_registration_habits(profile, send);
	if ((profile->habits & KF_LOSES_SOLICITED) && send->wr.opcode == IB_WR_SEND &&
	    (send->wr.send_flags & IB_SEND_SOLICITED))
		kf_adapter_expect_solicited(kf_send_length(send));

	*kf_slot(queue, queue->head++) = (struct kf_posted){
		.wr_id = send->wr.wr_id,
		.signalled = queue->signals_all || (send->wr.send_flags & IB_SEND_SIGNALED),
		.flaw = flaw,
	};
	return 0;
}

/* A fault may have spoiled the source of the request that kf_adapter_send() last took. */
void kf_adapter_review(struct kf_send *send)
{
	struct kf_queue *queue = kf_queue_of(send->qp);

	if (queue && (send->op & (KF_WRITE | KF_SEND)))
		kf_slot(queue, queue->head - 1)->flaw = find_flaw(queue->profile, send);
}

/* The request that kf_adapter_send() last took was refused after all. Returns the errno. */
int kf_adapter_unsend(struct kf_send *send, int err)
{
	struct kf_queue *queue = kf_queue_of(send->qp);
	enum ib_wr_opcode opcode = send->wr.opcode;

	if (!queue)
		return err;
	queue->head--;
	/* siw has no immediate data, and so stands for a chip that lacks it. */
	if (err == -EINVAL && queue->profile->iwarp &&
	    (opcode == IB_WR_SEND_WITH_IMM || opcode == IB_WR_RDMA_WRITE_WITH_IMM))
		return kf_errno(queue->profile->opcode_errno);
	return err;
}

void kf_adapter_recv(struct kf_recv *recv)
{
	const struct kf_profile *profile = kf_profile_of(recv->pd->device);
	const struct kf_queue *queue = kf_queue_of(recv->qp);

	if (queue && recv->wr.num_sge > queue->cap.max_recv_sge)
		recv->refuse = kf_errno(queue->profile->sges_errno);
	if (!profile || !(profile->habits & KF_LOCAL_IOVA_FROM_MAP))
		return;
	for (int i = 0; i < recv->wr.num_sge; i++)
		rebase(recv->pd->device, &recv->sges[i]);
}
