// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "channel.h"
#include "explain.h"
#include "messages.h"
#include "run/probe.h"

#define KRP_KEYS_PER_MSG							\
	((KRP_WIRE_MSG_MAX - sizeof(struct krp_wire_header) -			\
	  sizeof(struct krp_wire_keys)) / sizeof(struct krp_wire_piece))

int krp_send_request(struct krp_end *end)
{
	size_t len = sizeof(struct krp_wire_request);
	void *body;
	int ret = krp_channel_begin(&end->first, KRP_MSG_REQUEST, len, &body);

	if (ret)
		return ret;
	krp_request_encode(body, end->result, end->seed);
	return krp_channel_commit(&end->first, len, NULL);
}

int krp_send_reply(struct krp_end *end)
{
	size_t len = sizeof(struct krp_wire_reply);
	void *body;
	int ret = krp_channel_begin(&end->first, KRP_MSG_REPLY, len, &body);

	if (ret)
		return ret;
	krp_reply_encode(body, end->result, end->token);
	return krp_channel_commit(&end->first, len, NULL);
}

int krp_send_result(struct krp_end *end)
{
	size_t len = sizeof(struct krp_wire_result);
	void *body;
	int ret = krp_channel_begin(&end->first, KRP_MSG_RESULT, len, &body);

	if (ret)
		return ret;
	krp_result_encode(body, end->result, end->first.caps.pointers);
	return krp_channel_commit(&end->first, len, NULL);
}

static void encode_piece(struct krp_wire_piece *out, const struct krp_keys *keys, u32 index)
{
	u64 offset = (u64)index << keys->shift;

	out->addr = cpu_to_be64(keys->piece[index].addr);
	out->rkey = cpu_to_be32(keys->piece[index].rkey);
	out->len = cpu_to_be32(krp_piece_len(offset, keys->len - offset, keys->shift));
}

static int send_rping_key(struct krp_end *end, const struct krp_keys *keys)
{
	size_t len = sizeof(struct krp_wire_piece);
	void *body;
	int ret;

	if (krp_pieces(keys->len, keys->shift) > 1)
		return krp_fail(end, -EOPNOTSUPP, "use a smaller size=, or krping-ng at both ends",
				"the peer speaks rping's protocol, which has one descriptor, and here one holds at most %llu bytes",
				BIT_ULL(keys->shift));
	ret = krp_channel_begin(end->data, KRP_MSG_KEYS, len, &body);
	if (ret)
		return ret;
	encode_piece(body, keys, 0);
	return krp_channel_commit(end->data, len, NULL);
}

static int send_some_keys(struct krp_end *end, const struct krp_keys *keys, u32 first, u32 count)
{
	size_t len = sizeof(struct krp_wire_keys) + count * sizeof(struct krp_wire_piece);
	struct krp_wire_keys *out;
	void *body;
	int ret = krp_channel_begin(end->data, KRP_MSG_KEYS, len, &body);
	u32 i;

	if (ret)
		return ret;
	out = body;
	out->len = cpu_to_be64(keys->len);
	out->first = cpu_to_be32(first);
	out->count = cpu_to_be16(count);
	out->shift = keys->shift;
	out->rights = keys->rights;
	for (i = 0; i < count; i++)
		encode_piece((struct krp_wire_piece *)(out + 1) + i, keys, first + i);
	return krp_channel_commit(end->data, len, NULL);
}

int krp_send_keys(struct krp_end *end, const struct krp_keys *keys)
{
	u32 total = krp_pieces(keys->len, keys->shift), first;
	int ret = 0;

	if (end->result->rping)
		return send_rping_key(end, keys);
	for (first = 0; first < total && !ret; first += KRP_KEYS_PER_MSG)
		ret = send_some_keys(end, keys, first, min_t(u32, total - first, KRP_KEYS_PER_MSG));
	return ret;
}

