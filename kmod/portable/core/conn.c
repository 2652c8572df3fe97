// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Making and closing one connection. */
#include "direct.h"
#include "explain.h"
#include "msgq.h"

#define KRP_RESOLVE_FIRST_MS	50
#define KRP_RESOLVE_MAX_MS	2000
#define KRP_RETRY_FIRST_NS	(10 * NSEC_PER_MSEC)
#define KRP_RETRY_MAX_NS	(200 * NSEC_PER_MSEC)
#define KRP_WITHDRAWAL_NS	(200 * NSEC_PER_MSEC)

/* Send queue entries beyond the payload's: for protocol messages and a few registrations. */
#define KRP_SQ_SPARE		(2 * KRP_WIRE_WINDOW)
#define KRP_RQ_MIN		128
#define KRP_RQ_MAX		4096

bool krp_conn_opens_run(const struct krp_conn *conn)
{
	return krp_is_ctrl(conn) && !conn->ep->worker && !conn->ep->rounds.planned;
}

static bool carries_capsules(const struct krp_conn *conn)
{
	return !krp_is_ctrl(conn) && krp_test_is(krp_spec_of(conn->ep), KRP_TEST_STORAGE);
}

static bool receives_payload(const struct krp_conn *conn)
{
	return !krp_is_ctrl(conn) && krp_spec_takes_receives(krp_spec_of(conn->ep));
}

/* With a registration and an invalidation that is 3. An io server in rw has only its reply too. */
static u32 requests_per_message(const struct krp_conn *conn)
{
	if (carries_capsules(conn))
		return krp_mode_is(krp_spec_of(conn->ep)->mode, KRP_MODE_MAPS_PER_IO) ? 2 : 3;
	return krp_has(conn->ep, KRP_REQ_REG_PER_IO) ? 3 : 1;
}

static int make_rings(struct krp_conn *conn)
{
	struct krp_ep *ep = conn->ep;
	u32 depth = krp_is_ctrl(conn) ? KRP_SQ_SPARE : krp_spec_of(ep)->tx_depth;
	/* Each queue keeps a place for the engine's drain marker. */
	u32 limit = max_t(u32, min_t(u32, conn->caps.max_wr, conn->caps.max_cqe / 2), 1) - 1;
	u32 sq = depth * requests_per_message(conn) + KRP_SQ_SPARE;
	u32 rq = carries_capsules(conn) ? depth : KRP_WIRE_WINDOW;

	if (depth > limit)
		return krp_fail(ep, -EOPNOTSUPP, "use a smaller txdepth=",
				"a depth of %u is over the %u that %s's queues hold", depth, limit,
				ep->result->local.host.device);
	if (receives_payload(conn))
		rq = clamp_t(u32, 4 * depth, KRP_RQ_MIN, KRP_RQ_MAX);
	if (krp_ring_init(&conn->sq, min_t(u32, sq, limit)) ||
	    krp_ring_init(&conn->rq, min_t(u32, rq, limit)))
		return krp_fail(ep, -ENOMEM, KRP_NEXT_MEMORY, "no memory for the queues");
	conn->rq.by_id = carries_capsules(conn);
	return 0;
}

static void move_to_device(struct krp_conn *conn)
{
	struct krp_ep *ep = conn->ep;
	const struct krp_spec *spec = krp_spec_of(ep);
	u32 ends = krp_has(ep, KRP_F_OWN_CLIENT | KRP_F_OWN_SERVER) ? 2 : 1;

	/* A server does not know qps= before it makes the connection for the payload. */
	if (ep->engine->move_to_device && !krp_spec_is_placed(spec) &&
	    (krp_is_client(ep) || conn->may_carry_payload))
		ep->engine->move_to_device(conn, ends * spec->qps);
}

