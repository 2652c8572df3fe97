// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A connection's PD, CQ and QP, from creation to teardown. */
#include <linux/delay.h>

#include "budget.h"
#include "cm.h"
#include "device.h"
#include "mem/mem.h"
#include "mem/rw.h"
#include "portable/room.h"
#include "trace.h"

#define KRP_DRAIN_NS		(5 * NSEC_PER_SEC)
#define KRP_DRAIN_HURRIED_NS	(NSEC_PER_SEC / 2)
#define KRP_FAREWELL_MS		250
/* The largest WQE, in the 64-byte blocks that max_qp_wr may count. */
#define KRP_WQE_BLOCKS_MAX	8

int krp_conn_cannot(struct krp_conn *conn, const char *what, int err)
{
	struct krp_end *end = conn->link->end;
	const char *name = dev_name(&conn->id->device->dev);

	if (READ_ONCE(conn->status.phase) == KRP_PHASE_REMOVED || err == -ENODEV)
		return krp_fail(end, -ENODEV, "bring the device back, and start the run again",
				"cannot %s: device %s was removed", what, name);
	if (err == -ENOMEM)
		return krp_fail(end, err, KRP_NEXT_MEMORY,
				"cannot %s: the host or %s is out of memory", what, name);
	return krp_fail(end, err == -EOPNOTSUPP ? err : -EIO,
			"look for the driver's reason in the kernel log",
			"cannot %s: %s answers %s (%d)", what, name, krp_errno_name(err), err);
}

/* rxe calls this with its CQ locked, so it must neither poll nor arm. */
static void completion_event(struct ib_cq *cq, void *context)
{
	struct krp_conn *conn = context;

	WRITE_ONCE(conn->armed, false);
	krp_run_wake(conn->run);
}

void krp_conn_describe(struct krp_link *link)
{
	struct krp_result *result = link->end->result;
	struct rdma_cm_id *id = link->conn->id;

	link->caps = (struct krp_caps){
		.max_wr = id->device->attrs.max_qp_wr,
		.max_cqe = id->device->attrs.max_cqe,
		.iwarp = rdma_protocol_iwarp(id->device, id->port_num),
		.pointers = ib_uses_virt_dma(id->device),
	};
	if (link != &link->end->first)
		return;
	krp_device_describe(id, &result->local.host);
	krp_addr_from_socket(&result->peer_addr, &id->route.addr.dst_addr);
}

/* The server of a one-way stream sends no payload, so its device need not be able to. */
static bool sends_inline(const struct krp_end *end)
{
	if (!krp_has(end, KRP_REQ_INLINE))
		return false;
	return krp_is_client(end) || krp_has(end, KRP_REQ_DUPLEX) ||
	       krp_spec_of(end)->test == KRP_TEST_LAT;
}

/* Sets @entries to the most work requests that the send queue then holds. */
static int plan_payload(struct krp_conn *conn, struct ib_qp_cap *cap, u32 *entries)
{
	struct krp_end *end = conn->link->end;
	const struct krp_spec *spec = krp_spec_of(end);
	int ret = krp_mem_check(conn);

	if (ret)
		return ret;
	conn->region_shift = krp_device_region_shift(conn->id->device, conn->id->port_num);
	if (sends_inline(end))
		cap->max_inline_data = spec->size;
	if (sends_inline(end) && (conn->link->caps.quirks & KRP_QUIRK_DROPS_INLINE))
		return krp_fail(end, -EOPNOTSUPP, "drop inline, or " KRP_NEXT_USER_ENGINE,
				"%s cannot send inline from the kernel: its driver would send empty messages",
				dev_name(&conn->id->device->dev));
	return krp_mode_is(spec->mode, KRP_MODE_MAPS_PER_IO) ? krp_rw_plan(conn, cap, entries) : 0;
}

/* A peer chooses the depth, and a driver's allocations do wake the OOM killer. */
static int charge_queues(struct krp_conn *conn, u32 entries)
{
	u64 bytes = entries * KRP_ENTRY_BYTES;
	int ret = krp_budget_take_queues(conn->run, bytes);

	conn->charged = ret ? 0 : bytes;
	return ret;
}

/*
 * mlx5 limits a send queue's bytes, of which a request takes more with each SGE, and answers
 * ENOMEM. No attribute gives that limit, but it spares queues well short of max_qp_wr.
 */
