// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Requests that move the wrong bytes, and complete without error. */
#include "faults.h"

#define PACKET		1024
#define RING_ENTRIES	256
#define SRQ_HEADER	16

enum { POSTED };

static struct ib_sge *last_sge(struct kf_send *send)
{
	return send->op != KF_OTHER && send->wr.num_sge ? &send->sges[send->wr.num_sge - 1] : NULL;
}

/* An SGE's length has 16 bits, where 0 stands for 64 KiB. */
static void length_16(struct kf_fault *fault, struct kf_send *send)
{
	for (struct ib_sge *sge = send->sges; sge < send->sges + send->wr.num_sge; sge++)
		if (sge->length > SZ_64K && kf_strikes(fault))
			sge->length = (u16)(sge->length - 1) + 1;
}

/* A last packet of one byte is never made. */
static void packet_tail(struct kf_fault *fault, struct kf_send *send)
{
	struct ib_sge *sge = last_sge(send);
	u64 length = kf_send_length(send);

	if (sge && sge->length && length > PACKET && length % PACKET == 1 && kf_strikes(fault))
		sge->length--;
}

/* A WRITE's padding to four bytes lands in memory too. Here, only inside its region. */
static void write_padding(struct kf_fault *fault, struct kf_send *send)
{
	u64 length = kf_send_length(send), padded = round_up(length, 4);
	u8 *copy;

	if (send->op != KF_WRITE || length == padded || length > SZ_64K ||
	    (send->wr.send_flags & IB_SEND_INLINE) || !kf_sources_are_live(send) ||
	    !kf_region_holds(kf_remote_region(send), send->rdma.remote_addr, padded))
		return;
	/* A copy is whole pages, so it has room. */
	copy = kf_strikes(fault) ? kf_send_from_copy(send) : NULL;
	if (copy) {
		memset(copy + length, 0, padded - length);
		send->sges[0].length = padded;
	}
}

/* The responder fetches whole words, and starts its answer with the first. */
static void read_alignment(struct kf_fault *fault, struct kf_send *send)
{
	u64 addr = round_down(send->rdma.remote_addr, 4);

	if (send->op == KF_READ && addr != send->rdma.remote_addr &&
	    kf_region_holds(kf_remote_region(send), addr, kf_send_length(send)) &&
	    kf_strikes(fault))
		send->rdma.remote_addr = addr;
}

/* Inline data that spills into a second cache line is copied in whole words only. */
static void inline_tail(struct kf_fault *fault, struct kf_send *send)
{
	struct ib_sge *sge = last_sge(send);
	u64 length = kf_send_length(send);

	if (sge && (send->wr.send_flags & IB_SEND_INLINE) && length > 28 && length % 8 &&
	    sge->length >= length % 8 && kf_strikes(fault))
		sge->length -= length % 8;
}

/* A receive's first two SGEs are filled in the wrong order. */
static void scatter_order(struct kf_fault *fault, struct kf_recv *recv)
{
	if (recv->wr.num_sge > 1 && kf_strikes(fault))
		swap(recv->sges[0], recv->sges[1]);
}

/* A shared receive is placed as if it began with the queue's own header. */
static void srq_offset(struct kf_fault *fault, struct kf_recv *recv)
{
	if (!recv->qp && recv->wr.num_sge && recv->sges[0].length > SRQ_HEADER &&
	    kf_strikes(fault)) {
		recv->sges[0].addr += SRQ_HEADER;
		recv->sges[0].length -= SRQ_HEADER;
	}
}

/* A receive's length counts the padding. */
static bool padded_length(struct kf_fault *fault, struct ib_wc *wc, enum kf_op op)
{
	if (op == KF_RECV && wc->byte_len % 4 && kf_strikes(fault))
		wc->byte_len = round_up(wc->byte_len, 4);
	return true;
}

static bool immediate_order(struct kf_fault *fault, struct ib_wc *wc, enum kf_op op)
{
	if (op == KF_RECV && (wc->wc_flags & IB_WC_WITH_IMM) && kf_strikes(fault))
		swab32s((__force u32 *)&wc->ex.imm_data);
	return true;
}

/* Only the lower half of what to add reaches the responder. */
static void add_32(struct kf_fault *fault, struct kf_send *send)
{
	if (send->wr.opcode == IB_WR_ATOMIC_FETCH_AND_ADD &&
	    upper_32_bits(send->atomic.compare_add) && kf_strikes(fault))
		send->atomic.compare_add = lower_32_bits(send->atomic.compare_add);
}

/* The WRITE at which an 8-bit index wraps is fetched without its SGEs. */
static void ring_wrap(struct kf_fault *fault, struct kf_send *send)
{
	if (send->op == KF_WRITE && !(++fault->values[POSTED].value % RING_ENTRIES) &&
	    kf_strikes(fault))
		send->wr.num_sge = 0;
}

static int ring_start(struct kf_fault *fault, struct ib_qp *qp, struct ib_qp_cap *cap)
{
	fault->values[POSTED].value = 0;
	return 0;
}

static void no_fence(struct kf_fault *fault, struct kf_send *send)
{
	if ((send->wr.send_flags & IB_SEND_FENCE) && kf_strikes(fault))
		send->wr.send_flags &= ~IB_SEND_FENCE;
}

struct kf_fault kf_transfer_bugs[] = {
	{ .name = "length_16", .post_send = length_16 },
	{ .name = "packet_tail", .post_send = packet_tail },
	{ .name = "write_padding", .post_send = write_padding },
	{ .name = "read_alignment", .post_send = read_alignment },
	{ .name = "inline_tail", .post_send = inline_tail },
	{ .name = "scatter_order", .post_recv = scatter_order },
	{ .name = "srq_offset", .post_recv = srq_offset },
	{ .name = "padded_length", .complete = padded_length },
	{ .name = "immediate_order", .complete = immediate_order },
	{ .name = "add_32", .post_send = add_32 },
	{ .name = "ring_wrap", .post_send = ring_wrap, .create_qp = ring_start,
	  .values = { [POSTED] = { "posted" } } },
	{ .name = "no_fence", .post_send = no_fence },
	{}
};
