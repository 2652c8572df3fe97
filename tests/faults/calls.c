// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Wrappers for the verbs that a fault can only refuse. */
#include <linux/sched.h>
#include <rdma/iw_cm.h>

#include "faults.h"

static int ask(enum kf_verb verb)
{
	struct kf_fault *fault;
	unsigned long flags;
	int ret = 0;

	spin_lock_irqsave(&kf_lock, flags);
	list_for_each_entry(fault, &kf_active, node)
		if (!ret && fault->call)
			ret = fault->call(fault, verb);
	spin_unlock_irqrestore(&kf_lock, flags);
	return ret;
}

/* Returns an errno to fail with, or 0. The core's own calls, and those of programs, pass. */
int kf_call(enum kf_verb verb)
{
	if (list_empty(&kf_active) || !in_task() || !str_has_prefix(current->comm, "krping/"))
		return 0;
	return ask(verb);
}

static int alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return kf_call(KF_ALLOC_PD) ?: kf_driver(pd->device)->alloc_pd(pd, udata);
}

static int __maybe_unused create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr,
				    struct uverbs_attr_bundle *attrs)
{
	int ret = kf_call(KF_CREATE_CQ);

	if (!ret)
		ret = kf_adapter_create_cq(cq, attr->cqe);
	if (ret)
		return ret;
	return kf_driver(cq->device)->create_cq(cq, attr, (void *)attrs);
}

/* Drop when 6.11 is our oldest kernel. */
static int __maybe_unused create_cq_old(struct ib_cq *cq, const struct ib_cq_init_attr *attr,
					struct ib_udata *udata)
{
	return create_cq(cq, attr, (void *)udata);
}

static int create_srq(struct ib_srq *srq, struct ib_srq_init_attr *attr, struct ib_udata *udata)
{
	int ret = kf_call(KF_CREATE_SRQ);

	if (!ret)
		ret = kf_adapter_create_srq(srq, &attr->attr);
	if (ret)
		return ret;
	return kf_driver(srq->device)->create_srq(srq, attr, udata);
}

/* The connection manager's workers call this too, on a run's behalf. */
static int modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	int ret = qp->qp_type == IB_QPT_RC && !qp->uobject ? ask(KF_MODIFY_QP) : 0;

	if (ret)
		return ret;
	ret = kf_adapter_modify_qp(qp, attr, mask);
	return kf_driver(qp->device)->modify_qp(qp, attr, mask, udata) ?: ret;
}

static int query_port(struct ib_device *device, u32 port, struct ib_port_attr *attr)
{
	return kf_call(KF_QUERY_PORT) ?: kf_driver(device)->query_port(device, port, attr);
}

static int req_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags flags)
{
	int ret = kf_call(KF_REQ_NOTIFY_CQ);

	if (ret)
		return ret;
	return kf_adapter_arm(cq, flags);
}

/* A server listens before it has a thread. */
static int iw_create_listen(struct iw_cm_id *id, int backlog)
{
	return ask(KF_LISTEN) ?: kf_driver(id->device)->iw_create_listen(id, backlog);
}

static int iw_connect(struct iw_cm_id *id, struct iw_cm_conn_param *param)
{
	return kf_call(KF_CONNECT) ?: kf_driver(id->device)->iw_connect(id, param);
}

/* The core counts on a driver that fails here to have let go of the request. */
static int iw_accept(struct iw_cm_id *id, struct iw_cm_conn_param *param)
{
	int ret = kf_call(KF_ACCEPT);

	if (!ret)
		return kf_driver(id->device)->iw_accept(id, param);
	kf_driver(id->device)->iw_reject(id, NULL, 0);
	return ret;
}

void kf_wrap_calls(struct ib_device *device)
{
	typeof(device->ops) *ops = &device->ops;

	ops->alloc_pd = alloc_pd;
	ops->create_cq = __builtin_choose_expr(__same_type(ops->create_cq, &create_cq),
					       create_cq, create_cq_old);
	ops->create_srq = create_srq;
	ops->modify_qp = modify_qp;
	ops->query_port = query_port;
	ops->req_notify_cq = req_notify_cq;
	if (ops->iw_connect) {
		ops->iw_create_listen = iw_create_listen;
		ops->iw_connect = iw_connect;
		ops->iw_accept = iw_accept;
	}
}
