// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "conn.h"
#include "trace.h"
#include "verbs.h"

static void trace_sends(const struct krp_conn *conn, const struct ib_send_wr *wr)
{
	u32 run = conn->run->id, qp = conn->id->qp->qp_num;

	for (; wr; wr = wr->next) {
		if (wr->opcode == IB_WR_REG_MR)
			trace_krping_register(run, qp, reg_wr(wr));
		trace_krping_post(run, qp, wr);
	}
}

static int refused(const struct krp_conn *conn, bool is_recv, u64 wr_id, int ret)
{
	ret = -abs(ret);
	trace_krping_refused(conn->run->id, conn->id->qp->qp_num, is_recv, wr_id, ret);
	return ret;
}

int krp_post_send(struct krp_conn *conn, const struct ib_send_wr *wr,
		  const struct ib_send_wr **bad)
{
	int ret;

	if (trace_krping_post_enabled() || trace_krping_register_enabled())
		trace_sends(conn, wr);
	*bad = NULL;
	ret = ib_post_send(conn->id->qp, wr, bad);
	return ret ? refused(conn, false, (*bad ?: wr)->wr_id, ret) : 0;
}

int krp_post_recv(struct krp_conn *conn, const struct ib_recv_wr *wr,
		  const struct ib_recv_wr **bad)
{
	struct ib_qp *qp = conn->id->qp;
	const struct ib_recv_wr *each;
	int ret;

	for (each = wr; trace_krping_post_recv_enabled() && each; each = each->next)
		trace_krping_post_recv(conn->run->id, qp->qp_num, each);
	*bad = NULL;
	ret = qp->srq ? ib_post_srq_recv(qp->srq, wr, bad) : ib_post_recv(qp, wr, bad);
	return ret ? refused(conn, true, (*bad ?: wr)->wr_id, ret) : 0;
}

void krp_async_event(struct ib_event *event, void *context)
{
	struct krp_conn *conn = context;

	trace_krping_async_event(conn->run->id, event);
	if (event->event > IB_EVENT_QP_ACCESS_ERR || READ_ONCE(conn->status.event))
		return;
	WRITE_ONCE(conn->status.event, event->event + 1);
	krp_run_wake(conn->run);
}

int krp_create_qp(struct krp_conn *conn, struct ib_pd *pd, struct ib_qp_init_attr *attr)
{
	int ret;

	attr->event_handler = krp_async_event;
	attr->qp_context = conn;
	attr->qp_type = IB_QPT_RC;
	ret = rdma_create_qp(conn->id, pd, attr);
	trace_krping_create_qp(conn->run->id, conn->id, &attr->cap, ret);
	return ret;
}

void krp_quiesce_cq(struct ib_cq *cq)
{
	/* In 6.1, rxe frees a CQ without waiting for the tasklet that notifies us. */
	if (cq->device->ops.driver_id == RDMA_DRIVER_RXE)
		synchronize_rcu_expedited();
}
