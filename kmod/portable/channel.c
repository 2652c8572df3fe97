// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "channel.h"
#include "explain.h"
#include "messages.h"

#define KRP_CHANNEL_BYTES ((u64)KRP_WIRE_WINDOW * KRP_WIRE_MSG_MAX)
#define KRP_NUDGE_NS	(500 * NSEC_PER_MSEC)
#define KRP_NUDGES	4

static int create(struct krp_link *link, enum krp_use use, struct krp_buf **buf)
{
	return krp_buf_create(link, KRP_CHANNEL_BYTES, use | KRP_USE_CONTROL, buf) ?:
	       krp_buf_expose(*buf, KRP_CHANNEL_BYTES, use);
}

static void listen_at(struct krp_link *link, u64 offset)
{
	struct krp_wr wr = krp_wr_on(KRP_WR_RECV, link->channel.in, offset, KRP_WIRE_MSG_MAX);

	krp_queue_recv(link, &wr);
}

int krp_channel_open(struct krp_link *link, bool once)
{
	struct krp_channel *channel = &link->channel;
	u64 slots = once ? !krp_is_client(link->end) : KRP_WIRE_WINDOW, i;
	int ret;

	channel->once = once;
	ret = create(link, KRP_USE_SEND_SOURCE, &channel->out) ?:
	      create(link, KRP_USE_RECV, &channel->in);
	if (ret)
		return ret;
	for (i = 0; i < slots; i++)
		listen_at(link, i * KRP_WIRE_MSG_MAX);
	return krp_queue_flush(link);
}

static size_t header_len(const struct krp_link *link)
{
	return link->end->result->rping ? 0 : sizeof(struct krp_wire_header);
}

static u64 next_offset(const struct krp_channel *channel)
{
	return (u64)(channel->sent % KRP_WIRE_WINDOW) * KRP_WIRE_MSG_MAX;
}

static bool can_send(const struct krp_link *link, enum krp_msg_type type)
{
	const struct krp_channel *channel = &link->channel;
	u32 window = KRP_WIRE_WINDOW - (type != KRP_MSG_BEAT);

	/* rping's ends take turns, which is all the flow control they need. */
	if (!link->end->result->rping && channel->sent - channel->peer_seen >= window)
		return false;
	return channel->ready && krp_ring_room(&link->sq) &&
	       link->sq.done >= channel->ticket[channel->sent % KRP_WIRE_WINDOW];
}

static void *compose(struct krp_link *link, enum krp_msg_type type, size_t len)
{
	struct krp_channel *channel = &link->channel;
	u8 *msg = channel->out->data + next_offset(channel);
	struct krp_wire_header header = {
		.type = type,
		.seen = cpu_to_be32(channel->seen),
		.work = cpu_to_be64(link->end->work),
	};

	krp_buf_to_cpu(channel->out, next_offset(channel), header_len(link) + len);
	memcpy(msg, &header, header_len(link));
	channel->reported = channel->seen;
	return memset(msg + header_len(link), 0, len);
}

int krp_channel_begin(struct krp_link *link, enum krp_msg_type type, size_t len, void **body)
{
	int ret = krp_await(link->end, can_send(link, type));

	if (!ret)
		*body = compose(link, type, len);
	return ret;
}

int krp_channel_commit(struct krp_link *link, size_t len, const u32 *rkey)
{
	struct krp_channel *channel = &link->channel;
	struct krp_wr wr = krp_wr_on(rkey ? KRP_WR_SEND_INV : KRP_WR_SEND, channel->out,
				     next_offset(channel), header_len(link) + len);
	int ret;

	wr.req.rkey = rkey ? *rkey : 0;
	krp_buf_to_device(channel->out, wr.offset, wr.req.len);
	ret = krp_queue_send(link, &wr);
	channel->ticket[channel->sent++ % KRP_WIRE_WINDOW] = link->sq.added;
	return ret ?: krp_queue_flush(link);
}

int krp_channel_beat(struct krp_link *link)
{
	if (!can_send(link, KRP_MSG_BEAT))
		return 0;
	compose(link, KRP_MSG_BEAT, 0);
	return krp_channel_commit(link, 0, NULL);
}

