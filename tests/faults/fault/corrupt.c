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
	u8 *byte;
	u8 xor;
};

static void change_sink(struct kf_sequel *sequel, struct ib_wc *wc)
{
	struct damage *damage = container_of(sequel, struct damage, sequel);

	if (wc->status == IB_WC_SUCCESS)
		*damage->byte ^= damage->xor;
	kfree(damage);
}

static bool strike_sink(struct kf_send *send, u64 offset, u8 xor)
{
	struct damage *damage;
	u64 run;
	u8 *byte = kf_send_bytes(send, offset, &run);

	damage = byte ? kmalloc(sizeof(*damage), GFP_ATOMIC) : NULL;
	if (!damage)
		return false;
	*damage = (struct damage){ .sequel.done = change_sink, .byte = byte, .xor = xor };
	send->sequel = &damage->sequel;
	return true;
}

static bool strike_source(struct kf_send *send, u64 offset, u8 xor)
{
	u8 *copy = kf_send_from_copy(send);

	if (copy)
		copy[offset] ^= xor;
	return copy;
}

static void strike(struct kf_send *send, u64 offset, u8 xor)
{
	if (!(send->op == KF_READ ? strike_sink : strike_source)(send, offset, xor))
		pr_err_ratelimited("BUG: cannot corrupt a request of %llu bytes\n",
				   kf_send_length(send));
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
