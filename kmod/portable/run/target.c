// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The part of a flow that the transfers are aimed at. */
#include "../explain.h"
#include "../messages.h"
#include "../payload.h"
#include "flow.h"

u32 krp_target_slots(const struct krp_flow *flow)
{
	return krp_slots_for(flow->size, 2 * krp_spec_of(flow->end)->tx_depth);
}

int krp_target_open(struct krp_flow *flow)
{
	struct krp_end *end = flow->end;
	struct krp_pattern pattern = krp_payload_pattern(end, true, 0);
	bool validate = krp_has(end, KRP_REQ_VALIDATE), reads = flow->op == KRP_OP_READ;
	int ret;

	flow->in_slots = 1;
	if (validate && !reads && !flow->lockstep)
		flow->in_slots = krp_target_slots(flow);
	if (flow->op == KRP_OP_SEND)
		return krp_slots_create(flow, &flow->in, flow->in_slots, flow->size, KRP_USE_RECV,
					true);

	ret = krp_slots_create(flow, &flow->in, 1, flow->in_slots * flow->size,
			       reads ? KRP_USE_REMOTE_READ : KRP_USE_REMOTE_WRITE, true);
	if (!ret && reads && validate)
		ret = krp_payload_fill(flow->in.buf[0], &pattern, flow->size);
	return ret ?: krp_send_keys(end, &flow->in.buf[0]->keys);
}

static void take(struct krp_flow *flow, u64 messages)
{
	flow->taken += messages;
	/* A latency run's message is the whole exchange, which the issuer counts. */
	if (!flow->lockstep || !flow->out.count)
		krp_payload_done(flow->end, messages, flow->size);
}

static int check_next(struct krp_flow *flow, struct krp_buf *buf, u64 offset)
{
	struct krp_pattern pattern = krp_payload_pattern(flow->end, false, flow->taken);
	int ret = 0;

	if (krp_has(flow->end, KRP_REQ_VALIDATE))
		ret = krp_payload_check(buf, offset, &pattern, flow->size);
	if (!ret)
		take(flow, 1);
	return ret;
}

static int watch_marker(struct krp_flow *flow)
{
	u8 old = flow->taken ? krp_flow_marker(flow->taken - 1) : 0, found;
	struct krp_buf *buf = flow->in.buf[0];
	struct krp_end *end = flow->end;
	u64 last = flow->size - 1;
	int ret = 0;

	krp_buf_to_cpu(buf, last, 1);
	found = READ_ONCE(buf->data[last]);
	if (found == old)
		return 0;
	if (found != krp_flow_marker(flow->taken))
		return krp_fail(end, -EBADMSG, KRP_NEXT_REPORT,
				"data mismatch! the last byte of message %llu is bad, at offset %llu: expected %02x, found %02x",
				flow->taken, last, krp_flow_marker(flow->taken), found);
	if (krp_has(end, KRP_REQ_VALIDATE)) {
		struct krp_pattern pattern = krp_payload_pattern(end, false, flow->taken);

		/* The rest must not be read ahead of the marker. */
		dma_rmb();
		ret = krp_payload_check_landing(buf, &pattern, last);
	}
	if (!ret)
		take(flow, 1);
	return ret;
}

/* The issuer's STATUS travels behind its transfers, so those that it counts are here. */
static int follow_status(struct krp_flow *flow)
{
	struct krp_end *end = flow->end;
	u64 sent = end->inbox.status.sent;
	int ret = 0;

	if (flow->op == KRP_OP_READ || !krp_has(end, KRP_REQ_VALIDATE)) {
		if (sent != flow->taken)
			take(flow, sent - flow->taken);
		return 0;
	}
	if (sent - flow->taken > flow->in_slots)
		return krp_explain_protocol(end, "it wrote over messages that were not checked");
	while (!ret && flow->taken < sent)
		ret = check_next(flow, flow->in.buf[0],
				 (flow->taken & (flow->in_slots - 1)) * flow->size);
	return ret ?: end->status.taken != flow->taken ? krp_flow_tell(flow) : 0;
}

static u64 post_receives(struct krp_flow *flow)
{
	bool validate = krp_has(flow->end, KRP_REQ_VALIDATE);
	struct krp_link *link = flow->end->data;
	u64 added = 0;

	while (krp_ring_room(&link->rq) &&
	       (!validate || flow->next_message < flow->taken + flow->in_slots)) {
		u32 len = krp_piece_len(flow->next_offset, flow->size - flow->next_offset,
					flow->send_shift);
		struct krp_wr wr = krp_wr_on(KRP_WR_RECV, krp_slot(&flow->in, flow->next_message),
					     flow->next_offset, len);

		krp_queue_recv(link, &wr);
		added++;
		flow->next_offset += len;
		if (flow->next_offset == flow->size) {
			flow->next_offset = 0;
			flow->next_message++;
		}
	}
	return added;
}

/* iWARP ends a connection whose SEND finds no receive, so the issuer goes by credit. */
static int replenish(struct krp_flow *flow)
{
	struct krp_end *end = flow->end;
	const struct krp_ring *rq = &end->data->rq;
	u64 added;

	if (krp_ring_room(rq) < rq->depth / 2 || end->inbox.status.last)
		return 0;
	added = post_receives(flow);
	if (!added || end->status.credit == U64_MAX)
		return 0;

	/* In lockstep a whole message's receives are back before we answer. */
	if (flow->lockstep && krp_pieces(flow->size, flow->send_shift) <= rq->depth / 2)
		end->status.credit = U64_MAX;
	else
		end->status.credit += added;
	return krp_queue_flush(end->data) ?: krp_flow_tell(flow);
}

static int take_sends(struct krp_flow *flow)
{
	int ret = 0;

	while (!ret && flow->end->received >= (flow->taken + 1) * flow->size)
		ret = check_next(flow, krp_slot(&flow->in, flow->taken), 0);
	return ret ?: replenish(flow);
}

int krp_target_serve(struct krp_flow *flow)
{
	const struct krp_status *theirs = &flow->end->inbox.status;
	int ret;

	if (!flow->in.count)
		return 0;
	if (flow->op == KRP_OP_SEND)
		ret = take_sends(flow);
	else
		ret = krp_flow_is_marked(flow) ? watch_marker(flow) : follow_status(flow);

	/* The issuer's clock waits for word that the warm-up, or the last one, has arrived. */
	if (!ret && flow->taken == theirs->sent && flow->end->status.taken != flow->taken &&
	    (theirs->last || flow->taken == krp_spec_of(flow->end)->warmup))
		ret = krp_flow_tell(flow);
	return ret;
}
