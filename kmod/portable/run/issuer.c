// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The part of a flow that posts the transfers. */
#include "../explain.h"
#include "../messages.h"
#include "../payload.h"
#include "flow.h"

#define KRP_CHAIN_MOST	32
/* Beside a message this long, a completion costs nothing. */
#define KRP_SIGNAL_BYTES 16384
/* A target that only hears of transfers still shows its progress. */
#define KRP_TELL_NS	(500 * NSEC_PER_MSEC)

static enum krp_use local_use(const struct krp_flow *flow)
{
	if (flow->op == KRP_OP_READ)
		return KRP_USE_READ_SINK;
	return flow->op == KRP_OP_SEND ? KRP_USE_SEND_SOURCE : KRP_USE_WRITE_SOURCE;
}

/* Such a message's slot is free only once the target has checked it. */
static bool target_checks(const struct krp_flow *flow)
{
	return flow->op == KRP_OP_WRITE && !flow->lockstep && krp_has(flow->end, KRP_REQ_VALIDATE);
}

/*
 * siw lends an unsignalled request's pages to TCP, which still reads them after a
 * later one completes. rdma_rw's chains have such requests, whatever we signal.
 */
static bool source_lingers(const struct krp_flow *flow)
{
	const struct krp_end *end = flow->end;

	return flow->op == KRP_OP_WRITE && krp_has(end, KRP_REQ_VALIDATE) &&
	       end->data->caps.iwarp && krp_mode_is(krp_spec_of(end)->mode, KRP_MODE_MAPS_PER_IO);
}

int krp_issuer_open(struct krp_flow *flow)
{
	struct krp_end *end = flow->end;
	const struct krp_spec *spec = krp_spec_of(end);
	bool per_io = krp_has(end, KRP_REQ_REG_PER_IO);
	/* With twice the slots, one's invalidation is done when its turn comes again. */
	u32 spread = per_io ? 2 : 1, slots = 1;

	flow->depth = flow->lockstep ? 1 : spec->tx_depth;
	flow->own_slots = per_io || krp_has(end, KRP_REQ_VALIDATE) ||
			  krp_mode_is(spec->mode, KRP_MODE_MAPS_PER_IO);
	if (flow->own_slots) {
		slots = krp_slots_for(flow->size, spread * flow->depth);
		flow->depth = clamp_t(u32, slots / spread, 1, flow->depth);
	}
	/* With this many, none is refilled until the target has checked or answered it. */
	if (source_lingers(flow))
		slots = flow->lockstep ? 2 : krp_target_slots(flow);
	if (!flow->lockstep)
		end->data->sq.batch = clamp_t(u32, flow->depth / 4, 1, KRP_CHAIN_MOST) * spread;
	/* siw copies what is signalled: safe, and for long messages quicker than lending pages. */
	if (krp_has(end, KRP_REQ_VALIDATE) || flow->size >= KRP_SIGNAL_BYTES)
		end->data->sq.signal_all = end->data->caps.iwarp;

	flow->ticket_mask = roundup_pow_of_two(flow->depth) - 1;
	flow->ticket = krp_calloc(flow->ticket_mask + 1, sizeof(*flow->ticket));
	if (!flow->ticket)
		return krp_fail(end, -ENOMEM, KRP_NEXT_MEMORY, "no memory for the queue");
	return krp_slots_create(flow, &flow->out, slots, flow->size, local_use(flow), !per_io);
}

int krp_issuer_meet(struct krp_flow *flow)
{
	struct krp_end *end = flow->end;
	const struct krp_inbox *inbox = &end->inbox;
	u32 rest;

	if (flow->op == KRP_OP_SEND)
		return krp_flow_await(flow, inbox->status.credit);
	if (!inbox->keys_ready)
		return krp_explain_protocol(end, "it is ready but has sent no keys");
	flow->remote_slots = div_u64_rem(inbox->keys.len, flow->size, &rest);
	if (rest || (flow->remote_slots & (flow->remote_slots - 1)))
		return krp_explain_protocol(end, "keys for %llu bytes in a run of %llu",
					    inbox->keys.len, flow->size);
	return 0;
}

static bool has_room(const struct krp_flow *flow)
{
	if (flow->posted - flow->done >= flow->depth)
		return false;
	return !target_checks(flow) ||
	       flow->posted < flow->end->inbox.status.taken + flow->remote_slots;
}

