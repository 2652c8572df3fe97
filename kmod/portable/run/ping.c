// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The server READs the client's data, and WRITEs it back into a second buffer. */
#include "../explain.h"
#include "../payload.h"
#include "runs.h"
#include "turns.h"

#define KRP_ECHO_USES (KRP_USE_READ_SINK | KRP_USE_WRITE_SOURCE)

/* rping echoes up to a NUL, so it gets text throughout. */
static struct krp_pattern ping_pattern(const struct krp_end *end, u64 round)
{
	struct krp_pattern pattern = krp_payload_pattern(end, krp_is_client(end), round);
	u64 size = krp_spec_of(end)->size;

	pattern.text_len = end->result->rping ? size : min_t(u64, size, KRP_PING_TEXT + 1);
	return pattern;
}

static void show(struct krp_buf *buf, u64 len)
{
	struct krp_end *end = buf->link->end;
	char line[KRP_PING_TEXT + 40];
	struct krp_text text;
	u64 i;

	if (!krp_has(end, KRP_F_VERBOSE))
		return;
	len = min_t(u64, len, KRP_PING_TEXT);
	text = krp_text_on(line, sizeof(line));
	krp_text_add(&text, "%sping data (64B max): |", krp_is_client(end) ? "" : "server ");
	krp_buf_to_cpu(buf, 0, len);
	for (i = 0; i < len && buf->data[i]; i++)
		krp_text_add(&text, "%c", buf->data[i] < ' ' || buf->data[i] > '~' ? '?' :
			     buf->data[i]);
	krp_buf_to_device(buf, 0, len);
	krp_text_add(&text, "|");
	krp_engine_log(end, line);
}

/* Short pings all begin alike, so an echo that never came could pass for one. */
static void spoil(struct krp_buf *sink)
{
	u64 len = min_t(u64, sink->size, KRP_PING_TEXT + 1);

	krp_buf_to_cpu(sink, 0, len);
	memset(sink->data, 0xff, len);
	krp_buf_to_device(sink, 0, len);
}

static int ping(struct krp_end *end, struct krp_buf *source, struct krp_buf *sink, u64 round)
{
	struct krp_pattern pattern = ping_pattern(end, round);
	bool validate = krp_has(end, KRP_REQ_VALIDATE);
	u64 size = source->size, began, ns;
	int ret;

	krp_enter(end, "lending its data for the server's READ");
	ret = krp_payload_fill(source, &pattern,
			       validate || !round ? size : min_t(u64, size, KRP_PING_TEXT));
	if (validate)
		spoil(sink);
	began = krp_now();
	ret = ret ?: krp_turn_lend(source, size, KRP_USE_REMOTE_READ);
	if (ret)
		return ret;

	krp_enter(end, "taking the echo by the server's WRITE");
	ret = krp_turn_lend(sink, size, KRP_USE_REMOTE_WRITE);
	if (ret)
		return ret;
	ns = krp_now() - began;
	show(sink, size);
	ret = validate ? krp_payload_check(sink, 0, &pattern, size) : 0;
	if (!ret)
		krp_payload_timed(end, size, ns);
	return ret;
}

static int ping_client(struct krp_end *end)
{
	u64 size = krp_spec_of(end)->size, round;
	struct krp_buf *source, *sink;
	int ret;

	ret = krp_buf_create(end->data, size, KRP_USE_REMOTE_READ, &source) ?:
	      krp_buf_create(end->data, size, KRP_USE_REMOTE_WRITE, &sink) ?: krp_begin(end);
	if (ret)
		return ret;
	for (round = 0; !ret && krp_more(end, round); round++)
		ret = ping(end, source, sink, round) ?: krp_resume(end, round + 1);
	return ret ?: krp_turn_finish(end);
}

static u64 echo_len(struct krp_buf *buf, u64 len)
{
	const u8 *nul;

	if (!buf->link->end->result->rping)
		return len;
	krp_buf_to_cpu(buf, 0, len);
	nul = memchr(buf->data, 0, len);
	krp_buf_to_device(buf, 0, len);
	return nul ? (u64)(nul - buf->data) + 1 : len;
}

static int fetch(struct krp_end *end, struct krp_buf *buf, u64 round)
{
	struct krp_pattern pattern = ping_pattern(end, round);
	u64 len = end->inbox.keys.len;
	int ret;

	krp_enter(end, "reading the client's data");
	ret = krp_turn_fetch(buf);
	if (ret)
		return ret;
	show(buf, len);
	ret = krp_has(end, KRP_REQ_VALIDATE) ? krp_payload_check(buf, 0, &pattern, len) : 0;
	return ret ?: krp_turn_give_back(end);
}

static int write_back(struct krp_end *end, struct krp_buf *buf, u64 len)
{
	struct krp_link *link = end->data;
	u64 written;
	int ret;

	krp_enter(end, "writing the echo");
	ret = krp_turn_await(end);
	if (ret)
		return ret;
	if (!end->inbox.keys_ready || end->inbox.keys.len < len)
		return krp_explain_protocol(end, "it lent no room for an echo of %llu bytes", len);
	ret = krp_buf_expose(buf, len, KRP_USE_WRITE_SOURCE) ?:
	      krp_queue_transfer(KRP_WR_WRITE, buf, len, &end->inbox.keys, 0);
	if (ret)
		return ret;

	/* rping may leave once it has the go-ahead, so there that comes last. */
	written = link->sq.added;
	if (end->result->rping)
		return krp_queue_wait(link, written) ?: krp_buf_revoke(buf, 0) ?:
		       krp_turn_give_back(end);
	return krp_turn_give_back(end) ?: krp_queue_wait(link, written) ?: krp_buf_revoke(buf, 0);
}

/* Only an rping client's first descriptor tells its size, and a later one may be longer. */
static int make_room(struct krp_end *end, struct krp_buf **buf)
{
	u64 len = end->inbox.keys.len;

	if (!end->result->rping || (*buf && len <= (*buf)->size))
		return 0;
	WRITE_ONCE(end->result->spec.size, len);
	return krp_buf_create(end->data, *buf ? roundup_pow_of_two(len) : len, KRP_ECHO_USES, buf);
}

/* An rping client ends its run by disconnecting between rounds, of which there must be one. */
static int await_round(struct krp_end *end, u64 round)
{
	int ret;

	krp_enter(end, "waiting for a ping");
	ret = krp_turn_await(end);
	if (ret && round && end->result->rping && !end->inbox.keys_ready && krp_peer_left(end)) {
		krp_forget_failure(end);
		return 0;
	}
	return ret;
}

static int ping_server(struct krp_end *end)
{
	struct krp_buf *buf = NULL;
	u64 round, len;
	int ret = 0;

	if (!end->result->rping)
		ret = krp_buf_create(end->data, krp_spec_of(end)->size, KRP_ECHO_USES, &buf);
	ret = ret ?: krp_begin(end);
	if (ret)
		return ret;
	for (round = 0; ; round++) {
		ret = await_round(end, round);
		if (ret || !end->inbox.keys_ready)
			return ret;
		len = end->inbox.keys.len;
		ret = make_room(end, &buf) ?: fetch(end, buf, round) ?:
		      write_back(end, buf, echo_len(buf, len));
		if (ret)
			return ret;
		krp_payload_done(end, 1, len);
	}
}

int krp_run_ping(struct krp_end *end)
{
	krp_enter(end, "allocating buffers");
	return krp_is_client(end) ? ping_client(end) : ping_server(end);
}
