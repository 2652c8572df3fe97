// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "channel.h"
#include "engine.h"
#include "explain.h"

/* Keeps completions coming, and the device busy, when messages are large. */
#define KRP_BATCH_BYTES (1024ULL * 1024)
/* Enough polls to empty the deepest queues, but not a driver's endless stream. */
#define KRP_ROUNDS_AFTER_FAILURE 4096

int krp_ring_init(struct krp_ring *ring, u32 depth)
{
	u32 slots = roundup_pow_of_two(depth);

	*ring = (struct krp_ring){
		.wr = krp_calloc(slots, sizeof(*ring->wr)),
		.mask = slots - 1,
		.depth = depth,
		.batch = depth / 2,
	};
	return ring->wr ? 0 : -ENOMEM;
}

static void ring_add(struct krp_link *link, struct krp_ring *ring, const struct krp_wr *wr)
{
	struct krp_wr *slot = &ring->wr[ring->added++ & ring->mask];

	*slot = *wr;
	slot->step = link->end->step;
	if (ring->signal_all)
		slot->flags |= KRP_WR_SIGNALED;
}

static void count_traffic(struct krp_link *link, enum krp_counter bytes, u32 len)
{
	if (link != link->end->data || !len)
		return;
	krp_count(link->end, bytes, len);
	krp_count(link->end, bytes + 1, 1);
}

static void count_request(struct krp_link *link, const struct krp_request *req)
{
	switch (req->opcode) {
	case KRP_WR_SEND:
	case KRP_WR_SEND_INV:
		count_traffic(link, KRP_CNT_SEND_BYTES, req->len);
		break;
	case KRP_WR_WRITE:
		count_traffic(link, KRP_CNT_WRITE_BYTES, req->len);
		break;
	case KRP_WR_READ_INV:
		krp_count(link->end, KRP_CNT_READ_INVS, 1);
		krp_count(link->end, KRP_CNT_INVS, 1);
		count_traffic(link, KRP_CNT_READ_BYTES, req->len);
		break;
	case KRP_WR_READ:
		count_traffic(link, KRP_CNT_READ_BYTES, req->len);
		break;
	case KRP_WR_REG:
	case KRP_WR_BIND:
		krp_count(link->end, KRP_CNT_REGS, 1);
		break;
	case KRP_WR_INV:
		krp_count(link->end, KRP_CNT_INVS, 1);
		break;
	}
}

/* siw completes later requests ahead of a READ, so only a READ vouches for a READ. */
static bool may_lag(const struct krp_link *link, const struct krp_wr *wr)
{
	return link->caps.iwarp &&
	       (wr->req.opcode == KRP_WR_READ || wr->req.opcode == KRP_WR_READ_INV);
}

int krp_queue_send(struct krp_link *link, const struct krp_wr *wr)
{
	struct krp_ring *sq = &link->sq;
	int ret = krp_await(link->end, krp_ring_room(sq));
	struct krp_wr *before = &sq->wr[(sq->added - 1) & sq->mask];

	if (ret)
		return ret;
	if (sq->added != sq->posted && may_lag(link, before) && !may_lag(link, wr))
		before->flags |= KRP_WR_SIGNALED;
	ring_add(link, sq, wr);
	count_request(link, &wr->req);
	if (wr->buf)
		sq->batch_bytes += wr->req.len;
	if (sq->added - sq->posted < sq->batch && sq->batch_bytes < KRP_BATCH_BYTES)
		return 0;
	return krp_queue_flush(link);
}

void krp_queue_recv(struct krp_link *link, const struct krp_wr *wr)
{
	ring_add(link, &link->rq, wr);
}

/* Receives go first: a SEND may be what tells the peer that they are there. */
int krp_queue_flush(struct krp_link *link)
{
	struct krp_ring *rq = &link->rq, *sq = &link->sq;
	int ret;

	if (rq->posted != rq->added) {
		ret = krp_conn_post_recv(link);
		if (ret)
			return krp_explain_post(link, &rq->wr[rq->posted & rq->mask], ret);
	}
	if (sq->posted == sq->added)
		return 0;
	sq->wr[(sq->added - 1) & sq->mask].flags |= KRP_WR_SIGNALED;
	sq->batch_bytes = 0;
	ret = krp_conn_post_send(link);
	return ret ? krp_explain_post(link, &sq->wr[sq->posted & sq->mask], ret) : 0;
}

