// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Wrappers for a device's queues, which take each request and completion past the faults. */
#include "faults.h"

/* The drivers' own verbs. */
static typeof_member(struct ib_device, ops) rxe_ops, siw_ops;
static LIST_HEAD(sequels);
/* Of the requests that are ours, whose completions nobody expects. */
static struct ib_cqe unseen;

struct ib_device_ops *kf_driver(const struct ib_device *device)
{
	return device->ops.driver_id == RDMA_DRIVER_RXE ? &rxe_ops : &siw_ops;
}

static bool wants(const struct kf_fault *fault, const struct ib_qp *qp, enum kf_op op)
{
	return (fault->ops & op) && (!qp || qp->qp_type == IB_QPT_RC);
}

/* While no fault is on, requests reach the driver exactly as they were posted. */
static bool untouched(struct ib_device *device)
{
	return list_empty(&kf_active) && !kf_bus_shift(device) && !kf_profile_of(device);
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
	struct kf_fault *fault;

	kf_region_follow(send);
	kf_bus_send(send);
	list_for_each_entry(fault, &kf_active, node)
		if (fault->post_send && wants(fault, send->qp, send->op))
			fault->post_send(fault, send);
	kf_adapter_review(send);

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
	bool signalled;

	list_for_each_entry(sequel, &sequels, node) {
		if (wc->wr_id != (uintptr_t)sequel)
			continue;
		list_del(&sequel->node);
		wc->wr_id = sequel->wr_id;
		signalled = sequel->signalled;
		sequel->done(sequel, wc);
		return signalled || wc->status != IB_WC_SUCCESS;
	}
	return wc->wr_cqe != &unseen;
}

static int invalidate_unseen(struct ib_qp *qp, u32 key)
{
	struct ib_send_wr wr = { .wr_cqe = &unseen, .opcode = IB_WR_LOCAL_INV };
	const struct ib_send_wr *bad;

	wr.ex.invalidate_rkey = key;
	return key ? kf_driver(qp->device)->post_send(qp, &wr, &bad) : 0;
}

static int post_one_send(struct ib_qp *qp, const struct ib_send_wr *wr)
{
	struct kf_send send = { .qp = qp };
	const struct ib_send_wr *bad;
	unsigned long flags;
	int ret;

	if (wr->num_sge > KF_MAX_SGES)
		return -EINVAL;
	ret = qp->qp_type == IB_QPT_RC ? kf_call(KF_POST_SEND) : 0;
	if (ret)
		return ret;
	copy_send(&send, wr);
	spin_lock_irqsave(&kf_lock, flags);
	ret = kf_adapter_send(&send);
	if (!ret)
		show_send(&send);
	spin_unlock_irqrestore(&kf_lock, flags);
	if (ret)
		return ret;

	ret = send.refuse ?: invalidate_unseen(qp, send.invalidate_first) ?:
	      kf_driver(qp->device)->post_send(qp, &send.wr, &bad);
	if (ret) {
		struct ib_wc wc = { .wr_id = send.wr.wr_id, .status = IB_WC_GENERAL_ERR };

		spin_lock_irqsave(&kf_lock, flags);
		if (send.sequel)
			run_sequel(&wc);
		ret = kf_adapter_unsend(&send, ret);
		spin_unlock_irqrestore(&kf_lock, flags);
	}
	return ret;
}

static int post_send(struct ib_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	if (qp->uobject || untouched(qp->device))
		return kf_driver(qp->device)->post_send(qp, wr, bad);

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

/* To @qp, or else to @srq. */
static int post_one_recv(struct ib_qp *qp, struct ib_srq *srq, const struct ib_recv_wr *wr)
{
	struct kf_recv recv = { .pd = qp ? qp->pd : srq->pd, .qp = qp, .wr = *wr };
	const struct ib_recv_wr *bad;
	struct kf_fault *fault;
	unsigned long flags;

	if (wr->num_sge > KF_MAX_SGES)
		return -EINVAL;
	for (int i = 0; i < wr->num_sge; i++)
		recv.sges[i] = wr->sg_list[i];
	recv.wr.sg_list = recv.sges;
	recv.wr.next = NULL;

	spin_lock_irqsave(&kf_lock, flags);
	kf_adapter_recv(&recv);
	kf_bus_recv(&recv);
	list_for_each_entry(fault, &kf_active, node)
		if (fault->post_recv && wants(fault, qp, KF_RECV))
			fault->post_recv(fault, &recv);
	spin_unlock_irqrestore(&kf_lock, flags);
	if (recv.refuse)
		return recv.refuse;
	return qp ? kf_driver(qp->device)->post_recv(qp, &recv.wr, &bad) :
		    kf_driver(srq->device)->post_srq_recv(srq, &recv.wr, &bad);
}

static int post_each_recv(struct ib_qp *qp, struct ib_srq *srq, const struct ib_recv_wr *wr,
			  const struct ib_recv_wr **bad)
{
	while (wr) {
		const struct ib_recv_wr *next = wr->next;
		int ret = kf_call(KF_POST_RECV) ?: post_one_recv(qp, srq, wr);

		if (ret) {
			*bad = wr;
			return ret;
		}
		wr = next;
	}
	return 0;
}

static int post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	if (qp->uobject || untouched(qp->device))
		return kf_driver(qp->device)->post_recv(qp, wr, bad);
	return post_each_recv(qp, NULL, wr, bad);
}

