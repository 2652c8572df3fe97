// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A connection's PD, CQ and QP, from creation to teardown. */
#include <linux/delay.h>

#include "core/budget.h"
#include "engine.h"
#include "mem/mem.h"
#include "rdma/device.h"
#include "rdma/trace.h"

#define KRP_DRAIN_NS		(5 * NSEC_PER_SEC)
#define KRP_DRAIN_HURRIED_NS	(NSEC_PER_SEC / 2)
#define KRP_REMOVAL_DELAY_MS	250
/* The largest WQE, in the 64-byte blocks that max_qp_wr may count. */
#define KRP_WQE_BLOCKS_MAX	8

/* rxe calls this with its CQ locked, so it must neither poll nor arm. */
static void completion_event(struct ib_cq *cq, void *context)
{
	struct krp_rdma *rdma = context;

	WRITE_ONCE(rdma->armed, false);
	krp_run_wake(rdma->run);
}

void krp_queues_describe(struct krp_conn *conn)
{
	struct krp_result *result = conn->ep->result;
	struct krp_rdma *rdma = conn->rdma;
	const struct ib_device_attr *attrs;
	struct rdma_cm_id *id = rdma->id;

	rdma->dev = id ? id->device : rdma->port->dev;
	rdma->port_num = id ? id->port_num : rdma->port->num;
	attrs = &rdma->dev->attrs;
	conn->caps = (struct krp_caps){
		.max_wr = attrs->max_qp_wr,
		.max_cqe = attrs->max_cqe,
		.max_srq_wr = rdma->dev->ops.create_srq && attrs->max_srq &&
			      attrs->max_srq_sge > 1 ? attrs->max_srq_wr : 0,
		.page_size = PAGE_SIZE,
		.scatters = attrs->max_recv_sge > 1,
		.send_inv = attrs->device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS,
		.atomics = attrs->atomic_cap != IB_ATOMIC_NONE,
		.iwarp = rdma_protocol_iwarp(rdma->dev, rdma->port_num),
		.pointers = ib_uses_virt_dma(rdma->dev),
	};
	if (!krp_describes_host(conn))
		return;
	krp_device_describe(rdma->dev, rdma->port_num,
			    id ? id->route.addr.dev_addr.sgid_attr : rdma->port->gid,
			    &result->local.host);
	if (id)
		krp_addr_from_socket(&result->peer_addr, &id->route.addr.dst_addr);
}

/* Adjusts @cap for the memory mode and inline, and sets @entries to the send queue's size. */
static int plan_payload(struct krp_rdma *rdma, struct ib_qp_cap *cap, u32 *entries)
{
	struct krp_ep *ep = rdma->conn->ep;
	const struct krp_spec *spec = krp_spec_of(ep);
	/* The server of a one-way stream sends no payload, so its device need not send inline. */
	bool inlines = krp_has(ep, KRP_REQ_INLINE) && krp_spec_initiates(spec, krp_is_client(ep));
	int ret = krp_mem_check(rdma);

	if (ret)
		return ret;
	rdma->region_shift = krp_device_region_shift(rdma->dev, rdma->port_num);
	if (inlines)
		cap->max_inline_data = spec->size;
	if (inlines && (rdma->conn->caps.quirks & KRP_QUIRK_DROPS_INLINE))
		return krp_fail(ep, -EOPNOTSUPP, "remove inline, or " KRP_NEXT_USER_ENGINE,
				"%s cannot send inline from the kernel: its driver would send empty messages",
				dev_name(&rdma->dev->dev));
	return krp_mode_is(spec->mode, KRP_MODE_MAPS_PER_IO) ? krp_rw_plan(rdma, cap, entries) : 0;
}

/* The peer chooses the depth, and a driver's allocations can wake the OOM killer. */
static int charge_queues(struct krp_rdma *rdma, u32 entries)
{
	u64 bytes = entries * KRP_ENTRY_BYTES;
	int ret = krp_budget_take_queues(rdma->run, bytes);

	rdma->charged = ret ? 0 : bytes;
	return ret;
}

/*
 * mlx5 limits a send queue in bytes, and returns ENOMEM beyond that. Each SGE makes a WQE larger.
 * No attribute gives the limit, but a queue far shorter than max_qp_wr never reaches it.
 */
static bool is_too_deep(const struct krp_rdma *rdma, u32 entries, int err)
{
	return err == -ENOMEM && entries > rdma->dev->attrs.max_qp_wr / KRP_WQE_BLOCKS_MAX;
}

