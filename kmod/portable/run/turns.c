// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "../explain.h"
#include "../messages.h"
#include "turns.h"

/* Returns how many of @buf's keys the server's go-ahead invalidated. */
static int keys_taken(struct krp_end *end, const struct krp_buf *buf)
{
	struct krp_inbox *inbox = &end->inbox;
	u32 ours = buf->keys.piece[0].rkey;

	if (!inbox->invalidated) {
		if (!krp_has(end, KRP_REQ_SERVER_INV))
			return 0;
		return krp_fail(end, -EIO, end->result->rping ?
				"give the server server_inv too, or drop it here; rping has none" :
				KRP_NEXT_REPORT,
				"the server's SEND was to invalidate key 0x%x, and its completion shows none",
				ours);
	}
	inbox->invalidated = false;
	if (inbox->invalidated_key != ours)
		return krp_fail(end, -EIO, KRP_NEXT_REPORT,
				"the server's SEND invalidated key 0x%x in place of 0x%x",
				inbox->invalidated_key, ours);
	if (!krp_mode_is(krp_spec_of(end)->mode, KRP_MODE_SERVER_INV))
		return krp_fail(end, -EPROTO, "drop server_inv at the server, or use fast_reg here",
				"the server invalidated key 0x%x, which this memory mode still needs",
				ours);
	krp_count(end, KRP_CNT_REMOTE_INVS, 1);
	krp_count(end, KRP_CNT_INVS, 1);
	return 1;
}

int krp_turn_lend(struct krp_buf *buf, u64 len, enum krp_use use)
{
	struct krp_end *end = buf->link->end;
	u64 turn = ++end->status.sent;
	int ret;

	ret = krp_buf_expose(buf, len, use) ?: krp_send_keys(end, &buf->keys) ?:
	      krp_await(end, end->inbox.status.taken >= turn);
	if (ret)
		return ret;
	if (end->inbox.status.taken > turn)
		return krp_explain_protocol(end, "a go-ahead out of turn");
	ret = keys_taken(end, buf);
	return ret < 0 ? ret : krp_buf_revoke(buf, ret);
}

int krp_turn_finish(struct krp_end *end)
{
	krp_clock_stop(end);
	end->status.last = true;
	return end->result->rping ? 0 : krp_send_status(end, NULL);
}

int krp_turn_await(struct krp_end *end)
{
	return krp_await(end, end->inbox.keys_ready || end->inbox.status.last);
}

int krp_turn_fetch(struct krp_buf *buf)
{
	struct krp_end *end = buf->link->end;
	bool invalidates = krp_has(end, KRP_REQ_READ_INV);
	u64 len = end->inbox.keys.len;

	if (len > buf->size)
		return krp_explain_protocol(end, "it lent %llu bytes in a run of %llu", len,
					    buf->size);
	return krp_buf_expose(buf, len, KRP_USE_READ_SINK) ?:
	       krp_queue_transfer(invalidates ? KRP_WR_READ_INV : KRP_WR_READ, buf, len,
				  &end->inbox.keys, 0) ?:
	       krp_queue_wait(buf->link, buf->link->sq.added) ?:
	       krp_buf_revoke(buf, invalidates ? krp_pieces(len, buf->keys.shift) : 0);
}

int krp_turn_give_back(struct krp_end *end)
{
	u32 rkey = end->inbox.keys.piece[0].rkey;

	krp_release_keys(end);
	end->status.taken++;
	return krp_send_status(end, krp_has(end, KRP_REQ_SERVER_INV) ? &rkey : NULL);
}
