// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The data of an I/O, and naming an I/O in a failure. Any 24 of its bytes tell whose they are. */
#include "../core/payload.h"
#include "io.h"

/* Both storage drivers register in pages of this size, whatever the host's is. */
#define KRP_IO_PAGE	4096

static struct krp_pattern pattern_of(const struct krp_ep *ep, const struct krp_io *io)
{
	return (struct krp_pattern){
		.seed = ep->seed,
		.round = (u64)ep->worker << 32 | (u32)io->number,
		.traceable = true,
	};
}

int krp_io_fill(struct krp_ep *ep, const struct krp_io *io, struct krp_buf *buf, u64 offset)
{
	struct krp_pattern pattern = pattern_of(ep, io);

	return krp_has(ep, KRP_REQ_VALIDATE) ? krp_payload_fill(buf, offset, &pattern, io->len) : 0;
}

static u32 page_of(const struct krp_io *io, u64 offset)
{
	return ((u32)io->addr % KRP_IO_PAGE + (u32)offset) / KRP_IO_PAGE;
}

static void describe(struct krp_text *text, const struct krp_io *io)
{
	krp_text_add(text, "I/O %llu, a %s of %u bytes ", io->number,
		     krp_io_is_read(io) ? "read" : "write", io->len);
	if (!io->segs) {
		krp_text_add(text, "in the %s", krp_io_is_read(io) ? "reply" : "command");
		return;
	}
	krp_text_add(text, "under key 0x%x", io->key);
	if (io->segs > 1)
		krp_text_add(text, " and %u more", io->segs - 1);
	krp_text_add(text, ", from byte %u of pages 0 to %u", (u32)io->addr % KRP_IO_PAGE,
		     page_of(io, io->len - 1));
}

static void add_seed(struct krp_text *text, const struct krp_ep *ep)
{
	krp_text_add(text, "; seed=%llu repeats these I/Os", ep->seed);
}

static void add_origin(struct krp_text *text, const struct krp_ep *ep, const struct krp_io *io,
		       const u8 *data, const struct krp_mismatch *mismatch)
{
	const struct krp_spec *spec = krp_spec_of(ep);
	u64 round, offset;

	if (!krp_pattern_trace(ep->seed, data + mismatch->offset, io->len - mismatch->offset,
			       &round, &offset) ||
	    round >> 32 >= spec->qps || offset >= spec->size) {
		krp_text_add(text, "they are no I/O's data: ");
		krp_mismatch_format(text, mismatch);
		return;
	}
	if (round == pattern_of(ep, io).round)
		krp_text_add(text, "they are its own data");
	else
		krp_text_add(text, "they are the data of another I/O, number %llu",
			     io->number + (s32)((u32)round - (u32)io->number));
	if (round >> 32 != ep->worker)
		krp_text_add(text, " of QP %llu", (round >> 32) + 1);
	krp_text_add(text, ", from offset %llu", offset);
}

int krp_io_check(struct krp_ep *ep, const struct krp_io *io, struct krp_buf *buf, u64 offset)
{
	struct krp_pattern pattern = pattern_of(ep, io);
	struct krp_mismatch mismatch;
	char cause[sizeof(ep->result->failure.cause)];
	struct krp_text text;
	int ret;

	if (!krp_has(ep, KRP_REQ_VALIDATE))
		return 0;
	ret = krp_payload_compare(buf, offset, &pattern, io->len, &mismatch);
	if (!mismatch.bad) {
		krp_buf_to_device(buf, offset, io->len);
		return ret;
	}

	text = krp_text_on(cause, sizeof(cause));
	describe(&text, io);
	krp_text_add(&text, ", has %llu bad bytes, the first at offset %llu", mismatch.bad,
		     mismatch.offset);
	if (io->segs)
		krp_text_add(&text, " in page %u", page_of(io, mismatch.offset));
	krp_text_add(&text, "; ");
	add_origin(&text, ep, io, buf->data + offset, &mismatch);
	add_seed(&text, ep);
	return krp_fail(ep, -EBADMSG,
			"add mem_mode=mr or peer_mem_mode=mr, to find the end whose keys are at fault; if it still fails with both, suspect the transfer or the memory",
			"data mismatch! %s", cause);
}

void krp_io_blame(const struct krp_io_queue *queue)
{
	struct krp_failure *failure = &queue->ep->evidence.own[KRP_STAGE_TEST];
	const struct krp_io *io, *found = NULL;
	struct krp_text text = {
		.buf = failure->cause,
		.size = sizeof(failure->cause),
		.len = strlen(failure->cause),
	};
	bool certain = false;

	if (failure->reason < KRP_REASON_DRIVER || failure->reason > KRP_REASON_NO_PROGRESS ||
	    failure->reason == KRP_REASON_BAD_DATA)
		return;
	for (io = queue->io; io < queue->io + queue->depth && !certain; io++) {
		if (io->state == KRP_IO_IDLE)
			continue;
		certain = io->segs && failure->request.opcode && io->key == failure->request.rkey;
		if (certain || !found || io->number < found->number)
			found = io;
	}
	if (found) {
		krp_text_add(&text, certain ? "; it was for " : "; the oldest in flight was ");
		describe(&text, found);
	}
	add_seed(&text, queue->ep);
}
