// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Finds the memory behind a key. Callers hold kf_lock, except to add and remove. */
#include <linux/hashtable.h>

#include "faults.h"

static DEFINE_HASHTABLE(regions, 10);

/* The low byte of a key changes with each registration. */
static u32 index_of(u32 key)
{
	return key >> 8;
}

struct kf_region *kf_region_alloc(int capacity)
{
	struct kf_region *region;

	region = kvzalloc(struct_size(region, pieces, 2 * capacity), GFP_KERNEL);
	if (region)
		region->capacity = capacity;
	return region;
}

void kf_region_add(struct kf_region *region, struct ib_mr *mr)
{
	region->mr = mr;
	spin_lock_irq(&kf_lock);
	hash_add(regions, &region->node, index_of(mr->lkey));
	spin_unlock_irq(&kf_lock);
}

void kf_region_remove(struct ib_mr *mr)
{
	struct kf_region *region;

	spin_lock_irq(&kf_lock);
	region = kf_region_find(mr->device, mr->lkey);
	if (region)
		hash_del(&region->node);
	spin_unlock_irq(&kf_lock);
	kvfree(region);
}

/* On rxe and siw a region's two keys are equal. */
struct kf_region *kf_region_find(struct ib_device *device, u32 key)
{
	struct kf_region *region;

	lockdep_assert_held(&kf_lock);
	hash_for_each_possible(regions, region, node, index_of(key))
		if (region->mr->device == device && index_of(region->mr->lkey) == index_of(key))
			return region;
	return NULL;
}

/* Keeps as much of a list as the region could map. @shift makes its addresses the kernel's. */
void kf_region_record(struct kf_region *region, struct scatterlist *sgl, int nents, u64 shift)
{
	struct scatterlist *sg;
	int i;

	region->count = clamp(nents, 0, region->capacity);
	if (region->count)
		sg_init_table(region->pieces, region->count);
	for_each_sg(sgl, sg, region->count, i) {
		sg_dma_address(&region->pieces[i]) = sg_dma_address(sg) + shift;
		sg_dma_len(&region->pieces[i]) = sg_dma_len(sg);
	}
}

/* Notes what a request does to a key, as it was posted. */
void kf_region_follow(struct kf_send *send)
{
	struct ib_device *device = send->qp->device;
	struct kf_region *region;

	switch (send->wr.opcode) {
	case IB_WR_REG_MR:
		region = kf_region_find(device, send->reg.mr->lkey);
		if (!region)
			return;
		region->access = send->reg.access;
		region->ever_granted |= send->reg.access;
		region->key = send->reg.key;
		region->registrations++;
		region->live = true;
		/* The driver would refuse to register a region that is still valid. */
		send->invalidate_first = region->lingering;
		region->lingering = 0;
		return;
	case IB_WR_LOCAL_INV:
	case IB_WR_SEND_WITH_INV:
		region = kf_region_find(device, send->wr.ex.invalidate_rkey);
		break;
	case IB_WR_RDMA_READ_WITH_INV:
		region = send->wr.num_sge ? kf_region_find(device, send->sges[0].lkey) : NULL;
		break;
	default:
		return;
	}
	if (region)
		region->live = false;
}

static struct kf_region *registered(struct ib_device *device, u32 key)
{
	struct kf_region *region = kf_region_find(device, key);

	return region && region->registrations ? region : NULL;
}

/* These two find fast-registered regions only, whatever the key's low byte. */
struct kf_region *kf_local_region(const struct kf_send *send, int sge)
{
	if (send->wr.send_flags & IB_SEND_INLINE)
		return NULL;
	return registered(send->qp->device, send->sges[sge].lkey);
}

struct kf_region *kf_remote_region(const struct kf_send *send)
{
	if (!(send->op & (KF_WRITE | KF_READ)) || !kf_send_length(send))
		return NULL;
	return registered(send->qp->device, send->rdma.rkey);
}

bool kf_region_holds(const struct kf_region *region, u64 addr, u64 length)
{
	return region && length <= region->length &&
	       addr - region->mr->iova <= region->length - length;
}

/* Whether each SGE is under the DMA key or inside a live region, of whatever PD. */
bool kf_sources_are_live(const struct kf_send *send)
{
	for (int i = 0; i < send->wr.num_sge; i++) {
		const struct kf_region *region = kf_local_region(send, i);
		const struct ib_sge *sge = &send->sges[i];

		if (!kf_is_dma_lkey(send->qp->pd, sge->lkey) &&
		    !(kf_region_holds(region, sge->addr, sge->length) && region->live &&
		      region->key == sge->lkey))
			return false;
	}
	return true;
}

/* On rxe and siw this is also the lkey of the global region. */
bool kf_is_dma_lkey(struct ib_pd *pd, u32 lkey)
{
	return lkey == pd->local_dma_lkey;
}

/* Knows the keys of this guest only. */
bool kf_is_global_rkey(struct ib_device *device, u32 rkey)
{
	const struct kf_region *region = kf_region_find(device, rkey);

	return region && region->dma && region->mr->rkey == rkey &&
	       (region->access & IB_ACCESS_REMOTE_READ);
}

bool kf_peer_may_write(struct ib_qp *qp, u32 lkey)
{
	const struct kf_region *region = kf_region_find(qp->device, lkey);

	if (kf_is_dma_lkey(qp->pd, lkey))
		return qp->pd->flags & IB_PD_UNSAFE_GLOBAL_RKEY;
	return region && (region->access & IB_ACCESS_REMOTE_WRITE);
}

u64 kf_send_length(const struct kf_send *send)
{
	u64 length = 0;

	for (int i = 0; i < send->wr.num_sge; i++)
		length += send->sges[i].length;
	return length;
}

static u8 *region_bytes(const struct kf_region *region, u64 iova, u64 *run)
{
	u64 offset = iova - region->mr->iova;

	if (offset >= region->length)
		return NULL;
	offset += region->skip;
	for (int i = 0; i < region->count; i++) {
		const struct scatterlist *piece = &region->pieces[i];

		if (offset < sg_dma_len(piece)) {
			*run = min(*run, sg_dma_len(piece) - offset);
			return (u8 *)(uintptr_t)sg_dma_address(piece) + offset;
		}
		offset -= sg_dma_len(piece);
	}
	return NULL;
}

/*
 * Returns where the device finds byte @offset of a request's local data, or NULL if nowhere.
 * @run tells how many bytes are contiguous from there.
 */
u8 *kf_send_bytes(const struct kf_send *send, u64 offset, u64 *run)
{
	const struct ib_sge *sge = send->sges, *end = sge + send->wr.num_sge;
	const struct kf_region *region;

	while (sge < end && offset >= sge->length)
		offset -= sge++->length;
	if (sge == end)
		return NULL;

	*run = sge->length - offset;
	if ((send->wr.send_flags & IB_SEND_INLINE) || kf_is_dma_lkey(send->qp->pd, sge->lkey))
		return (u8 *)(uintptr_t)sge->addr + offset;
	region = kf_region_find(send->qp->device, sge->lkey);
	return region ? region_bytes(region, sge->addr + offset, run) : NULL;
}
