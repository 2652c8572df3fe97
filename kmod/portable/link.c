// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "channel.h"
#include "explain.h"
#include "link.h"
#include "run/probe.h"

#define KRP_WAIT_DEFAULT_MS	2000
#define KRP_RESOLVE_FIRST_MS	50
#define KRP_RESOLVE_MOST_MS	2000
#define KRP_RETRY_FIRST_NS	(10 * NSEC_PER_MSEC)
#define KRP_RETRY_MOST_NS	(200 * NSEC_PER_MSEC)
#define KRP_WITHDRAWAL_NS	(200 * NSEC_PER_MSEC)

/* Beside the payload: messages, and a registration or two. */
#define KRP_SQ_SPARE		(2 * KRP_WIRE_WINDOW)
#define KRP_RQ_LEAST		128
#define KRP_RQ_MOST		4096

static bool is_first(const struct krp_link *link)
{
	return link == &link->end->first;
}

/* The one connection that a server admits. The rest come with the token that it gave. */
static bool opens_run(const struct krp_link *link)
{
	return is_first(link) && !link->end->lane;
}

static bool receives_payload(const struct krp_link *link)
{
	return !is_first(link) && krp_spec_of(link->end)->op == KRP_OP_SEND;
}

static int make_rings(struct krp_link *link)
{
	struct krp_end *end = link->end;
	u32 depth = is_first(link) ? KRP_SQ_SPARE : krp_spec_of(end)->tx_depth;
	/* Each queue keeps a place for the engine's drain marker. */
	u32 most = max_t(u32, min_t(u32, link->caps.max_wr, link->caps.max_cqe / 2), 1) - 1;
	u32 sq = depth * (krp_has(end, KRP_REQ_REG_PER_IO) ? 3 : 1) + KRP_SQ_SPARE;
	u32 rq = KRP_WIRE_WINDOW;

	if (depth > most)
		return krp_fail(end, -EOPNOTSUPP, "use a smaller txdepth=",
				"a depth of %u is over the %u that %s's queues hold", depth, most,
				end->result->local.host.device);
	if (receives_payload(link))
		rq = clamp_t(u32, 4 * depth, KRP_RQ_LEAST, KRP_RQ_MOST);
	if (krp_ring_init(&link->sq, min_t(u32, sq, most)) ||
	    krp_ring_init(&link->rq, min_t(u32, rq, most)))
		return krp_fail(end, -ENOMEM, KRP_NEXT_MEMORY, "no memory for the queues");
	return 0;
}

static int build(struct krp_link *link)
{
	struct krp_end *end = link->end;

	if (end->probe)
		return krp_probe_build(link);
	/* A client cannot know beforehand that its server is rping. */
	link->may_carry_payload = !is_first(link) || end->result->rping ||
				  (krp_is_client(end) && krp_spec_of(end)->test == KRP_TEST_PING);
	krp_conn_describe(link);
	link->caps.quirks = krp_quirks_of(end->result->local.host.driver);
	return make_rings(link) ?: krp_conn_create(link) ?:
	       krp_channel_open(link, receives_payload(link));
}

static bool has_left(struct krp_link *link, enum krp_phase phase, struct krp_conn_status *status)
{
	krp_conn_status(link, status);
	return status->phase > phase;
}

/*
 * The RDMA core sleeps for all the time it is given if a neighbour answers very soon, or only
 * after ARP has given up. So it is asked repeatedly, and briefly at first.
 */
static int resolve(struct krp_link *link, struct krp_conn_status *status)
{
	struct krp_end *end = link->end;
	u64 most_ms = krp_spec_resolve_ms(krp_spec_of(end)), began = krp_now(), spent_ms = 0;
	u32 ms = KRP_RESOLVE_FIRST_MS;
	int ret;

	for (;;) {
		ret = krp_tick(end) ?: krp_conn_resolve(link, min_t(u64, ms, most_ms - spent_ms)) ?:
		      krp_await(end, has_left(link, KRP_PHASE_PENDING, status));
		spent_ms = div64_u64(krp_now() - began, NSEC_PER_MSEC);
		if (ret || status->phase != KRP_PHASE_NO_ROUTE || status->detail != -ETIMEDOUT ||
		    spent_ms >= most_ms)
			return ret;
		krp_link_close(link);
		ms = min_t(u32, 2 * ms, KRP_RESOLVE_MOST_MS);
	}
}