static int create_qp(struct krp_rdma *rdma, struct ib_qp_init_attr *asked, u32 entries)
{
	const char *name = dev_name(&rdma->dev->dev);
	u32 wanted = asked->cap.max_inline_data, fewer;
	struct ib_qp_init_attr attr;
	int ret;

	for (;;) {
		/* The core and the driver change the attributes, even if they fail. */
		attr = *asked;
		ret = krp_create_qp(rdma, rdma->pd, &attr);
		if (!is_too_deep(rdma, entries, ret))
			break;
		fewer = krp_rw_shrink(rdma, &asked->cap);
		if (!fewer)
			return krp_fail(rdma->conn->ep, -EOPNOTSUPP, "use a smaller txdepth=",
					"%s cannot create a send queue of %u requests", name,
					entries);
		entries = fewer;
	}
	if (wanted && (ret ? ret != -ENOMEM : attr.cap.max_inline_data < wanted))
		return krp_fail(rdma->conn->ep, -EOPNOTSUPP,
				ret || attr.cap.max_inline_data ?
				"use a smaller size=, or remove inline" : "remove inline",
				"%s cannot send %u bytes inline", name, wanted);
	return ret ? krp_verb_failed(rdma, "create a queue pair", ret) : 0;
}

static int alloc_pd(struct krp_rdma *rdma)
{
	struct krp_conn *conn = rdma->conn;
	bool global = conn->may_carry_payload && krp_spec_of(conn->ep)->mode == KRP_MODE_DMA_MR;
	struct ib_pd *pd = ib_alloc_pd(rdma->dev, global ? IB_PD_UNSAFE_GLOBAL_RKEY : 0);

	if (global && PTR_ERR(pd) == -EOPNOTSUPP)
		return krp_mem_refuse(rdma, "its driver gives no remote rights to all of memory");
	if (IS_ERR(pd))
		return krp_verb_failed(rdma, global ? "make a protection domain with a global key" :
				       "make a protection domain", PTR_ERR(pd));
	rdma->pd = pd;
	return 0;
}

/* The PD is shared too, since rxe checks the keys of an SRQ's receives against that of the QP. */
static int share_srq(struct krp_rdma *rdma, struct krp_rdma *owner, struct ib_qp_init_attr *attr)
{
	if (owner->dev != rdma->dev)
		return krp_srq_elsewhere(rdma->conn);
	rdma->pd = owner->pd;
	attr->srq = owner->srq;
	attr->cap.max_recv_wr = 0;
	attr->cap.max_recv_sge = 0;
	return 0;
}

int krp_queues_create_srq(struct krp_conn *conn, u32 depth)
{
	struct ib_srq_init_attr attr = {
		.attr = { .max_wr = depth, .max_sge = 2 },
		.srq_type = IB_SRQT_BASIC,
	};
	struct krp_rdma *rdma = conn->rdma;
	struct ib_srq *srq = ib_create_srq(rdma->pd, &attr);

	/* vmw_pvrdma advertises SRQs, and has them only for userspace. */
	if (PTR_ERR(srq) == -EOPNOTSUPP)
		return krp_srq_lacking(conn);
	if (IS_ERR(srq))
		return krp_verb_failed(rdma, "create a shared receive queue", PTR_ERR(srq));
	rdma->srq = srq;
	return 0;
}