static int create_queues(struct krp_conn *conn)
{
	struct krp_ep *ep = conn->ep;
	int ret;

	ep->engine->describe(conn);
	/* A client cannot know beforehand that its server is rping, which has one connection. */
	conn->may_carry_payload = !krp_is_ctrl(conn) || conn->msgq.bare ||
		(krp_is_client(ep) && krp_test_is(krp_spec_of(ep), KRP_TEST_RPING));
	/* Before the queues and buffers, which come from the node that this thread is on. */
	move_to_device(conn);
	conn->caps.quirks = krp_quirks_of(ep->result->local.host.driver);
	if (ep->test && ep->test->create_qp)
		return ep->test->create_qp(conn);
	if (!krp_is_ctrl(conn) && krp_op_is_atomic(krp_spec_of(ep)->op) && !conn->caps.atomics)
		return krp_fail(ep, -EOPNOTSUPP, "use op=read, or another device",
				"%s has no atomics", ep->result->local.host.device);
	ret = make_rings(conn);
	if (ret)
		return ret;
	ret = ep->engine->create(conn);
	if (ret)
		return ret;
	return krp_msgq_open(conn, receives_payload(conn));
}

int krp_srq_lacking(struct krp_conn *conn)
{
	return krp_fail(conn->ep, -EOPNOTSUPP, "remove srq", "%s has no shared receive queues",
			conn->ep->result->local.host.device);
}

int krp_srq_elsewhere(struct krp_conn *conn)
{
	return krp_fail(conn->ep, -EOPNOTSUPP, "give the server the addr= of one port, or remove srq",
			"the run's connections came to two devices, which cannot share a receive queue");
}

struct krp_cm_state krp_conn_state(struct krp_conn *conn)
{
	struct krp_cm_state state;

	krp_engine_of(conn)->cm_state(conn, &state);
	if (conn->ep->direct && state.stage != KRP_CM_REMOVED)
		state.stage = krp_direct_stage(conn);
	return state;
}

static bool is_past(struct krp_conn *conn, enum krp_cm_stage stage, struct krp_cm_state *state)
{
	*state = krp_conn_state(conn);
	return state->stage > stage;
}

struct krp_cm_state krp_conn_await_end(struct krp_conn *conn, u64 ns)
{
	u64 until = krp_now(conn->ep) + ns;
	struct krp_cm_state state;

	while (!is_past(conn, KRP_CM_UP, &state) && krp_now(conn->ep) < until)
		conn->ep->engine->sleep(conn->ep, KRP_RETRY_FIRST_NS);
	return state;
}

/*
 * The core's address resolution can sleep for its whole timeout: if the neighbour answers very
 * soon, or only after ARP has given up. So we ask repeatedly, with a short timeout at first.
 */
static int resolve(struct krp_conn *conn, struct krp_cm_state *state)
{
	struct krp_ep *ep = conn->ep;
	u64 max_ms = krp_spec_resolve_ms(krp_spec_of(ep)), began = krp_now(ep), spent_ms = 0;
	u32 ms = KRP_RESOLVE_FIRST_MS;
	int ret;

	for (;;) {
		ret = krp_tick(ep);
		if (!ret)
			ret = ep->engine->resolve(conn, min_t(u64, ms, max_ms - spent_ms));
		if (!ret)
			ret = krp_await(ep, is_past(conn, KRP_CM_PENDING, state));
		spent_ms = div64_u64(krp_now(ep) - began, NSEC_PER_MSEC);
		if (ret || state->stage != KRP_CM_NO_ROUTE || state->detail != -ETIMEDOUT ||
		    spent_ms >= max_ms)
			return ret;
		krp_conn_close(conn);
		ms = min_t(u32, 2 * ms, KRP_RESOLVE_MAX_MS);
	}
}

/* Returns an error only for a local failure. The peer's answer is in @state. */
static int attempt(struct krp_conn *conn, struct krp_cm_state *state)
{
	struct krp_ep *ep = conn->ep;
	struct krp_wire_hello hello = krp_conn_opens_run(conn) ?
		krp_hello_encode(KRP_HELLO_CONTROL, ep->hello.token) :
		krp_hello_encode(KRP_HELLO_DATA, ep->token);
	int ret;

	ret = resolve(conn, state);
	if (ret || state->stage != KRP_CM_RESOLVED)
		return ret;
	ret = create_queues(conn);
	if (ret)
		return ret;
	ret = ep->engine->connect(conn, &hello);
	if (ret)
		return ret;
	return krp_await(ep, is_past(conn, KRP_CM_RESOLVED, state));
}

static bool worth_retrying(const struct krp_conn *conn, const struct krp_cm_state *state)
{
	return krp_conn_opens_run(conn) && state->stage == KRP_CM_REFUSED &&
	       (!state->hello.kind || state->hello.kind == KRP_HELLO_BUSY);
}

