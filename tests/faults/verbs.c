// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The wrappers that replace a device's verbs, and take each request past the faults. */
#include "faults.h"

/* The drivers' own verbs. */
static typeof_member(struct ib_device, ops) rxe_ops, siw_ops;
static LIST_HEAD(sequels);

static typeof(rxe_ops) *driver(const struct ib_device *device)
{
	return device->ops.driver_id == RDMA_DRIVER_RXE ? &rxe_ops : &siw_ops;
}

static bool wants(const struct kf_fault *fault, const struct ib_qp *qp, enum kf_op op)
{
	return fault->on && (fault->ops & op) && qp->qp_type == IB_QPT_RC;
}

/* While no fault is on, requests reach the driver exactly as they were posted. */
static bool untouched(struct ib_qp *qp)
{
	if (qp->uobject)
		return true;
	for (int i = 0; kf_faults[i]; i++)
		if (READ_ONCE(kf_faults[i]->on))
			return false;
	return !kf_bus_shift(qp->device);
}

static void copy_send(struct kf_send *send, const struct ib_send_wr *wr)
{
	send->wr = *wr;
	send->op = KF_OTHER;
	switch (wr->opcode) {
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
		send->rdma = *rdma_wr(wr);
		send->op = KF_WRITE;
		break;
	case IB_WR_RDMA_READ:
	case IB_WR_RDMA_READ_WITH_INV:
		send->rdma = *rdma_wr(wr);
		send->op = KF_READ;
		break;
	case IB_WR_SEND:
	case IB_WR_SEND_WITH_IMM:
	case IB_WR_SEND_WITH_INV:
		if (send->qp->qp_type == IB_QPT_GSI || send->qp->qp_type == IB_QPT_UD)
			send->ud = *ud_wr(wr);
		send->op = KF_SEND;
		break;
	case IB_WR_ATOMIC_CMP_AND_SWP:
	case IB_WR_ATOMIC_FETCH_AND_ADD:
		send->atomic = *atomic_wr(wr);
		break;
	case IB_WR_REG_MR:
		send->reg = *reg_wr(wr);
		break;
	default:
		break;
	}
	for (int i = 0; i < wr->num_sge; i++)
		send->sges[i] = wr->sg_list[i];
	send->wr.sg_list = send->sges;
	send->wr.next = NULL;
}

static void show_send(struct kf_send *send)
{
	struct kf_sequel *sequel;
	struct kf_region *region;

	if (send->wr.opcode == IB_WR_REG_MR) {
		region = kf_region_find(send->qp->device, send->reg.mr->lkey);
		if (region)
			region->access = send->reg.access;
	}
	kf_bus_send(send);
	for (int i = 0; kf_faults[i]; i++)
		if (kf_faults[i]->post_send && wants(kf_faults[i], send->qp, send->op))
			kf_faults[i]->post_send(kf_faults[i], send);

	sequel = send->sequel;
	if (sequel) {
		sequel->wr_id = send->wr.wr_id;
		sequel->signalled = send->wr.send_flags & IB_SEND_SIGNALED;
		list_add_tail(&sequel->node, &sequels);
		send->wr.wr_id = (uintptr_t)sequel;
		send->wr.send_flags |= IB_SEND_SIGNALED;
	}
}

/* Returns whether the request's owner expects this completion. */
static bool run_sequel(struct ib_wc *wc)
{
	struct kf_sequel *sequel;
	bool expected;

	list_for_each_entry(sequel, &sequels, node) {
		if (wc->wr_id != (uintptr_t)sequel)
			continue;
		list_del(&sequel->node);
		wc->wr_id = sequel->wr_id;
		expected = sequel->signalled || wc->status != IB_WC_SUCCESS;
		sequel->done(sequel, wc);
		return expected;
	}
	return true;
}

static int post_one_send(struct ib_qp *qp, const struct ib_send_wr *wr)
{
	struct kf_send send = { .qp = qp };
	const struct ib_send_wr *bad;
	unsigned long flags;
	int ret;

	if (wr->num_sge > KF_MAX_SGES)
		return -EINVAL;
	copy_send(&send, wr);
	spin_lock_irqsave(&kf_lock, flags);
	show_send(&send);
	spin_unlock_irqrestore(&kf_lock, flags);

	ret = driver(qp->device)->post_send(qp, &send.wr, &bad);
	if (ret && send.sequel) {
		struct ib_wc wc = { .wr_id = send.wr.wr_id, .status = IB_WC_GENERAL_ERR };

		spin_lock_irqsave(&kf_lock, flags);
		run_sequel(&wc);
		spin_unlock_irqrestore(&kf_lock, flags);
	}
	return ret;
}

static int post_send(struct ib_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	if (untouched(qp))
		return driver(qp->device)->post_send(qp, wr, bad);

	while (wr) {
		/* Once posted, a request may complete and be freed. */
		const struct ib_send_wr *next = wr->next;
		int ret = post_one_send(qp, wr);

		if (ret) {
			*bad = wr;
			return ret;
		}
		wr = next;
	}
	return 0;
}