static int post_srq_recv(struct ib_srq *srq, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad)
{
	if (srq->uobject || untouched(srq->device))
		return kf_driver(srq->device)->post_srq_recv(srq, wr, bad);
	return post_each_recv(NULL, srq, wr, bad);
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

static bool show_completion(struct ib_wc *wc, const struct ib_wc *before)
{
	enum kf_op op = op_of(wc);
	struct kf_fault *fault;
	unsigned long flags;
	bool keep;

	spin_lock_irqsave(&kf_lock, flags);
	keep = run_sequel(wc) && kf_adapter_complete(wc, before);
	list_for_each_entry(fault, &kf_active, node)
		if (keep && fault->complete && wants(fault, wc->qp, op))
			keep = fault->complete(fault, wc, op);
	spin_unlock_irqrestore(&kf_lock, flags);
	return keep;
}

static bool take_owed_flush(struct ib_cq *cq, struct ib_wc *wc)
{
	unsigned long flags;
	bool taken;

	if (!kf_profile_of(cq->device))
		return false;
	spin_lock_irqsave(&kf_lock, flags);
	taken = kf_adapter_flush(cq, wc);
	spin_unlock_irqrestore(&kf_lock, flags);
	return taken;
}

/* A short count tells the caller that the queue is empty, so what is swallowed is made up. */
static int poll_cq(struct ib_cq *cq, int budget, struct ib_wc *wcs)
{
	int kept = kf_call(KF_POLL_CQ);

	if (kept || cq->uobject)
		return kept ?: kf_driver(cq->device)->poll_cq(cq, budget, wcs);

	while (kept < budget) {
		struct ib_wc before = wcs[kept];
		int ret;

		if (take_owed_flush(cq, &wcs[kept])) {
			kept++;
			continue;
		}
		ret = kf_driver(cq->device)->poll_cq(cq, 1, &wcs[kept]);
		if (ret <= 0)
			return kept ?: ret;
		kept += show_completion(&wcs[kept], &before);
	}
	return kept;
}

static int create_qp(struct ib_qp *qp, struct ib_qp_init_attr *attr, struct ib_udata *udata)
{
	struct ib_qp_cap asked = attr->cap;
	struct kf_fault *fault;
	bool changed;
	int ret = kf_call(KF_CREATE_QP);

	spin_lock_irq(&kf_lock);
	list_for_each_entry(fault, &kf_active, node)
		if (!ret && fault->create_qp && !udata && attr->qp_type == IB_QPT_RC)
			ret = fault->create_qp(fault, qp, &attr->cap);
	spin_unlock_irq(&kf_lock);

	changed = memcmp(&asked, &attr->cap, sizeof(asked));
	if (!ret && udata)
		ret = kf_driver(qp->device)->create_qp(qp, attr, udata);
	else if (!ret)
		ret = kf_adapter_create_qp(qp, attr);
	if (changed)
		attr->cap = asked;
	return ret;
}

int kf_wrap(struct ib_device *device)
{
	typeof(rxe_ops) *ops = &device->ops;

	if (ops->driver_id != RDMA_DRIVER_RXE && ops->driver_id != RDMA_DRIVER_SIW)
		return -EOPNOTSUPP;
	if (ops->post_send == post_send)
		return 0;	/* bus mode came first, or it has moved to another namespace */

	*kf_driver(device) = *ops;
	smp_wmb();	/* the device is in use, and a wrapper needs the driver's verbs */
	kf_wrap_memory(device);
	kf_wrap_calls(device);
	ops->create_qp = create_qp;
	ops->destroy_qp = kf_adapter_destroy_qp;
	ops->poll_cq = poll_cq;
	ops->post_send = post_send;
	ops->post_recv = post_recv;
	ops->post_srq_recv = post_srq_recv;
	return 0;
}