int krp_queues_create(struct krp_conn *conn)
{
	struct krp_conn *owner = krp_srq_owner(conn);
	struct krp_rdma *rdma = conn->rdma;
	struct ib_device *dev = rdma->dev;
	struct ib_qp_init_attr attr = {
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		/* One more in each queue, for the drain marker. */
		.cap.max_send_wr = conn->sq.depth + 1,
		.cap.max_recv_wr = conn->rq.depth + 1,
		.cap.max_send_sge = krp_send_sges(conn),
		.cap.max_recv_sge = krp_recv_sges(conn),
	};
	struct ib_cq_init_attr cq_attr = { .comp_vector = rdma->run->id % dev->num_comp_vectors };
	u32 entries = attr.cap.max_send_wr;
	struct ib_cq *cq;
	int ret;

	if (!krp_device_has_rc(dev))
		return krp_fail(conn->ep, -EOPNOTSUPP, KRP_NEXT_USER_ENGINE,
				"%s has no RC queue pairs for the kernel: %s gives them only to userspace",
				dev_name(&dev->dev), krp_device_driver(dev));
	ret = krp_device_check_namespace(dev, rdma->run->net, krp_is_client(conn->ep),
					 krp_failure_of(conn->ep));
	if (!ret && conn->may_carry_payload) {
		ret = plan_payload(rdma, &attr.cap, &entries);
		if (!ret)
			ret = charge_queues(rdma, entries + attr.cap.max_recv_wr);
	}
	if (ret)
		return ret;

	rdma->send = krp_calloc(conn->sq.mask + 1, sizeof(*rdma->send));
	rdma->recv = krp_calloc(conn->rq.mask + 1, sizeof(*rdma->recv));
	if (!rdma->send || !rdma->recv)
		return krp_verb_failed(rdma, "allocate the queues", -ENOMEM);

	cq_attr.cqe = entries + attr.cap.max_recv_wr;
	ret = owner ? share_srq(rdma, owner->rdma, &attr) : alloc_pd(rdma);
	if (ret)
		return ret;

	/* Not ib_alloc_cq(): the thread polls the CQ itself, and needs an event to wake it. */
	cq = ib_create_cq(dev, completion_event, krp_async_event, rdma, &cq_attr);
	if (IS_ERR(cq))
		return krp_verb_failed(rdma, "create a completion queue", PTR_ERR(cq));
	rdma->cq = cq;

	attr.send_cq = cq;
	attr.recv_cq = cq;
	ret = create_qp(rdma, &attr, entries);
	if (!ret)
		ret = krp_rw_create(rdma);
	krp_budget_arrived(rdma->run, rdma->charged);
	return ret;
}

/*
 * The CQ is never armed twice, so that teardown knows whether a notification may be on its way.
 * The caller polls once more, in place of IB_CQ_REPORT_MISSED_EVENTS: when a driver reports a
 * missed event, it may have armed the CQ, as rxe does, or not, as bnxt_re does.
 */
bool krp_queues_arm(struct krp_conn *conn)
{
	struct krp_rdma *rdma = conn->rdma;
	int ret;

	if (READ_ONCE(rdma->armed))
		return false;
	WRITE_ONCE(rdma->armed, true);
	ret = ib_req_notify_cq(rdma->cq, IB_CQ_NEXT_COMP);
	if (ret < 0)
		WRITE_ONCE(rdma->armed, false);
	return ret >= 0;
}

/*
 * Only rxe can call the handler of a destroyed CQ, so only there do we wait for the pending
 * notification. Other drivers may send none for a flush.
 */
static bool awaits_notification(const struct krp_rdma *rdma)
{
	return rdma->dev->ops.driver_id == RDMA_DRIVER_RXE && READ_ONCE(rdma->armed);
}

/* Other runs are lenient, so that a check can go on with a driver that flushes wrongly. */
static bool drains_like_storage(const struct krp_rdma *rdma)
{
	return rdma->conn->rq.by_id;
}

static unsigned int post_markers(struct krp_rdma *rdma)
{
	struct ib_rdma_wr send = {
		.wr = { .wr_id = KRP_ID_MARKER, .opcode = IB_WR_RDMA_WRITE,
			.send_flags = drains_like_storage(rdma) ? 0 : IB_SEND_SIGNALED },
	};
	struct ib_recv_wr recv = { .wr_id = KRP_ID_MARKER };
	const struct ib_send_wr *bad_send;
	const struct ib_recv_wr *bad_recv;
	unsigned int posted = !krp_post_send(rdma, &send.wr, &bad_send);

	/* An SRQ is not flushed. */
	return posted + (!rdma->qp->srq && !krp_post_recv(rdma, &recv, &bad_recv));
}

/* Sets *@flushed if a marker has the status of a flush. */
static unsigned int poll_markers(struct krp_rdma *rdma, bool *empty, bool *flushed)
{
	int n = ib_poll_cq(rdma->cq, ARRAY_SIZE(rdma->wc), rdma->wc);
	unsigned int found = 0;
	struct ib_wc *wc;

	*empty = n <= 0;
	for (wc = rdma->wc; n-- > 0; wc++) {
		trace_krping_completion(rdma->run->id, rdma->qp->qp_num, wc);
		if (wc->wr_id != KRP_ID_MARKER)
			continue;
		found++;
		*flushed |= wc->status == IB_WC_WR_FLUSH_ERR;
	}
	return found;
}

