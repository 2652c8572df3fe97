// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* From our work requests to the driver's, and completions back. */
#include "conn.h"
#include "mem/rw.h"
#include "trace.h"

static const enum ib_wr_opcode opcodes[KRP_NUM_OPCODES] = {
	[KRP_WR_SEND] = IB_WR_SEND,
	[KRP_WR_SEND_INV] = IB_WR_SEND_WITH_INV,
	[KRP_WR_WRITE] = IB_WR_RDMA_WRITE,
	[KRP_WR_READ] = IB_WR_RDMA_READ,
	[KRP_WR_READ_INV] = IB_WR_RDMA_READ_WITH_INV,
	[KRP_WR_REG] = IB_WR_REG_MR,
	[KRP_WR_INV] = IB_WR_LOCAL_INV,
};

static struct ib_sge sge_of(const struct krp_request *req)
{
	return (struct ib_sge){ .addr = req->addr, .length = req->len, .lkey = req->lkey };
}

static void translate(struct krp_send_slot *slot, const struct krp_wr *wr, u32 index)
{
	const struct krp_request *req = &wr->req;

	slot->wr.send = (struct ib_send_wr){ .wr_id = index, .opcode = opcodes[req->opcode] };
	krp_set_operands(&slot->wr, &(struct krp_operands){
		.remote_addr = req->remote_addr,
		.rkey = req->rkey,
		.key = req->opcode == KRP_WR_READ_INV ? req->lkey : req->rkey,
		.mr = wr->region,
		.access = req->rights,
	});
	if (req->opcode == KRP_WR_REG || req->opcode == KRP_WR_INV)
		return;

	slot->sge = sge_of(req);
	slot->wr.send.sg_list = &slot->sge;
	slot->wr.send.num_sge = 1;
	if (wr->flags & KRP_WR_INLINE) {
		slot->wr.send.send_flags = IB_SEND_INLINE;
		slot->sge.addr = (uintptr_t)(wr->buf->data + wr->offset);
	}
}

/* Moves @ring->posted to the request with this wr_id, which the driver refused. */
static void posted_until(struct krp_ring *ring, u64 wr_id)
{
	u32 ahead = ((u32)wr_id - (u32)ring->posted) & ring->mask;

	if (ahead < ring->added - ring->posted)
		ring->posted += ahead;
}

int krp_conn_post_send(struct krp_link *link)
{
	struct ib_send_wr *head = NULL, **tail = &head;
	const struct ib_send_wr *bad;
	struct krp_conn *conn = link->conn;
	struct krp_ring *sq = &link->sq;
	u64 ticket;
	int ret;

	krp_rw_release(conn);
	for (ticket = sq->posted; ticket != sq->added; ticket++) {
		u32 index = ticket & sq->mask;
		struct krp_wr *wr = &sq->wr[index];
		struct ib_send_wr *last = &conn->send[index].wr.send;

		if (wr->flags & KRP_WR_LATE) {
			ret = krp_rw_translate(conn, index, tail, &last);
			if (ret)
				return ret;
		} else {
			translate(&conn->send[index], wr, index);
			*tail = last;
		}
		if (wr->flags & KRP_WR_SIGNALED)
			last->send_flags |= IB_SEND_SIGNALED;
		tail = &last->next;
	}

	ret = krp_post_send(conn, head, &bad);
	if (!ret)
		sq->posted = sq->added;
	else if (bad)
		posted_until(sq, bad->wr_id);
	return ret;
}

int krp_conn_post_recv(struct krp_link *link)
{
	struct ib_recv_wr *head = NULL, **tail = &head;
	const struct ib_recv_wr *bad;
	struct krp_conn *conn = link->conn;
	struct krp_ring *rq = &link->rq;
	u64 ticket;
	int ret;

	for (ticket = rq->posted; ticket != rq->added; ticket++) {
		u32 index = ticket & rq->mask;
		struct krp_recv_slot *slot = &conn->recv[index];

		slot->sge = sge_of(&rq->wr[index].req);
		slot->wr = (struct ib_recv_wr){
			.wr_id = KRP_ID_RECV | index,
			.sg_list = &slot->sge,
			.num_sge = 1,
		};
		*tail = &slot->wr;
		tail = &slot->wr.next;
	}

	ret = krp_post_recv(conn, head, &bad);
	if (!ret)
		rq->posted = rq->added;
	else if (bad)
		posted_until(rq, bad->wr_id);
	return ret;
}

static struct krp_completion completion_of(const struct ib_wc *wc)
{
	struct krp_completion done = {
		.slot = (u32)wc->wr_id,
		.is_recv = wc->wr_id & KRP_ID_RECV,
		.status = wc->status,
		.vendor_err = wc->vendor_err,
	};

	/* On failure, drivers leave all else undefined. */
	if (wc->status == IB_WC_SUCCESS && done.is_recv) {
		done.len = wc->byte_len;
		done.invalidated = wc->wc_flags & IB_WC_WITH_INVALIDATE;
		done.rkey = wc->ex.invalidate_rkey;
	}
	return done;
}

int krp_conn_poll(struct krp_link *link, struct krp_completion *done)
{
	struct krp_conn *conn = link->conn;
	int n, i;

	n = ib_poll_cq(conn->cq, ARRAY_SIZE(conn->wc), conn->wc);
	if (n < 0) {
		link->broken = true;
		return krp_conn_cannot(conn, "poll for completions", n);
	}
	for (i = 0; i < n; i++) {
		done[i] = completion_of(&conn->wc[i]);
		trace_krping_completion(conn->run->id, conn->id->qp->qp_num, &conn->wc[i]);
	}
	return n;
}
