// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Changes a byte on the way, and leaves its source intact.
 *
 * The data of all chosen requests counts as one stream, so "offset" does not depend on how a
 * transfer is split into requests. With "period", the fault strikes again that many bytes later,
 * at most once in a request. SENDs under "min_len" are control messages and stay out of it.
 *
 * A WRITE or SEND goes out from a changed copy, and so may be 4 MiB at most. A READ's sink is
 * changed just before its completion shows.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "faults.h"

enum { OFFSET, PERIOD, MIN_LEN, XOR, STREAMED };

struct damage {
	struct kf_sequel sequel;
	u8 *bytes;	/* the copy, or the byte in the sink */
	size_t length;
	u8 xor;
};

static void free_copy(struct kf_sequel *sequel, const struct ib_wc *wc)
{
	struct damage *damage = container_of(sequel, struct damage, sequel);

	free_pages_exact(damage->bytes, damage->length);
	kfree(damage);
}

static bool send_copy(struct damage *damage, struct kf_send *send, u64 offset)
{
	u64 run;

	damage->length = kf_send_length(send);
	damage->bytes = alloc_pages_exact(damage->length, GFP_ATOMIC | __GFP_NOWARN);
	if (!damage->bytes)
		return false;

	for (u64 done = 0; done < damage->length; done += run) {
		const u8 *source = kf_send_bytes(send, done, &run);

		if (!source) {
			free_pages_exact(damage->bytes, damage->length);
			return false;
		}
		memcpy(damage->bytes + done, source, run);
	}
	damage->bytes[offset] ^= damage->xor;
	damage->sequel.done = free_copy;

	send->wr.num_sge = 1;
	send->sges[0].addr = (uintptr_t)damage->bytes;
	send->sges[0].length = damage->length;
	send->sges[0].lkey = send->qp->pd->local_dma_lkey;
	return true;
}

static void change_sink(struct kf_sequel *sequel, const struct ib_wc *wc)
{
	struct damage *damage = container_of(sequel, struct damage, sequel);

	if (wc->status == IB_WC_SUCCESS)
		*damage->bytes ^= damage->xor;
	kfree(damage);
}

static bool aim_at_sink(struct damage *damage, struct kf_send *send, u64 offset)
{
	u64 run;

	damage->bytes = kf_send_bytes(send, offset, &run);
	damage->sequel.done = change_sink;
	return damage->bytes;
}

static void strike(struct kf_send *send, u64 offset, u8 xor)
{
	struct damage *damage = kzalloc(sizeof(*damage), GFP_ATOMIC);

	if (damage) {
		damage->xor = xor;
		if ((send->op == KF_READ ? aim_at_sink : send_copy)(damage, send, offset)) {
			send->sequel = &damage->sequel;
			return;
		}
	}
	kfree(damage);
	pr_err_ratelimited("BUG: cannot corrupt a request of %llu bytes\n", kf_send_length(send));
}

static void post_send(struct kf_fault *fault, struct kf_send *send)
{
	u64 target = fault->values[OFFSET].value, period = fault->values[PERIOD].value;
	u64 start = fault->values[STREAMED].value, length = kf_send_length(send);

	if (send->op == KF_OTHER || (send->op == KF_SEND && length < fault->values[MIN_LEN].value))
		return;

	fault->values[STREAMED].value += length;
	if (period && target < start)
		target += roundup(start - target, period);
	if (target >= start && target - start < length && kf_strikes(fault))
		strike(send, target - start, fault->values[XOR].value);
}

struct kf_fault kf_corrupt = {
	.name = "corrupt",
	.post_send = post_send,
	.values = {
		[OFFSET] = { "offset" },
		[PERIOD] = { "period" },
		[MIN_LEN] = { "min_len", 4097 },
		[XOR] = { "xor", 0xff },
		[STREAMED] = { "streamed" },
	},
};
