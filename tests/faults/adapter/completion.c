// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* How an adapter reports completions. Callers hold kf_lock, except to arm. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "adapter.h"

/*
 * siw does not tell which receive was solicited, so it is taken to be the next of this length on
 * any queue pair. A test must use a length that no message of a control connection has: an odd one.
 */
static u64 solicited_length = U64_MAX;

void kf_adapter_expect_solicited(u64 length)
{
	solicited_length = length;
}

static bool show_receive(const struct kf_profile *profile, const struct ib_wc *wc)
{
	if (!(profile->habits & KF_LOSES_SOLICITED) || wc->byte_len != solicited_length)
		return true;
	solicited_length = U64_MAX;
	pr_err("%s cannot poll the receive of a solicited SEND\n", profile->name);
	return false;
}

/* Returns queue->head if @wc is of no request in the send queue. */
static u64 find_request(struct kf_queue *queue, const struct ib_wc *wc)
{
	u64 index;

	for (index = queue->tail; index < queue->head; index++) {
		const struct kf_posted *posted = kf_slot(queue, index);

		if (posted->wr_id == wc->wr_id &&
		    (posted->signalled || wc->status != IB_WC_SUCCESS))
			break;
	}
	return index;
}

static void restate(const struct kf_profile *profile, struct ib_wc *wc, enum kf_flaw flaw)
{
	if (profile->status[flaw])
		wc->status = profile->status[flaw];
}

static void show_send_failure(struct kf_queue *queue, struct ib_wc *wc, u64 index)
{
	if (!queue->send_failed)
		restate(queue->profile, wc, kf_slot(queue, index)->flaw);
	queue->send_failed = true;
	if (queue->profile->habits & KF_BLAMES_OLDEST) {
		wc->wr_id = kf_slot(queue, queue->tail++)->wr_id;
		queue->flush_to = index + 1;
	} else {
		queue->tail = index + 1;
	}
}

static void show_failure(struct kf_queue *queue, struct ib_wc *wc, const struct ib_wc *before)
{
	const struct kf_profile *profile = queue->profile;
	u64 index = find_request(queue, wc);

	if (index != queue->head)
		show_send_failure(queue, wc, index);
	else if (wc->status == IB_WC_LOC_PROT_ERR || wc->status == IB_WC_LOC_ACCESS_ERR)
		restate(profile, wc, KF_BAD_RECV_KEY);

	if (profile->habits & KF_STALE_ERROR_FIELDS) {
		wc->opcode = before->opcode;
		wc->wc_flags = before->wc_flags;
		wc->byte_len = before->byte_len;
	}
	if (wc->status == IB_WC_WR_FLUSH_ERR)
		return;
	queue->terminating = true;
	if (profile->habits & KF_LOGS_ERRORS)
		pr_err("%s: a request on QP %u failed with status %d\n", profile->name,
		       queue->qp->qp_num, wc->status);
}

/* @before is what the caller's array held. Returns false to swallow the completion. */
bool kf_adapter_complete(struct ib_wc *wc, const struct ib_wc *before)
{
	struct kf_queue *queue = kf_queue_of(wc->qp);
	u64 index;

	if (!queue)
		return true;
	if (wc->status != IB_WC_SUCCESS) {
		show_failure(queue, wc, before);
		return true;
	}
	if (wc->opcode & IB_WC_RECV)
		return show_receive(queue->profile, wc);

	index = find_request(queue, wc);
	if (index != queue->head)
		queue->tail = index + 1;
	if (queue->profile->habits & KF_NO_SEND_BYTE_LEN)
		wc->byte_len = 0;
	return true;
}

/* Fills in @wc if a request that was passed over for an error is still to be flushed. */
bool kf_adapter_flush(struct ib_cq *cq, struct ib_wc *wc)
{
	struct kf_queue *queue;

	list_for_each_entry(queue, &kf_queues, node) {
		if (queue->tail >= queue->flush_to || queue->qp->send_cq != cq)
			continue;
		*wc = (struct ib_wc){
			.wr_id = kf_slot(queue, queue->tail++)->wr_id,
			.status = IB_WC_WR_FLUSH_ERR,
			.qp = queue->qp,
		};
		return true;
	}
	return false;
}

int kf_adapter_arm(struct ib_cq *cq, enum ib_cq_notify_flags flags)
{
	const struct kf_profile *profile = kf_profile_of(cq->device);
	struct kf_queue *queue;
	unsigned long irqs;
	bool missed;

	if (!profile || !(profile->habits & KF_MISSED_EVENT_UNARMED))
		return kf_driver(cq->device)->req_notify_cq(cq, flags);

	/* Asked for no kind of notification, rxe only says whether the CQ is empty. */
	missed = (flags & IB_CQ_REPORT_MISSED_EVENTS) &&
		 kf_driver(cq->device)->req_notify_cq(cq, IB_CQ_REPORT_MISSED_EVENTS) > 0;
	spin_lock_irqsave(&kf_lock, irqs);
	list_for_each_entry(queue, &kf_queues, node)
		if (queue->qp->send_cq == cq)
			queue->unarmed = missed;
	spin_unlock_irqrestore(&kf_lock, irqs);
	return missed ? 1 : kf_driver(cq->device)->req_notify_cq(cq, flags);
}
