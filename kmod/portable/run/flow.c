// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "../explain.h"
#include "../messages.h"
#include "flow.h"

int krp_slots_create(struct krp_flow *flow, struct krp_slots *slots, u32 count, u64 size,
		     enum krp_use use, bool expose)
{
	struct krp_end *end = flow->end;
	int ret = 0;
	u32 i;

	slots->buf = krp_calloc(count, sizeof(struct krp_buf *));
	if (!slots->buf)
		return krp_fail(end, -ENOMEM, KRP_NEXT_MEMORY, "no memory for %u slots", count);
	slots->count = count;
	for (i = 0; i < count && !ret; i++) {
		ret = krp_buf_create(end->data, size, use, &slots->buf[i]) ?:
		      expose ? krp_buf_expose(slots->buf[i], size, use) : 0;
		if (!ret && slots->buf[i]->size > BIT_ULL(slots->buf[i]->min_shift))
			flow->send_shift = min_t(u8, flow->send_shift, slots->buf[i]->min_shift);
	}
	return ret;
}

static int revoke_slots(const struct krp_slots *slots)
{
	int ret = 0;
	u32 i;

	for (i = 0; i < slots->count && !ret; i++)
		ret = krp_buf_revoke(slots->buf[i], 0);
	return ret;
}

/* Never 0, which a new buffer holds, and never the same twice running. */
u8 krp_flow_marker(u64 message)
{
	return (message & 0x7f) + 1;
}

int krp_flow_tell(struct krp_flow *flow)
{
	struct krp_end *end = flow->end;

	end->status.sent = flow->posted;
	end->status.taken = flow->taken;
	flow->told_at = end->now;
	return krp_send_status(end, NULL);
}

static int meet(struct krp_flow *flow)
{
	struct krp_end *end = flow->end;
	u8 shift;
	int ret;

	/* A receive does not queue behind the registration of its memory. */
	end->status.send_shift = flow->send_shift;
	ret = krp_queue_wait(end->data, end->data->sq.added) ?: krp_flow_tell(flow) ?:
	      krp_await(end, krp_heard(end, KRP_MSG_STATUS));
	if (ret)
		return ret;
	shift = end->inbox.status.send_shift;
	if (shift < KRP_PIECE_SHIFT_MIN)
		return krp_explain_protocol(end, "pieces of 2^%u bytes", shift);
	flow->send_shift = min_t(u8, flow->send_shift, shift);
	if (flow->in.count && flow->op == KRP_OP_SEND)
		ret = krp_target_serve(flow);
	return ret ?: flow->out.count ? krp_issuer_meet(flow) : 0;
}

int krp_flow_open(struct krp_flow *flow, struct krp_end *end, bool issues, bool is_target)
{
	const struct krp_spec *spec = krp_spec_of(end);
	int ret = 0;

	*flow = (struct krp_flow){
		.end = end,
		.size = spec->size,
		.op = spec->op,
		.lockstep = spec->test == KRP_TEST_LAT,
		.send_shift = KRP_PIECE_SHIFT_MAX,
	};
	krp_enter(end, "allocating and registering buffers");
	if (issues)
		ret = krp_issuer_open(flow);
	if (is_target && !ret)
		ret = krp_target_open(flow);
	return ret ?: meet(flow);
}

void krp_flow_close(struct krp_flow *flow)
{
	krp_free(flow->out.buf);
	krp_free(flow->in.buf);
	krp_free(flow->ticket);
}

int krp_flow_step(struct krp_flow *flow)
{
	struct krp_end *end = flow->end;
	u64 before = end->events + flow->done + flow->taken;
	int ret = krp_issuer_reap(flow) ?: krp_target_serve(flow);

	/* The work above may have waited, and seen the very event that we would wait for. */
	if (ret || end->events + flow->done + flow->taken != before)
		return ret;
	return krp_flow_is_marked(flow) ? krp_spin(end) : krp_step(end);
}

int krp_flow_settle(struct krp_flow *flow)
{
	struct krp_end *end = flow->end;
	const struct krp_status *theirs = &end->inbox.status;
	int ret;

	if (!flow->posted || flow->posted != krp_spec_of(end)->warmup)
		return 0;
	ret = krp_flow_await(flow, flow->done == flow->posted) ?: krp_flow_tell(flow) ?:
	      krp_flow_await(flow,
			     theirs->taken >= flow->posted && (!end->warming || theirs->last));
	/* While we wait for the other lanes, the peer must not be waiting for us. */
	if (!ret && end->team && end->status.taken != flow->taken)
		ret = krp_flow_tell(flow);
	return ret ?: krp_resume(end, flow->posted);
}

static bool peer_is_done(const struct krp_flow *flow)
{
	const struct krp_status *theirs = &flow->end->inbox.status;

	return !flow->in.count || (theirs->last && flow->taken >= theirs->sent);
}

static int finish_issuing(struct krp_flow *flow)
{
	struct krp_end *end = flow->end;
	int ret = krp_flow_await(flow, flow->done == flow->posted);

	if (ret)
		return ret;
	/* A READ's data is here when it completes. Of the others, only the peer knows. */
	if (flow->op == KRP_OP_READ && !flow->in.count)
		krp_clock_stop(end);
	end->status.last = true;
	return krp_flow_tell(flow) ?: krp_flow_await(flow, end->inbox.status.taken >= flow->posted);
}

int krp_flow_finish(struct krp_flow *flow)
{
	struct krp_end *end = flow->end;
	int ret = flow->out.count ? finish_issuing(flow) : 0;

	ret = ret ?: krp_flow_await(flow, peer_is_done(flow));
	if (!ret && end->status.taken != flow->taken)
		ret = krp_flow_tell(flow);
	if (ret)
		return ret;
	krp_clock_stop(end);

	krp_enter(end, "invalidating its keys");
	return revoke_slots(&flow->in) ?:
	       krp_has(end, KRP_REQ_REG_PER_IO) ? 0 : revoke_slots(&flow->out);
}