static bool is_too_deep(const struct krp_conn *conn, u32 entries, int err)
{
	return err == -ENOMEM && entries > conn->id->device->attrs.max_qp_wr / KRP_WQE_BLOCKS_MAX;
}

static int create_qp(struct krp_conn *conn, struct ib_qp_init_attr *asked, u32 entries)
{
	const char *name = dev_name(&conn->id->device->dev);
	u32 wanted = asked->cap.max_inline_data, fewer;
	struct ib_qp_init_attr attr;
	int ret;

	for (;;) {
		/* The core and the driver change it, even if they fail. */
		attr = *asked;
		ret = krp_create_qp(conn, conn->pd, &attr);
		if (!is_too_deep(conn, entries, ret))
			break;
		fewer = krp_rw_shrink(conn, &asked->cap);
		if (!fewer)
			return krp_fail(conn->link->end, -EOPNOTSUPP, "use a smaller txdepth=",
					"%s has no room for a send queue of %u requests", name,
					entries);
		entries = fewer;
	}
	if (wanted && (ret ? ret != -ENOMEM : attr.cap.max_inline_data < wanted))
		return krp_fail(conn->link->end, -EOPNOTSUPP,
				ret || attr.cap.max_inline_data ?
				"use a smaller size=, or drop inline" : "drop inline",
				"%s cannot send %u bytes inline", name, wanted);
	return ret ? krp_conn_cannot(conn, "create a queue pair", ret) : 0;
}

int krp_conn_create(struct krp_link *link)
{
	bool global = link->may_carry_payload && krp_spec_of(link->end)->mode == KRP_MODE_DMA_MR;
	struct krp_conn *conn = link->conn;
	struct ib_device *dev = conn->id->device;
	struct ib_qp_init_attr attr = {
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		/* One more in each queue, for the drain marker. */
		.cap.max_send_wr = link->sq.depth + 1,
		.cap.max_recv_wr = link->rq.depth + 1,
		.cap.max_send_sge = 1,
		.cap.max_recv_sge = 1,
	};
	struct ib_cq_init_attr cq_attr = { .comp_vector = conn->run->id % dev->num_comp_vectors };
	u32 entries = attr.cap.max_send_wr;
	struct ib_cq *cq;
	struct ib_pd *pd;
	int ret;

	if (!krp_device_has_rc(dev))
		return krp_fail(link->end, -EOPNOTSUPP, KRP_NEXT_USER_ENGINE,
				"%s has no RC queue pairs for the kernel: %s gives them only to userspace",
				dev_name(&dev->dev), krp_device_driver(dev));
	ret = krp_device_check_namespace(conn->run, dev, krp_is_client(link->end));
	if (!ret && link->may_carry_payload)
		ret = plan_payload(conn, &attr.cap, &entries) ?:
		      charge_queues(conn, entries + attr.cap.max_recv_wr);
	if (ret)
		return ret;

	conn->send = krp_calloc(link->sq.mask + 1, sizeof(*conn->send));
	conn->recv = krp_calloc(link->rq.mask + 1, sizeof(*conn->recv));
	if (!conn->send || !conn->recv)
		return krp_conn_cannot(conn, "allocate the queues", -ENOMEM);

	pd = ib_alloc_pd(dev, global ? IB_PD_UNSAFE_GLOBAL_RKEY : 0);
	if (global && PTR_ERR(pd) == -EOPNOTSUPP)
		return krp_mem_refuse(conn, "its driver gives no remote rights to all of memory");
	if (IS_ERR(pd))
		return krp_conn_cannot(conn, global ? "make a protection domain with a global key" :
				       "make a protection domain", PTR_ERR(pd));
	conn->pd = pd;

	/* Not ib_alloc_cq(): the thread polls for itself, yet sleeps until a completion. */
	cq_attr.cqe = entries + attr.cap.max_recv_wr;
	cq = ib_create_cq(dev, completion_event, krp_async_event, conn, &cq_attr);
	if (IS_ERR(cq))
		return krp_conn_cannot(conn, "create a completion queue", PTR_ERR(cq));
	conn->cq = cq;

	attr.send_cq = cq;
	attr.recv_cq = cq;
	ret = create_qp(conn, &attr, entries);
	krp_budget_arrived(conn->run, conn->charged);
	return ret;
}

/*
 * Never twice over, so that teardown knows whether a notification may be on its way. The caller
 * polls once more, in place of IB_CQ_REPORT_MISSED_EVENTS: when a driver reports a missed event,
 * it may have armed the CQ, as rxe does, or not, as bnxt_re does.
 */
