// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The client registers and invalidates, with txdepth registrations in flight.
 * With validate there is one at a time, and the server READs through each.
 */
#include "../messages.h"
#include "../payload.h"
#include "runs.h"
#include "turns.h"

struct slot {
	struct krp_buf *buf;
	u64 len;
	u64 began;
	u64 ticket;		/* of its registration */
};

struct pipeline {
	struct krp_end *end;
	struct slot *slot;
	u32 slots;		/* a power of two */
	u64 begun;
	u64 done;
};

static u64 round_len(const struct krp_end *end, u64 round)
{
	u32 size = krp_spec_of(end)->size, len;

	if (!krp_has(end, KRP_REQ_RANDOM_LEN))
		return size;
	div_u64_rem(krp_mix(end->seed + round), size, &len);
	return (u64)len + 1;
}

/* Returns how many are still in flight. */
static u64 retire(struct pipeline *pipe)
{
	struct krp_end *end = pipe->end;
	u64 now = 0;

	for (; pipe->done < pipe->begun; pipe->done++) {
		const struct slot *slot = &pipe->slot[pipe->done & (pipe->slots - 1)];

		if (end->data->sq.done < slot->ticket)
			break;
		now = now ?: krp_now();
		krp_payload_timed(end, slot->len, now - slot->began);
	}
	return pipe->begun - pipe->done;
}

static int register_next(struct pipeline *pipe, u32 depth)
{
	struct slot *slot = &pipe->slot[pipe->begun & (pipe->slots - 1)];
	struct krp_end *end = pipe->end;
	u64 before = end->data->sq.added;
	int ret;

	slot->len = round_len(end, pipe->begun);
	slot->began = krp_now();
	ret = krp_buf_expose(slot->buf, slot->len, KRP_USE_REMOTE_WRITE);
	if (ret)
		return ret;
	slot->ticket = end->data->sq.added;
	pipe->begun++;

	/* Nothing that counts is in flight when the warm-up ends. */
	if (pipe->begun == krp_spec_of(end)->warmup)
		depth = 1;
	ret = krp_await(end, retire(pipe) < depth) ?: krp_buf_revoke(slot->buf, 0);
	/* A mode that posts nothing never waits, and would never see the clock. */
	return ret ?: end->data->sq.added == before ? krp_tick(end) : 0;
}

static int register_loop(struct krp_end *end)
{
	const struct krp_spec *spec = krp_spec_of(end);
	/* With twice the slots, one's invalidation is done when its turn comes again. */
	struct pipeline pipe = {
		.end = end,
		.slots = krp_slots_for(spec->size, 2 * spec->tx_depth),
	};
	u32 depth = clamp_t(u32, pipe.slots / 2, 1, spec->tx_depth), i;
	int ret = 0;

	pipe.slot = krp_calloc(pipe.slots, sizeof(*pipe.slot));
	if (!pipe.slot)
		return krp_fail(end, -ENOMEM, KRP_NEXT_MEMORY, "no memory for %u slots",
				pipe.slots);
	for (i = 0; i < pipe.slots && !ret; i++)
		ret = krp_buf_create(end->data, spec->size, KRP_USE_REMOTE_WRITE,
				     &pipe.slot[i].buf);
	if (!ret) {
		krp_enter(end, "registering and invalidating");
		ret = krp_begin(end);
	}
	while (!ret && krp_more(end, pipe.begun))
		ret = register_next(&pipe, depth) ?: krp_resume(end, pipe.begun);
	ret = ret ?: krp_await(end, !retire(&pipe));
	end->status.sent = pipe.done;
	krp_free(pipe.slot);
	return ret;
}

static int lend_loop(struct krp_end *end)
{
	struct krp_buf *buf;
	u64 round;
	int ret = krp_buf_create(end->data, krp_spec_of(end)->size, KRP_USE_REMOTE_READ, &buf);

	if (ret)
		return ret;
	krp_enter(end, "lending a new registration");
	ret = krp_begin(end);
	for (round = 0; !ret && krp_more(end, round); round++) {
		struct krp_pattern pattern = krp_payload_pattern(end, true, round);
		u64 len = round_len(end, round);

		ret = krp_payload_fill(buf, &pattern, len) ?:
		      krp_turn_lend(buf, len, KRP_USE_REMOTE_READ);
		if (ret)
			break;
		krp_payload_done(end, 1, len);
		ret = krp_resume(end, round + 1);
	}
	return ret;
}

static int fetch_loop(struct krp_end *end)
{
	struct krp_buf *buf;
	u64 round;
	int ret = krp_buf_create(end->data, krp_spec_of(end)->size, KRP_USE_READ_SINK, &buf);

	if (ret)
		return ret;
	krp_enter(end, "reading through the client's registration");
	ret = krp_begin(end);
	for (round = 0; !ret; round++) {
		struct krp_pattern pattern = krp_payload_pattern(end, false, round);
		u64 len;

		ret = krp_turn_await(end);
		if (ret || !end->inbox.keys_ready)
			return ret;
		len = end->inbox.keys.len;
		ret = krp_turn_fetch(buf) ?: krp_payload_check(buf, 0, &pattern, len) ?:
		      krp_turn_give_back(end);
		if (!ret)
			krp_payload_done(end, 1, len);
	}
	return ret;
}

static int stand_by(struct krp_end *end)
{
	krp_enter(end, "waiting for the client to finish");
	return krp_begin(end) ?: krp_await(end, end->inbox.status.last);
}

int krp_run_registration(struct krp_end *end)
{
	bool validate = krp_has(end, KRP_REQ_VALIDATE);

	krp_enter(end, "allocating buffers");
	if (!krp_is_client(end))
		return validate ? fetch_loop(end) : stand_by(end);
	return (validate ? lend_loop(end) : register_loop(end)) ?: krp_turn_finish(end);
}