static int take_receive(struct krp_link *link, const struct krp_wr *wr,
			const struct krp_completion *done)
{
	struct krp_end *end = link->end;

	count_traffic(link, KRP_CNT_RECV_BYTES, done->len);
	if (wr->flags & KRP_WR_MESSAGE)
		return krp_channel_received(link, wr->offset, done);
	if (done->len != wr->req.len)
		return krp_fail(end, -EBADMSG, KRP_NEXT_REPORT,
				"a SEND of %u bytes was received as %u bytes", wr->req.len,
				done->len);
	end->received += done->len;
	return 0;
}

static void advance(struct krp_link *link, struct krp_ring *ring, u64 ticket, bool lagging)
{
	ring->reached = max_t(u64, ring->reached, ticket);
	if (lagging)
		ring->reads_reached = ticket;
	while (ring->done < ring->reached && (ring->done < ring->reads_reached ||
					      !may_lag(link, &ring->wr[ring->done & ring->mask])))
		ring->done++;
}

static int complete_one(struct krp_link *link, const struct krp_completion *done)
{
	struct krp_ring *ring = done->is_recv ? &link->rq : &link->sq;
	u32 ahead = (done->slot - (u32)ring->done) & ring->mask;
	const struct krp_wr *wr = &ring->wr[done->slot & ring->mask];

	if (done->status)
		return krp_explain_completion(link, wr, done);
	if (done->slot > ring->mask || ahead >= ring->posted - ring->done ||
	    (done->is_recv && ahead))
		return krp_fail(link->end, -EIO, KRP_NEXT_REPORT,
				"the driver completed a %s twice or out of order",
				done->is_recv ? "receive" : "send queue request");
	advance(link, ring, ring->done + ahead + 1, may_lag(link, wr));
	return done->is_recv ? take_receive(link, wr, done) : 0;
}

/* Returns how many completed. */
int krp_queue_poll(struct krp_link *link)
{
	struct krp_completion done[KRP_POLL_BATCH];
	int n, i, rounds = 0, ret = 0;

	/* After a failure, read on: its cause may be queued behind its effects. */
	do {
		n = krp_conn_poll(link, done);
		for (i = 0; i < n; i++)
			if (!ret || done[i].status)
				ret = complete_one(link, &done[i]) ?: ret;
	} while (ret && n == KRP_POLL_BATCH && ++rounds < KRP_ROUNDS_AFTER_FAILURE);
	return ret ?: n;
}

int krp_queue_wait(struct krp_link *link, u64 ticket)
{
	return krp_await(link->end, link->sq.done >= ticket);
}

static const struct krp_piece *piece_at(const struct krp_keys *keys, u64 offset, u64 *addr)
{
	const struct krp_piece *piece = &keys->piece[offset >> keys->shift];

	*addr = piece->addr + (offset & (BIT_ULL(keys->shift) - 1));
	return piece;
}

struct krp_wr krp_wr_on(enum krp_opcode opcode, struct krp_buf *buf, u64 offset, u32 len)
{
	struct krp_wr wr = {
		.req = { .opcode = opcode, .len = len, .rights = buf->keys.rights },
		.flags = buf->keys.late ? KRP_WR_LATE : 0,
		.buf = buf,
		.offset = offset,
	};

	wr.req.lkey = piece_at(&buf->keys, offset, &wr.req.addr)->lkey;
	if (buf->uses & KRP_USE_CONTROL)
		wr.flags |= KRP_WR_MESSAGE;
	else if (krp_has(buf->link->end, KRP_REQ_INLINE) && opcode != KRP_WR_RECV)
		wr.flags |= KRP_WR_INLINE;
	return wr;
}

/* A READ or WRITE of the start of @buf, cut wherever either side's pieces end. */
int krp_queue_transfer(enum krp_opcode opcode, struct krp_buf *buf, u64 len,
		       const struct krp_keys *remote, u64 remote_offset)
{
	u64 offset = 0;
	int ret = 0;

	while (offset < len && !ret) {
		u32 local = krp_piece_len(offset, len - offset, buf->keys.shift);
		u32 n = krp_piece_len(remote_offset + offset, local, remote->shift);
		struct krp_wr wr = krp_wr_on(opcode, buf, offset, n);

		/* Only the last READ into a region may take its key away. */
		if (opcode == KRP_WR_READ_INV && n < local)
			wr.req.opcode = KRP_WR_READ;
		wr.req.rkey = piece_at(remote, remote_offset + offset, &wr.req.remote_addr)->rkey;
		wr.req.remote_rights = remote->rights;
		ret = krp_queue_send(buf->link, &wr);
		offset += n;
	}
	return ret;
}