static int post_one_recv(struct ib_qp *qp, const struct ib_recv_wr *wr)
{
	struct kf_recv recv = { .qp = qp, .wr = *wr };
	const struct ib_recv_wr *bad;
	unsigned long flags;

	if (wr->num_sge > KF_MAX_SGES)
		return -EINVAL;
	for (int i = 0; i < wr->num_sge; i++)
		recv.sges[i] = wr->sg_list[i];
	recv.wr.sg_list = recv.sges;
	recv.wr.next = NULL;

	spin_lock_irqsave(&kf_lock, flags);
	kf_bus_recv(&recv);
	for (int i = 0; kf_faults[i]; i++)
		if (kf_faults[i]->post_recv && wants(kf_faults[i], qp, KF_RECV))
			kf_faults[i]->post_recv(kf_faults[i], &recv);
	spin_unlock_irqrestore(&kf_lock, flags);
	return driver(qp->device)->post_recv(qp, &recv.wr, &bad);
}

static int post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	if (untouched(qp))
		return driver(qp->device)->post_recv(qp, wr, bad);

	while (wr) {
		const struct ib_recv_wr *next = wr->next;
		int ret = post_one_recv(qp, wr);

		if (ret) {
			*bad = wr;
			return ret;
		}
		wr = next;
	}
	return 0;
}

static enum kf_op op_of(const struct ib_wc *wc)
{
	if (wc->status != IB_WC_SUCCESS)
		return KF_FAILED;
	if (wc->opcode & IB_WC_RECV)
		return KF_RECV;
	if (wc->opcode == IB_WC_RDMA_WRITE)
		return KF_WRITE;
	if (wc->opcode == IB_WC_RDMA_READ)
		return KF_READ;
	return wc->opcode == IB_WC_SEND ? KF_SEND : KF_OTHER;
}

static bool show_completion(struct ib_wc *wc)
{
	enum kf_op op = op_of(wc);
	unsigned long flags;
	bool keep;

	spin_lock_irqsave(&kf_lock, flags);
	keep = run_sequel(wc);
	for (int i = 0; keep && kf_faults[i]; i++)
		if (kf_faults[i]->complete && wants(kf_faults[i], wc->qp, op))
			keep = kf_faults[i]->complete(kf_faults[i], wc, op);
	spin_unlock_irqrestore(&kf_lock, flags);
	return keep;
}

/* A short count tells the caller that the queue is empty, so what is swallowed is made up. */
static int poll_cq(struct ib_cq *cq, int budget, struct ib_wc *wcs)
{
	int kept = 0;

	if (cq->uobject)
		return driver(cq->device)->poll_cq(cq, budget, wcs);

	while (kept < budget) {
		int ret = driver(cq->device)->poll_cq(cq, 1, &wcs[kept]);

		if (ret <= 0)
			return kept ?: ret;
		kept += show_completion(&wcs[kept]);
	}
	return kept;
}

static struct ib_mr *track(struct kf_region *region, struct ib_mr *mr, struct ib_pd *pd)
{
	if (IS_ERR(mr)) {
		kvfree(region);
	} else {
		mr->device = pd->device;	/* the core sets it too late for lookups */
		kf_region_add(region, mr);
	}
	return mr;
}

static struct ib_mr *get_dma_mr(struct ib_pd *pd, int access)
{
	struct kf_region *region = kf_region_alloc(0);

	if (!region)
		return ERR_PTR(-ENOMEM);
	region->dma = true;
	region->access = access;
	return track(region, driver(pd->device)->get_dma_mr(pd, access), pd);
}

static struct ib_mr *alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 pages)
{
	/* One more than fits, so that the driver finds its own limit. */
	struct kf_region *region = kf_region_alloc(min_t(u32, pages, SZ_1M) + 1);

	if (!region)
		return ERR_PTR(-ENOMEM);
	return track(region, driver(pd->device)->alloc_mr(pd, type, pages), pd);
}

static int dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	kf_region_remove(mr);
	return driver(mr->device)->dereg_mr(mr, udata);
}

static int map_mr_sg(struct ib_mr *mr, struct scatterlist *sgl, int nents, unsigned int *offset)
{
	u64 shift = kf_bus_shift(mr->device);
	struct kf_region *region;
	unsigned long flags;
	int ret;

	spin_lock_irqsave(&kf_lock, flags);
	region = kf_region_find(mr->device, mr->lkey);
	if (region) {
		kf_region_record(region, sgl, nents, shift);
		region->skip = offset ? *offset : 0;
	}
	spin_unlock_irqrestore(&kf_lock, flags);

	if (!shift)
		return driver(mr->device)->map_mr_sg(mr, sgl, nents, offset);
	if (!region)
		return -EINVAL;
	ret = driver(mr->device)->map_mr_sg(mr, region->pieces, region->count, offset);
	mr->iova -= shift;
	return ret;
}

int kf_wrap(struct ib_device *device)
{
	typeof(rxe_ops) *ops = &device->ops;

	if (ops->driver_id != RDMA_DRIVER_RXE && ops->driver_id != RDMA_DRIVER_SIW)
		return -EOPNOTSUPP;
	if (ops->post_send == post_send)
		return 0;	/* bus mode came first, or it has moved to another namespace */

	*driver(device) = *ops;
	smp_wmb();	/* the device is in use, and a wrapper needs the driver's verbs */
	ops->dereg_mr = dereg_mr;
	ops->get_dma_mr = get_dma_mr;
	ops->alloc_mr = alloc_mr;
	ops->map_mr_sg = map_mr_sg;
	ops->poll_cq = poll_cq;
	ops->post_send = post_send;
	ops->post_recv = post_recv;
	return 0;
}
