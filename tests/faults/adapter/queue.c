// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The queues that an adapter grants, and their states. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "adapter.h"

/* The sizes in an mlx5 WQE */
#define WQE_HEADER	132
#define WQE_SGE		16
#define WQE_INLINE	4
#define WQE_BLOCK	64

LIST_HEAD(kf_queues);

/* Never dereferences @qp, which may come from the completion of one that is gone. */
struct kf_queue *kf_queue_of(const struct ib_qp *qp)
{
	struct kf_queue *queue;

	lockdep_assert_held(&kf_lock);
	list_for_each_entry(queue, &kf_queues, node)
		if (queue->qp == qp)
			return queue;
	return NULL;
}

static u64 send_queue_bytes(const struct ib_qp_cap *cap)
{
	u32 data = max_t(u32, cap->max_send_sge * WQE_SGE, cap->max_inline_data + WQE_INLINE);

	return (u64)cap->max_send_wr * round_up(WQE_HEADER + data, WQE_BLOCK);
}

static int check_caps(const struct kf_profile *profile, const struct ib_device_attr *attrs,
		      const struct ib_qp_init_attr *attr)
{
	const struct ib_qp_cap *cap = &attr->cap;

	if (profile->habits & KF_NO_KERNEL_RC)
		return -EINVAL;
	if (cap->max_send_wr > attrs->max_qp_wr || cap->max_recv_wr > attrs->max_qp_wr)
		return kf_errno(profile->depth_errno);
	if (cap->max_send_sge > attrs->max_send_sge || cap->max_recv_sge > attrs->max_recv_sge)
		return -EINVAL;
	if (profile->inline_bytes && cap->max_inline_data > profile->inline_bytes)
		return -EINVAL;
	if ((profile->habits & KF_NO_EMPTY_QUEUE) &&
	    (!cap->max_send_wr || (!cap->max_recv_wr && !attr->srq)))
		return -EINVAL;
	if (profile->sq_bytes && send_queue_bytes(cap) > profile->sq_bytes) {
		kf_adapter_counts.queues_refused++;
		return -ENOMEM;
	}
	return 0;
}

static void on_event(struct ib_event *event, void *context)
{
	void (*handler)(struct ib_event *event, void *context) = NULL;
	struct kf_queue *queue;
	unsigned long flags;

	spin_lock_irqsave(&kf_lock, flags);
	queue = kf_queue_of(event->element.qp);
	if (queue) {
		handler = queue->event_handler;
		queue->terminating |= event->event <= IB_EVENT_QP_ACCESS_ERR;
	}
	spin_unlock_irqrestore(&kf_lock, flags);
	if (handler)
		handler(event, context);
}

/* The owner gets the depth and SGEs that it asked for, and none that the base would add. */
int kf_adapter_create_qp(struct ib_qp *qp, struct ib_qp_init_attr *attr)
{
	const struct kf_profile *profile = kf_profile_of(qp->device);
	struct kf_queue *queue;
	int ret;

	if (!profile || attr->qp_type != IB_QPT_RC)
		return kf_driver(qp->device)->create_qp(qp, attr, NULL);
	ret = check_caps(profile, &qp->device->attrs, attr);
	if (ret)
		return ret;
	queue = kvzalloc(struct_size(queue, posted, attr->cap.max_send_wr), GFP_KERNEL);
	if (!queue)
		return -ENOMEM;
	queue->profile = profile;
	queue->qp = qp;
	queue->cap = attr->cap;
	queue->signals_all = attr->sq_sig_type == IB_SIGNAL_ALL_WR;

	/* Each such registration takes a hidden invalidation with it. */
	if (profile->habits & KF_REGISTERS_VALID_MR)
		attr->cap.max_send_wr *= 2;
	if (profile->habits & KF_NO_INLINE)
		attr->cap.max_inline_data = 0;
	ret = kf_driver(qp->device)->create_qp(qp, attr, NULL);
	if (!ret)
		queue->cap.max_inline_data = min(attr->cap.max_inline_data, profile->inline_bytes ?:
						 profile->habits & KF_NO_INLINE ? 0 : U32_MAX);
	attr->cap = queue->cap;
	if (ret) {
		kvfree(queue);
		return ret;
	}

	spin_lock_irq(&kf_lock);
	queue->event_handler = qp->event_handler;
	qp->event_handler = on_event;
	list_add(&queue->node, &kf_queues);
	spin_unlock_irq(&kf_lock);
	return 0;
}

/* Returns an errno to report, or 0. A terminating driver refuses, but flushes by itself. */
int kf_adapter_modify_qp(struct ib_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	struct kf_queue *queue;
	unsigned long flags;
	int ret = 0;

	spin_lock_irqsave(&kf_lock, flags);
	queue = kf_queue_of(qp);
	if (queue && (mask & IB_QP_DEST_QPN))
		queue->peer_qp_num = attr->dest_qp_num;
	if (queue && (mask & IB_QP_STATE) && attr->qp_state == IB_QPS_ERR && queue->terminating &&
	    (queue->profile->habits & KF_TERMINATES)) {
		kf_adapter_counts.error_state_refused++;
		ret = -EINVAL;
	}
	spin_unlock_irqrestore(&kf_lock, flags);
	return ret;
}

int kf_adapter_destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
	struct kf_queue *queue;

	spin_lock_irq(&kf_lock);
	queue = kf_queue_of(qp);
	if (queue) {
		list_del(&queue->node);
		qp->event_handler = queue->event_handler;
		kf_adapter_counts.left_unarmed += queue->unarmed;
	}
	spin_unlock_irq(&kf_lock);
	kvfree(queue);
	return kf_driver(qp->device)->destroy_qp(qp, udata);
}

/* These two return an errno to fail with, or 0. */
int kf_adapter_create_cq(struct ib_cq *cq, u32 entries)
{
	const struct kf_profile *profile = kf_profile_of(cq->device);

	if (!profile || cq->uobject)
		return 0;
	if (entries > cq->device->attrs.max_cqe)
		return -EINVAL;
	if (!profile->cq_warns_from || entries < profile->cq_warns_from)
		return 0;
	pr_warn("WARNING: %s asks the page allocator for over 4 MiB, for a CQ of %u entries\n",
		profile->name, entries);
	return -ENOMEM;
}

int kf_adapter_create_srq(struct ib_srq *srq, const struct ib_srq_attr *attr)
{
	const struct kf_profile *profile = kf_profile_of(srq->device);
	const struct ib_device_attr *attrs = &srq->device->attrs;

	if (!profile || srq->uobject)
		return 0;
	if (profile->habits & (KF_NO_SRQ | KF_NO_KERNEL_SRQ))
		return -EOPNOTSUPP;
	return attr->max_wr > attrs->max_srq_wr || attr->max_sge > attrs->max_srq_sge ? -EINVAL : 0;
}