/* Behind the WRITEs that it speaks of, unless payload needs that link's receives. */
static struct krp_link *status_link(struct krp_end *end)
{
	return krp_spec_of(end)->op == KRP_OP_SEND ? &end->first : end->data;
}

int krp_send_status(struct krp_end *end, const u32 *rkey)
{
	bool rping = end->result->rping;
	size_t len = rping ? sizeof(struct krp_wire_piece) : sizeof(struct krp_wire_status);
	void *body;
	int ret = krp_channel_begin(status_link(end), KRP_MSG_STATUS, len, &body);

	if (ret)
		return ret;
	if (!rping)
		krp_status_encode(body, &end->status);
	return krp_channel_commit(status_link(end), len, rkey);
}

void krp_release_keys(struct krp_end *end)
{
	end->inbox.keys_ready = false;
	end->inbox.keys_have = 0;
}

static int begin_keys(struct krp_end *end, u64 len, u8 shift, u8 rights)
{
	struct krp_inbox *inbox = &end->inbox;
	u32 total = krp_pieces(len, shift);

	if (total > inbox->keys_room) {
		krp_free(inbox->keys.piece);
		inbox->keys.piece = krp_calloc(total, sizeof(*inbox->keys.piece));
		inbox->keys_room = inbox->keys.piece ? total : 0;
		if (!inbox->keys.piece)
			return krp_fail(end, -ENOMEM, KRP_NEXT_MEMORY,
					"no memory for the peer's %u keys", total);
	}
	inbox->keys.len = len;
	inbox->keys.shift = shift;
	inbox->keys.rights = rights;
	return 0;
}

static int take_pieces(struct krp_end *end, const struct krp_wire_piece *in, u32 count)
{
	struct krp_inbox *inbox = &end->inbox;
	struct krp_keys *keys = &inbox->keys;
	u32 total = krp_pieces(keys->len, keys->shift);

	if (!count || count > total - inbox->keys_have)
		return krp_explain_protocol(end, "%u keys where %u were due", count,
					    total - inbox->keys_have);
	for (; count; count--, in++) {
		u64 offset = (u64)inbox->keys_have << keys->shift;

		if (be32_to_cpu(in->len) != krp_piece_len(offset, keys->len - offset, keys->shift))
			return krp_explain_protocol(end, "a key of the wrong length");
		keys->piece[inbox->keys_have++] = (struct krp_piece){
			.addr = be64_to_cpu(in->addr),
			.rkey = be32_to_cpu(in->rkey),
		};
	}
	inbox->keys_ready = inbox->keys_have == total;
	return 0;
}

static int got_keys(struct krp_end *end, const void *body, size_t len)
{
	const struct krp_wire_keys *in = body;
	u32 first = be32_to_cpu(in->first), count = be16_to_cpu(in->count);
	u64 size = be64_to_cpu(in->len);
	int ret = 0;

	if (end->inbox.keys_ready || first != end->inbox.keys_have)
		return krp_explain_protocol(end, "keys out of turn");
	if (len - sizeof(*in) < count * sizeof(struct krp_wire_piece))
		return krp_explain_protocol(end, "fewer keys than it announced");
	if (!size || size > max_t(u64, krp_spec_of(end)->size, KRP_SLOTS_BYTES) ||
	    in->shift < KRP_PIECE_SHIFT_MIN || in->shift > KRP_PIECE_SHIFT_MAX)
		return krp_explain_protocol(end, "keys for %llu bytes in pieces of 2^%u", size,
					    in->shift);
	if (!first)
		ret = begin_keys(end, size, in->shift, in->rights);
	return ret ?: take_pieces(end, (const struct krp_wire_piece *)(in + 1), count);
}

static int got_request(struct krp_end *end, const void *body, size_t len)
{
	const char *wrong = krp_request_decode(body, &end->inbox.asked, &end->result->peer,
					       &end->seed);

	return wrong ? krp_explain_protocol(end, "%s", wrong) : 0;
}