/* Only a fault of our own is an error here. The peer's answer is in @status. */
static int attempt(struct krp_link *link, struct krp_conn_status *status)
{
	struct krp_end *end = link->end;
	struct krp_wire_hello hello = opens_run(link) ?
		krp_hello_encode(KRP_HELLO_CONTROL, end->hello.token) :
		krp_hello_encode(KRP_HELLO_DATA, end->token);
	int ret;

	ret = resolve(link, status);
	if (ret || status->phase != KRP_PHASE_RESOLVED)
		return ret;
	return build(link) ?: krp_conn_connect(link, &hello) ?:
	       krp_await(end, has_left(link, KRP_PHASE_RESOLVED, status));
}

static bool worth_retrying(const struct krp_link *link, const struct krp_conn_status *status)
{
	return opens_run(link) && status->phase == KRP_PHASE_REFUSED &&
	       (!status->hello.kind || status->hello.kind == KRP_HELLO_BUSY);
}

static int pause_for(struct krp_end *end, u64 ns)
{
	u64 until = krp_now() + ns;
	int ret = 0;

	while (!ret && krp_now() < until) {
		krp_engine_sleep(end, KRP_RETRY_FIRST_NS);
		ret = krp_tick(end);
	}
	return ret;
}

int krp_link_connect(struct krp_link *link)
{
	struct krp_end *end = link->end;
	u64 wait_ms = krp_spec_of(end)->wait_ms, pause = KRP_RETRY_FIRST_NS, until;
	struct krp_conn_status status;
	int ret;

	until = krp_now() + (wait_ms == KRP_UNSET ? KRP_WAIT_DEFAULT_MS : wait_ms) * NSEC_PER_MSEC;
	for (;;) {
		ret = attempt(link, &status);
		if (ret)
			return ret;
		/* A server that has already answered and left still has a result to read. */
		if (status.phase == KRP_PHASE_UP || status.hello.kind == KRP_HELLO_ACCEPT)
			break;
		if (!worth_retrying(link, &status) || krp_now() >= until)
			return krp_explain_connect(link, &status);
		krp_link_close(link);
		ret = pause_for(end, pause);
		if (ret)
			return ret;
		pause = min_t(u64, 2 * pause, KRP_RETRY_MOST_NS);
	}

	/* It has our magic, so it is not rping. */
	if (status.hello.kind == KRP_HELLO_BAD_VERSION) {
		status.phase = KRP_PHASE_REFUSED;
		return krp_explain_connect(link, &status);
	}
	if (opens_run(link))
		end->result->rping = status.hello.kind != KRP_HELLO_ACCEPT;
	end->heard_at = krp_now();
	end->beat_at = end->heard_at;
	link->up = true;
	link->channel.ready = true;
	return 0;
}

/* Every verb fails on a request that was withdrawn, and the news of that may lag. */
static bool client_withdrew(struct krp_link *link)
{
	u64 until = krp_now() + KRP_WITHDRAWAL_NS;
	struct krp_conn_status status;

	while (!has_left(link, KRP_PHASE_UP, &status) && krp_now() < until)
		krp_engine_sleep(link->end, KRP_RETRY_FIRST_NS);
	return status.phase > KRP_PHASE_UP && status.phase != KRP_PHASE_REMOVED;
}

int krp_link_accept(struct krp_link *link)
{
	struct krp_wire_hello hello = krp_hello_encode(KRP_HELLO_ACCEPT, 0);
	struct krp_end *end = link->end;
	int ret;

	ret = krp_await(end, krp_conn_adopt(link));
	if (ret)
		return ret;
	ret = build(link) ?: krp_conn_accept(link, end->result->rping ? NULL : &hello);
	link->up = !ret;
	if (ret != -EIO || !client_withdrew(link))
		return ret;
	krp_forget_failure(end);
	return krp_fail_as(end, KRP_CERTAIN_LOST, -ECONNRESET, "read the client's result",
			   "the client left before it was accepted");
}

void krp_link_close(struct krp_link *link)
{
	if (link->conn)
		krp_conn_destroy(link);
	krp_free(link->sq.wr);
	krp_free(link->rq.wr);
	*link = (struct krp_link){ .end = link->end };
}