static bool is_hurried(const struct krp_rdma *rdma)
{
	return rdma->conn->ep->result->failure.err || READ_ONCE(rdma->run->stop);
}

/* As ib_drain_qp() does, but with a time limit, in case the driver loses completions. */
static void drain(struct krp_rdma *rdma)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	struct krp_ep *ep = rdma->conn->ep;
	unsigned int posted, found = 0;
	u64 began = ktime_get_ns(), until;
	bool hurried, empty, flushed = false;

	/* cxgb4 refuses this in the TERMINATE state. Destroying the QP still stops it. */
	if (ib_modify_qp(rdma->qp, &attr, IB_QP_STATE))
		return;
	krp_queues_arm(rdma->conn);
	posted = post_markers(rdma);
	do {
		found += poll_markers(rdma, &empty, &flushed);
		hurried = is_hurried(rdma);
		if (!posted || (found >= posted && !awaits_notification(rdma)))
			break;
		if (empty)
			usleep_range(100, 1000);
		until = began + (hurried ? KRP_DRAIN_HURRIED_NS : KRP_DRAIN_NS);
	} while (!empty || ktime_get_ns() < until);

	if (!rdma->conn->up || hurried)
		return;
	if (found < posted)
		krp_fail_as(ep, KRP_REASON_NO_FLUSH, KRP_NEXT_REPORT,
			    "the driver did not flush the queue pair, so ib_drain_qp() would hang");
	/* A single marker may rightly get the status of what broke the queue pair. */
	else if (found > 1 && !flushed && drains_like_storage(rdma))
		krp_fail_as(ep, KRP_REASON_NO_FLUSH, KRP_NEXT_REPORT,
			    "the driver gives flushed requests another status, which storage drivers take for an error");
}

/*
 * xprtrdma frees a connection only on this event. The driver alone is to blame for its absence only
 * on iWARP, by loopback, and while the server is closing its end too.
 */
static void await_disconnected(struct krp_rdma *rdma)
{
	struct krp_ep *ep = rdma->conn->ep;
	u64 until = ktime_get_ns() + KRP_DRAIN_NS;

	if (!drains_like_storage(rdma) || !rdma->conn->caps.iwarp ||
	    !krp_has(ep, KRP_F_OWN_SERVER) || ep->status.leaving)
		return;
	while (READ_ONCE(rdma->state.stage) == KRP_CM_UP && !is_hurried(rdma)) {
		if (ktime_get_ns() > until) {
			krp_fail_as(ep, KRP_REASON_NO_FLUSH, KRP_NEXT_REPORT,
				    "no DISCONNECTED event followed rdma_disconnect(), so NFS would keep the connection for ever");
			return;
		}
		usleep_range(100, 1000);
	}
}

/*
 * When a device is removed, the core frees its QP 1 before it stops receiving there, and the peer's
 * replies to our disconnects would arrive just then. No event reports them after a removal, so we
 * wait for a fixed time.
 */
static void await_disconnect_replies(struct krp_rdma *rdma)
{
	if (READ_ONCE(rdma->state.stage) == KRP_CM_REMOVED && rdma->pd &&
	    rdma_cap_ib_cm(rdma->dev, rdma->port_num))
		msleep(KRP_REMOVAL_DELAY_MS);
}

void krp_queues_destroy(struct krp_conn *conn)
{
	struct krp_rdma *rdma = conn->rdma;

	if (rdma->qp) {
		krp_disconnect_qp(rdma);
		/* A probe has its own CQ, and drains only if it has a step for that. */
		if (rdma->cq) {
			drain(rdma);
			krp_run_alive(rdma->run);
			await_disconnected(rdma);
			krp_rw_destroy(rdma);
		}
		krp_destroy_qp(rdma);
	}
	if (rdma->srq)
		ib_destroy_srq(rdma->srq);
	krp_regions_destroy(rdma);
	krp_bufs_destroy(rdma);
	if (krp_is_ctrl(conn))
		await_disconnect_replies(rdma);
	if (rdma->cq) {
		krp_quiesce_cq(rdma->cq);
		ib_destroy_cq(rdma->cq);
	}
	if (rdma->pd && !krp_srq_owner(conn))
		ib_dealloc_pd(rdma->pd);
	krp_free(rdma->mode_data);
	krp_free(rdma->send);
	krp_free(rdma->recv);
	krp_budget_return_queues(rdma->run, rdma->charged);
	/* Last: the id is what keeps the device from being removed under us. */
	krp_cm_destroy(rdma);
}
