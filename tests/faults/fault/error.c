// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Completions that tell the wrong story. */
#include "faults.h"

struct posted {
	struct kf_sequel sequel;
	struct list_head node;
	struct kf_fault *fault;
	struct ib_qp *qp;
};

/* Requests that have not completed, oldest first. */
static LIST_HEAD(outstanding);

static void watch(struct kf_fault *fault, struct kf_send *send,
		  void (*done)(struct kf_sequel *sequel, struct ib_wc *wc))
{
	struct posted *posted = kmalloc(sizeof(*posted), GFP_ATOMIC);

	if (!posted)
		return;
	*posted = (struct posted){ .sequel.done = done, .fault = fault, .qp = send->qp };
	list_add_tail(&posted->node, &outstanding);
	send->sequel = &posted->sequel;
}

static void forget(struct posted *posted)
{
	list_del(&posted->node);
	kfree(posted);
}

static struct posted *next_in_queue(struct posted *posted)
{
	struct ib_qp *qp = posted->qp;

	list_for_each_entry_continue(posted, &outstanding, node)
		if (posted->qp == qp)
			return posted;
	return NULL;
}

static bool is_flush(const struct posted *posted, const struct ib_wc *wc)
{
	return wc->status == IB_WC_WR_FLUSH_ERR && posted->fault->on;
}

/* A request that succeeds unsignalled shows no completion. */
static void hide_flush(struct kf_sequel *sequel, struct ib_wc *wc)
{
	struct posted *posted = container_of(sequel, struct posted, sequel);

	if (is_flush(posted, wc) && kf_strikes(posted->fault))
		wc->status = IB_WC_SUCCESS;
	forget(posted);
}

/* Only signalled requests are flushed. */
static void flush_signalled_only(struct kf_fault *fault, struct kf_send *send)
{
	if (!(send->wr.send_flags & IB_SEND_SIGNALED))
		watch(fault, send, hide_flush);
}

/* The last request stays last: it may be a drain's, after which the others are freed. */
static void trade_places(struct kf_sequel *sequel, struct ib_wc *wc)
{
	struct posted *posted = container_of(sequel, struct posted, sequel);
	struct posted *next = next_in_queue(posted);

	if (is_flush(posted, wc) && next && next_in_queue(next) && kf_strikes(posted->fault))
		swap(wc->wr_id, next->sequel.wr_id);
	forget(posted);
}

static void flush_order(struct kf_fault *fault, struct kf_send *send)
{
	watch(fault, send, trade_places);
}

static void call_it_done(struct kf_sequel *sequel, struct ib_wc *wc)
{
	struct posted *posted = container_of(sequel, struct posted, sequel);

	if (is_flush(posted, wc) && kf_strikes(posted->fault)) {
		wc->status = IB_WC_SUCCESS;
		wc->opcode = IB_WC_RDMA_WRITE;
	}
	forget(posted);
}

/* A WRITE that was flushed, and so never sent, completes as if it had been. */
static void flush_succeeds(struct kf_fault *fault, struct kf_send *send)
{
	if (send->op == KF_WRITE && kf_send_length(send))
		watch(fault, send, call_it_done);
}

static bool restate(struct kf_fault *fault, struct ib_wc *wc, enum ib_wc_status from,
		    enum ib_wc_status to)
{
	if (wc->status == from && kf_strikes(fault))
		wc->status = to;
	return true;
}

/* The requester takes a refusal for silence. */
static bool access_as_timeout(struct kf_fault *fault, struct ib_wc *wc, enum kf_op op)
{
	return restate(fault, wc, IB_WC_REM_ACCESS_ERR, IB_WC_RETRY_EXC_ERR);
}

/* The driver's table of statuses has no row for a flush. */
static bool flush_as_general(struct kf_fault *fault, struct ib_wc *wc, enum kf_op op)
{
	return restate(fault, wc, IB_WC_WR_FLUSH_ERR, IB_WC_GENERAL_ERR);
}

/* A successful completion's opcode is defined, unlike a failed one's. */
static bool read_as_write(struct kf_fault *fault, struct ib_wc *wc, enum kf_op op)
{
	if (op == KF_READ && kf_strikes(fault))
		wc->opcode = IB_WC_RDMA_WRITE;
	return true;
}

/* Registrations complete whether they asked to or not. */
static void always_signal(struct kf_fault *fault, struct kf_send *send)
{
	if (send->wr.opcode == IB_WR_REG_MR && !(send->wr.send_flags & IB_SEND_SIGNALED) &&
	    kf_strikes(fault))
		send->wr.send_flags |= IB_SEND_SIGNALED;
}

struct kf_fault kf_error_bugs[] = {
	{ .name = "flush_signalled_only", .post_send = flush_signalled_only },
	{ .name = "flush_order", .post_send = flush_order },
	{ .name = "flush_succeeds", .post_send = flush_succeeds },
	{ .name = "access_as_timeout", .complete = access_as_timeout },
	{ .name = "flush_as_general", .complete = flush_as_general },
	{ .name = "read_as_write", .complete = read_as_write },
	{ .name = "always_signal", .post_send = always_signal },
	{}
};