bool krp_conn_arm(struct krp_link *link)
{
	struct krp_conn *conn = link->conn;
	int ret;

	if (READ_ONCE(conn->armed))
		return false;
	WRITE_ONCE(conn->armed, true);
	ret = ib_req_notify_cq(conn->cq, IB_CQ_NEXT_COMP);
	if (ret < 0)
		WRITE_ONCE(conn->armed, false);
	return ret >= 0;
}

/* Only rxe can still notify a CQ that is gone, and others need not notify for a flush at all. */
static bool awaits_notification(const struct krp_conn *conn)
{
	return conn->id->device->ops.driver_id == RDMA_DRIVER_RXE && READ_ONCE(conn->armed);
}

static unsigned int post_markers(struct krp_conn *conn)
{
	struct ib_rdma_wr send = {
		.wr = { .wr_id = KRP_ID_MARKER, .opcode = IB_WR_RDMA_WRITE,
			.send_flags = IB_SEND_SIGNALED },
	};
	struct ib_recv_wr recv = { .wr_id = KRP_ID_MARKER };
	const struct ib_send_wr *bad_send;
	const struct ib_recv_wr *bad_recv;
	unsigned int posted = !krp_post_send(conn, &send.wr, &bad_send);

	return posted + !krp_post_recv(conn, &recv, &bad_recv);
}

static unsigned int poll_markers(struct krp_conn *conn, bool *empty)
{
	int n = ib_poll_cq(conn->cq, ARRAY_SIZE(conn->wc), conn->wc);
	unsigned int found = 0;
	struct ib_wc *wc;

	*empty = n <= 0;
	for (wc = conn->wc; n-- > 0; wc++) {
		trace_krping_completion(conn->run->id, conn->id->qp->qp_num, wc);
		found += wc->wr_id == KRP_ID_MARKER;
	}
	return found;
}

/* As ib_drain_qp() does, but a driver that loses completions cannot keep us. */
static void drain(struct krp_conn *conn)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	struct krp_end *end = conn->link->end;
	unsigned int posted, found = 0;
	u64 began = krp_now();
	bool hurried, empty;

	/* cxgb4 refuses this while it terminates. Destroying the queue pair still stops it. */
	if (ib_modify_qp(conn->id->qp, &attr, IB_QP_STATE))
		return;
	krp_conn_arm(conn->link);
	posted = post_markers(conn);
	do {
		found += poll_markers(conn, &empty);
		if (!posted || (found >= posted && !awaits_notification(conn)))
			return;
		if (empty)
			usleep_range(100, 1000);
		hurried = end->result->failure.err || READ_ONCE(conn->run->stop);
	} while (!empty || krp_now() - began < (hurried ? KRP_DRAIN_HURRIED_NS : KRP_DRAIN_NS));

	if (found < posted && conn->link->up && !hurried)
		krp_fail(end, -ETIMEDOUT, KRP_NEXT_REPORT,
			 "the driver did not flush the queue pair, so ib_drain_qp() would hang");
}

/*
 * The core frees a departing device's QP 1 before it stops taking messages there, and the peer's
 * answers to our disconnections would come just then. No event reports them after a removal.
 */
static void await_farewell(struct krp_conn *conn)
{
	if (READ_ONCE(conn->status.phase) == KRP_PHASE_REMOVED && conn->pd &&
	    rdma_cap_ib_cm(conn->id->device, conn->id->port_num))
		msleep(KRP_FAREWELL_MS);
}

void krp_conn_destroy(struct krp_link *link)
{
	struct krp_conn *conn = link->conn;

	if (conn->id->qp) {
		if (link->up)
			rdma_disconnect(conn->id);
		drain(conn);
		krp_run_alive(conn->run);
		krp_rw_release_all(conn);
		rdma_destroy_qp(conn->id);
	}
	krp_regions_destroy(conn);
	krp_buffers_destroy(conn);
	if (link == &link->end->first)
		await_farewell(conn);
	if (conn->cq) {
		krp_quiesce_cq(conn->cq);
		ib_destroy_cq(conn->cq);
	}
	if (conn->pd)
		ib_dealloc_pd(conn->pd);
	krp_free(conn->send);
	krp_free(conn->recv);
	krp_budget_return_queues(conn->run, conn->charged);
	/* Last: the id is what keeps the device from being removed under us. */
	krp_cm_destroy(conn);
}