/* Ahead of hanging up, which would take with it whatever is still on its way. */
int krp_channel_settle(struct krp_link *link, u32 sent)
{
	const struct krp_channel *channel = &link->channel;
	int ret = 0;

	/* On iWARP a completion says only that TCP has the data, so the peer must confirm it. */
	if (link->caps.iwarp) {
		if (channel->reported != channel->seen)
			ret = krp_channel_beat(link);
		ret = ret ?: krp_await(link->end, (s32)(channel->peer_seen - sent) >= 0);
	}
	return ret ?: krp_queue_wait(link, link->sq.added);
}

/*
 * siw answers a connection before it hooks the socket, and data that comes in
 * between lies unread until more does. So while a new connection is silent, a
 * client sends an empty WRITE, and a server asks rping for an empty READ.
 */
int krp_channel_nudge(struct krp_link *link)
{
	struct krp_channel *channel = &link->channel;
	struct krp_end *end = link->end;
	bool client = krp_is_client(end);
	struct krp_wr wr;

	if (channel->seen || !link->caps.iwarp || krp_heard(end, KRP_MSG_STATUS))
		return 0;
	if (!channel->nudge_at)
		channel->nudge_at = end->now + KRP_NUDGE_NS;
	if (end->now < channel->nudge_at || channel->nudges == KRP_NUDGES ||
	    !krp_ring_room(&link->sq))
		return 0;
	if (!client && (!end->result->rping || !(link->caps.quirks & KRP_QUIRK_MISSES_EARLY_DATA)))
		return 0;
	channel->nudge_at = end->now + (KRP_NUDGE_NS << channel->nudges++);
	wr = krp_wr_on(client ? KRP_WR_WRITE : KRP_WR_READ, channel->in, 0, 0);
	return krp_queue_send(link, &wr);
}

int krp_channel_report(struct krp_link *link)
{
	const struct krp_channel *channel = &link->channel;

	if (channel->seen - channel->reported < KRP_WIRE_WINDOW / 2 || link->end->result->rping)
		return 0;
	return krp_channel_beat(link);
}

static int deliver(struct krp_link *link, const u8 *msg, u32 len)
{
	struct krp_channel *channel = &link->channel;
	struct krp_end *end = link->end;
	struct krp_wire_header header;
	u32 seen;

	if (end->result->rping)
		return krp_message_from_rping(end, msg, len);
	if (len < sizeof(header))
		return krp_explain_protocol(end, "a message of %u bytes has no header", len);
	memcpy(&header, msg, sizeof(header));

	seen = be32_to_cpu(header.seen);
	if (seen - channel->peer_seen > channel->sent - channel->peer_seen)
		return krp_explain_protocol(end, "it has seen messages that were never sent");
	channel->peer_seen = seen;
	if (link == &end->first && be64_to_cpu(header.work) != end->inbox.work) {
		end->inbox.work = be64_to_cpu(header.work);
		/* Before the run begins, only the next message counts as progress. */
		if (end->data && end->data->channel.ready)
			end->worked_at = end->now;
	}
	return krp_message_from_peer(link, header.type, msg + sizeof(header), len - sizeof(header));
}

int krp_channel_received(struct krp_link *link, u64 offset, const struct krp_completion *done)
{
	struct krp_channel *channel = &link->channel;
	struct krp_end *end = link->end;
	int ret;

	if (!done->len || done->len > KRP_WIRE_MSG_MAX)
		return krp_explain_protocol(end, "a message of %u bytes", done->len);
	if (done->invalidated) {
		end->inbox.invalidated = true;
		end->inbox.invalidated_key = done->rkey;
	}
	end->heard_at = end->now;
	channel->ready = true;
	channel->seen++;

	krp_buf_to_cpu(channel->in, offset, done->len);
	ret = deliver(link, channel->in->data + offset, done->len);
	krp_buf_to_device(channel->in, offset, done->len);
	if (!channel->once)
		listen_at(link, offset);
	return ret;
}