static int pause_for(struct krp_ep *ep, u64 ns)
{
	u64 until = krp_now(ep) + ns;
	int ret = 0;

	while (!ret && krp_now(ep) < until) {
		ep->engine->sleep(ep, KRP_RETRY_FIRST_NS);
		ret = krp_tick(ep);
	}
	return ret;
}

static int connect_through_cm(struct krp_conn *conn)
{
	struct krp_ep *ep = conn->ep;
	u64 until = krp_now(ep) + krp_spec_wait_ms(krp_spec_of(ep)) * NSEC_PER_MSEC;
	u64 pause = KRP_RETRY_FIRST_NS;
	struct krp_cm_state state;
	int ports = 0, ret;

	for (;;) {
		ret = attempt(conn, &state);
		if (ret)
			return ret;
		if (state.stage == KRP_CM_PORT_TAKEN && ++ports < KRP_PORT_TRIES) {
			krp_conn_close(conn);
			continue;
		}
		ports = 0;
		/* A server that accepted and then disconnected may have sent its result. */
		if (state.stage == KRP_CM_UP || state.hello.kind == KRP_HELLO_ACCEPT)
			break;
		if (!worth_retrying(conn, &state) || krp_now(ep) >= until)
			return krp_explain_connect(conn, &state);
		krp_conn_close(conn);
		ret = pause_for(ep, pause);
		if (ret)
			return ret;
		pause = min_t(u64, 2 * pause, KRP_RETRY_MAX_NS);
	}

	/* A hello of another version has our magic, so the server is not rping. */
	if (state.hello.kind == KRP_HELLO_BAD_VERSION) {
		state.stage = KRP_CM_REFUSED;
		return krp_explain_connect(conn, &state);
	}
	if (krp_conn_opens_run(conn))
		conn->msgq.bare = state.hello.kind != KRP_HELLO_ACCEPT;
	return 0;
}

static int connect_directly(struct krp_conn *conn)
{
	struct krp_ep *ep = conn->ep;
	int ret;

	if (krp_describes_host(conn)) {
		ep->result->spec.connect = KRP_CONNECT_DIRECT;
		krp_direct_peer_addr(ep, &ep->result->peer_addr);
	}
	ret = ep->engine->attach(conn);
	if (!ret && !krp_is_client(ep))
		ret = krp_direct_await_peer(conn);
	if (!ret)
		ret = create_queues(conn);
	if (!ret)
		ret = krp_direct_join(conn);
	conn->up = !ret;
	return ret;
}

int krp_conn_connect(struct krp_conn *conn)
{
	struct krp_ep *ep = conn->ep;
	int ret = ep->direct ? connect_directly(conn) : connect_through_cm(conn);

	if (ret)
		return ret;
	ep->loop.heard_at = krp_now(ep);
	ep->loop.keepalive_at = ep->loop.heard_at;
	conn->up = true;
	conn->msgq.ready = true;
	return 0;
}

int krp_conn_accept(struct krp_conn *conn)
{
	struct krp_wire_hello hello = krp_hello_encode(KRP_HELLO_ACCEPT, 0);
	struct krp_ep *ep = conn->ep;
	int ret;

	if (ep->direct)
		return connect_directly(conn);
	ret = krp_await(ep, ep->engine->adopt(conn));
	if (ret)
		return ret;
	if (!conn->rdma)
		return krp_fail(ep, -ENOMEM, KRP_NEXT_MEMORY, "no memory for a connection");
	ret = create_queues(conn);
	if (!ret)
		ret = ep->engine->accept(conn, conn->msgq.bare ? NULL : &hello);
	conn->up = !ret;
	/* Every verb fails if the client has withdrawn its request, so look for that. */
	if (ret == -EIO) {
		enum krp_cm_stage stage = krp_conn_await_end(conn, KRP_WITHDRAWAL_NS).stage;

		ep->evidence.client_withdrew = stage > KRP_CM_UP && stage != KRP_CM_REMOVED;
	}
	return ret;
}

void krp_conn_close(struct krp_conn *conn)
{
	if (conn->ep->direct)
		krp_direct_leave(conn);
	if (conn->rdma)
		conn->ep->engine->destroy(conn);
	krp_free(conn->sq.wr);
	krp_free(conn->rq.wr);
	*conn = (struct krp_conn){ .ep = conn->ep };
}