int krp_flow_prepare(struct krp_flow *flow)
{
	struct krp_buf *buf = krp_slot(&flow->out, flow->posted);
	struct krp_end *end = flow->end;
	u64 last = flow->size - 1;
	int ret = krp_flow_await(flow, has_room(flow));

	/* For a READ, this wipes what the one before it brought. */
	if (!ret && krp_has(end, KRP_REQ_VALIDATE)) {
		struct krp_pattern pattern = krp_payload_pattern(end, true, flow->posted);

		ret = krp_payload_fill(buf, &pattern, flow->size);
	}
	if (!ret && krp_flow_is_marked(flow)) {
		krp_buf_to_cpu(buf, last, 1);
		buf->data[last] = krp_flow_marker(flow->posted);
		krp_buf_to_device(buf, last, 1);
	}
	return ret;
}

static int post_sends(struct krp_flow *flow, struct krp_buf *buf)
{
	u64 offset = 0;
	int ret = 0;

	while (offset < flow->size && !ret) {
		struct krp_wr wr = krp_wr_on(KRP_WR_SEND, buf, offset,
					     krp_piece_len(offset, flow->size - offset,
							   flow->send_shift));

		ret = krp_flow_await(flow, flow->fragments < flow->end->inbox.status.credit) ?:
		      krp_queue_send(buf->link, &wr);
		flow->fragments++;
		offset += wr.req.len;
	}
	return ret;
}

static int post_transfer(struct krp_flow *flow, struct krp_buf *buf)
{
	u64 at = (flow->posted & (flow->remote_slots - 1)) * flow->size;
	enum krp_opcode opcode = KRP_WR_WRITE;

	if (flow->op == KRP_OP_SEND)
		return post_sends(flow, buf);
	if (flow->op == KRP_OP_READ)
		opcode = krp_has(flow->end, KRP_REQ_READ_INV) ? KRP_WR_READ_INV : KRP_WR_READ;
	return krp_queue_transfer(opcode, buf, flow->size, &flow->end->inbox.keys, at);
}

static bool must_tell(const struct krp_flow *flow)
{
	const struct krp_end *end = flow->end;

	if (target_checks(flow))
		return 2 * (flow->posted - end->status.sent) >= flow->remote_slots;
	return !flow->lockstep && flow->op != KRP_OP_SEND && end->now - flow->told_at > KRP_TELL_NS;
}

int krp_flow_post(struct krp_flow *flow)
{
	struct krp_buf *buf = krp_slot(&flow->out, flow->posted);
	int ret = 0;

	if (krp_has(flow->end, KRP_REQ_REG_PER_IO))
		ret = krp_buf_expose(buf, flow->size, local_use(flow));
	ret = ret ?: post_transfer(flow, buf);
	if (ret)
		return ret;
	flow->ticket[flow->posted++ & flow->ticket_mask] = buf->link->sq.added;
	if (flow->lockstep)
		return krp_queue_flush(buf->link);
	return must_tell(flow) ? krp_flow_tell(flow) : 0;
}

static int retire(struct krp_flow *flow, struct krp_buf *buf)
{
	struct krp_end *end = flow->end;
	int ret = 0;

	if (krp_has(end, KRP_REQ_REG_PER_IO))
		ret = krp_buf_revoke(buf, krp_has(end, KRP_REQ_READ_INV) ?
					  krp_pieces(flow->size, buf->keys.shift) : 0);
	if (!ret && flow->op == KRP_OP_READ && krp_has(end, KRP_REQ_VALIDATE)) {
		struct krp_pattern pattern = krp_payload_pattern(end, false, 0);

		ret = krp_payload_check(buf, 0, &pattern, flow->size);
	}
	return ret;
}

int krp_issuer_reap(struct krp_flow *flow)
{
	struct krp_end *end = flow->end;
	u64 before = flow->done;
	int ret = 0;

	while (!ret && flow->done < flow->posted &&
	       end->data->sq.done >= flow->ticket[flow->done & flow->ticket_mask]) {
		if (flow->own_slots)
			ret = retire(flow, krp_slot(&flow->out, flow->done));
		flow->done += !ret;
	}
	if (flow->done != before)
		krp_payload_done(end, flow->done - before, flow->size);
	return ret;
}