static int got_reply(struct krp_end *end, const void *body, size_t len)
{
	const char *wrong = krp_reply_decode(body, &end->inbox.asked.flags, &end->result->peer,
					     &end->token);

	return wrong ? krp_explain_protocol(end, "%s", wrong) : 0;
}

static int got_status(struct krp_end *end, const void *body, size_t len)
{
	const char *wrong = krp_status_decode(body, &end->inbox.status);

	return wrong ? krp_explain_protocol(end, "%s", wrong) : 0;
}

static int got_result(struct krp_end *end, const void *body, size_t len)
{
	const struct krp_wire_result *in = body;
	struct krp_failure *failure = &end->inbox.failure;

	krp_result_decode(in, failure, end->result->peer.counter);
	failure->end = krp_is_client(end) ? KRP_ROLE_SERVER : KRP_ROLE_CLIENT;
	end->inbox.stopped = in->stopped && !failure->err && krp_spec_is_endless(krp_spec_of(end));
	return 0;
}

static const struct {
	size_t len;
	int (*handle)(struct krp_end *end, const void *body, size_t len);
} handlers[] = {
	[KRP_MSG_REQUEST] = { sizeof(struct krp_wire_request), got_request },
	[KRP_MSG_REPLY] = { sizeof(struct krp_wire_reply), got_reply },
	[KRP_MSG_KEYS] = { sizeof(struct krp_wire_keys), got_keys },
	[KRP_MSG_STATUS] = { sizeof(struct krp_wire_status), got_status },
	[KRP_MSG_RESULT] = { sizeof(struct krp_wire_result), got_result },
	[KRP_MSG_COMMAND] = { sizeof(struct krp_probe_command), krp_probe_got_command },
	[KRP_MSG_SEEN] = { sizeof(struct krp_wire_seen), krp_probe_got_seen },
};

static bool is_due(struct krp_link *link, u8 type)
{
	struct krp_end *end = link->end;

	switch (type) {
	case KRP_MSG_REQUEST:
		return !krp_is_client(end) && !krp_heard(end, type);
	case KRP_MSG_REPLY:
		return krp_is_client(end) && !krp_heard(end, type);
	case KRP_MSG_RESULT:
		return link == &end->first && !krp_heard(end, type);
	case KRP_MSG_KEYS:
		return link == end->data;
	case KRP_MSG_STATUS:
		return end->data && link == status_link(end);
	case KRP_MSG_COMMAND:
		return end->probe && !krp_is_client(end);
	case KRP_MSG_SEEN:
		return end->probe && krp_is_client(end);
	default:
		return false;
	}
}

int krp_message_from_peer(struct krp_link *link, u8 type, const void *body, size_t len)
{
	struct krp_end *end = link->end;
	int ret;

	if (type == KRP_MSG_BEAT)
		return 0;
	if (!is_due(link, type))
		return krp_explain_protocol(end, "a message of type %u out of turn", type);
	if (len < handlers[type].len)
		return krp_explain_protocol(end, "a message of type %u has %zu of its %zu bytes",
					    type, len, handlers[type].len);
	ret = handlers[type].handle(end, body, len);
	if (!ret)
		end->inbox.types |= BIT(type);
	return ret;
}

int krp_message_from_rping(struct krp_end *end, const void *body, size_t len)
{
	const struct krp_wire_piece *in = body;
	u32 size;

	if (len != sizeof(*in))
		return krp_explain_protocol(end, "a message of %zu bytes, where rping sends 16",
					    len);
	if (krp_is_client(end)) {
		end->inbox.status.taken++;
		return 0;
	}
	size = be32_to_cpu(in->len);
	if (end->inbox.keys_ready)
		return krp_explain_protocol(end, "a descriptor out of turn");
	if (!size || size > KRP_RPING_SIZE_MAX)
		return krp_explain_protocol(end, "a descriptor of %u bytes, not from 1 to 16M",
					    size);
	return begin_keys(end, size, KRP_PIECE_SHIFT_MAX, KRP_RIGHT_UNKNOWN) ?:
	       take_pieces(end, in, 1);
}
