// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "core/explain.h"
#include "core/msgq.h"
#include "core/qp_group.h"
#include "probe/probe.h"
#include "reconnect.h"
#include "run/run.h"
#include "session.h"

/* How long an endpoint waits for the peer's result, once either has failed. */
#define KRP_FAILED_WAIT_NS (3000 * (u64)NSEC_PER_MSEC)

static const struct krp_test_ops * const tests[KRP_NUM_TESTS] = {
	[KRP_TEST_PROBE] = &krp_test_probe,
#define KRP_TEST(ID, word, ...) \
	[KRP_TEST_##ID] = &krp_test_##word,
#include "spec/test_list.h"
};

/* The peer sent no hello, so it is rping or krping, and the one connection carries everything. */
static void speak_rping(struct krp_ep *ep)
{
	ep->result->rping = true;
	ep->ctrl.msgq.bare = true;
	ep->data = &ep->ctrl;
	ep->test = &krp_test_rping;
}

static int start_workers(struct krp_ep *ep)
{
	const struct krp_test_ops *test = tests[krp_spec_of(ep)->test];
	int ret = test->prepare ? test->prepare(ep) : 0;

	if (ret)
		return ret;
	return krp_qp_group_start(ep);
}

static int request_run(struct krp_ep *ep)
{
	struct krp_spec *spec = &ep->result->spec;
	int ret;

	ep->seed = spec->seed == KRP_UNSET ? get_random_u64() : spec->seed;
	ret = krp_send_control(ep, KRP_MSG_REQUEST);
	if (ret)
		return ret;
	ret = krp_await(ep, krp_heard(ep, KRP_MSG_REPLY));
	if (ret)
		return ret;
	/* Of the flags that a server may add, only this one concerns the client. */
	if (krp_test_is(spec, KRP_TEST_SERVER_READS) &&
	    krp_mode_is(spec->mode, KRP_MODE_SERVER_INV))
		spec->flags |= ep->inbox.asked.flags & KRP_REQ_SERVER_INV;
	return start_workers(ep);
}

static int grant_run(struct krp_ep *ep)
{
	int ret = krp_await(ep, krp_heard(ep, KRP_MSG_REQUEST));

	if (ret)
		return ret;
	/* If the last round failed in its teardown, the client can be told only now. */
	if (ep->rounds.count)
		ret = ep->evidence.own[KRP_STAGE_TEST].err;
	else
		ret = krp_spec_serve(&ep->result->spec, &ep->inbox.asked, ep->engine->kind,
				     krp_failure_of(ep));
	if (ret)
		return ret;
	ep->token = get_random_u64();
	ep->engine->expect(ep);
	ret = start_workers(ep);
	if (!ret)
		ret = krp_tick(ep);
	if (ret)
		return ret;
	return krp_send_control(ep, KRP_MSG_REPLY);
}

/* A keepalive each way shows that a connection works. On iWARP the client must send first. */
static int greet(struct krp_conn *conn)
{
	struct krp_ep *ep = conn->ep;
	int ret = krp_await(ep, conn->msgq.ready);

	/* With op=send or imm, the client's receives on the data connection are for payload. */
	if (ret || (conn->msgq.once && !krp_is_client(ep)))
		return ret;
	return krp_msgq_keepalive(conn);
}

/* A worker other than 0 gets its spec from worker 0, so it exchanges no REQUEST and REPLY. */
static int agree_on_run(struct krp_ep *ep)
{
	int ret;

	if (!ep->worker)
		return krp_is_client(ep) ? request_run(ep) : grant_run(ep);
	if (!krp_is_client(ep))
		ep->engine->expect(ep);
	ret = greet(&ep->ctrl);
	if (ret)
		return ret;
	return krp_await(ep, ep->ctrl.msgq.seen);
}

static int connect_ctrl(struct krp_ep *ep)
{
	int ret;

	if (krp_is_client(ep)) {
		krp_set_phase(ep, "connecting");
		ret = krp_conn_connect(&ep->ctrl);
		if (ret || !ep->ctrl.msgq.bare)
			return ret;
		speak_rping(ep);
		return krp_rping_check_client(ep);
	}
	krp_set_phase(ep, ep->rounds.count ? "waiting for the client to reconnect" :
			  "accepting a client");
	if (!ep->worker && !ep->direct && ep->hello.kind == KRP_HELLO_NONE) {
		speak_rping(ep);
		ret = krp_spec_serve_rping(&ep->result->spec, ep->engine->kind, krp_failure_of(ep));
		if (ret)
			return ret;
	}
	return krp_conn_accept(&ep->ctrl);
}

static int connect_all(struct krp_ep *ep)
{
	int ret = connect_ctrl(ep);

	if (ret || ep->result->rping)
		return ret;
	krp_set_phase(ep, "negotiating the run");
	ret = agree_on_run(ep);
	if (ret)
		return ret;

	krp_set_phase(ep, "making the data connection");
	ep->test = tests[krp_spec_of(ep)->test];
	ep->data = &ep->data_conn;
	if (ep->test->connect)
		return ep->test->connect(ep);
	ret = krp_is_client(ep) ? krp_conn_connect(ep->data) : krp_conn_accept(ep->data);
	if (!ret)
		ret = greet(ep->data);
	if (ret)
		return ret;
	/* If rxe had to resend the greeting, it would fail the registrations behind it. */
	return krp_queue_wait(ep->data, ep->data->sq.added);
}

static void run_test(struct krp_ep *ep)
{
	struct krp_conn *data = ep->data;

	ep->result->local.mode = krp_spec_of(ep)->mode;
	krp_set_state(ep->result, KRP_STATE_RUNNING);
	ep->loop.spins = krp_has(ep, KRP_REQ_POLL);
	if (!ep->test->run(ep) && !data->broken) {
		krp_set_phase(ep, "invalidating its keys");
		if (!ep->engine->revoke_deferred || !ep->engine->revoke_deferred(data))
			krp_queue_wait(data, data->sq.added);
	}
	krp_clock_stop(ep);
}

/* Completes the evidence from the endpoint's state, and puts the verdict in result->failure. */
static void decide(struct krp_ep *ep)
{
	struct krp_evidence *evidence = &ep->evidence;
	struct krp_result *result = ep->result;
	/* A server may not have counted the messages yet, so the client's count decides. */
	bool counts = !ep->worker && (krp_is_client(ep) || result->rping);

	evidence->role = result->spec.role;
	evidence->rping = result->rping;
	evidence->stop = ep->engine->stopped(ep);
	evidence->endless = krp_rounds_may_stop(ep) && krp_spec_is_endless(&result->spec);
	evidence->stopped_reconnecting = result->stopped && ep->rounds.planned &&
					 !ep->clock.started;
	evidence->nothing_done = counts && !result->local.counter[KRP_CNT_MESSAGES];
	evidence->warms_up = result->spec.warmup;
	evidence->never_reconnected = counts && result->spec.reconnect_ms &&
				      !krp_rounds_may_follow(ep) &&
				      !result->local.counter[KRP_CNT_RECONNECTS];
	evidence->moved_since_stop = krp_moved_since_stop(ep);
	evidence->result_received = krp_heard(ep, KRP_MSG_RESULT);
	krp_verdict(evidence, &result->failure);
	krp_explain_mtus(result);
}

static void exchange_results(struct krp_ep *ep)
{
	u64 wait_ns = krp_spec_timeout_ms(krp_spec_of(ep)) * NSEC_PER_MSEC;
	struct krp_conn *ctrl = &ep->ctrl;
	u32 sent;

	if (ctrl->msgq.bare || !ctrl->up || ctrl->broken || !ctrl->msgq.ready)
		return;
	decide(ep);
	ep->evidence.stage = KRP_STAGE_EXCHANGE;
	krp_set_phase(ep, "exchanging results");
	ep->data_conn.broken = true;
	if (ep->result->failure.err)
		wait_ns = min_t(u64, wait_ns, KRP_FAILED_WAIT_NS);
	ep->loop.deadline = krp_now(ep) + wait_ns;

	if (krp_send_control(ep, KRP_MSG_RESULT))
		return;
	ep->evidence.result_sent = true;
	sent = ctrl->msgq.sent;
	if (krp_await(ep, krp_heard(ep, KRP_MSG_RESULT)))
		return;
	/* A peer that has failed waits no longer than this for ours. */
	if (ep->evidence.peer.err)
		ep->loop.deadline = min_t(u64, ep->loop.deadline, krp_now(ep) + KRP_FAILED_WAIT_NS);
	krp_msgq_await_delivery(ctrl, sent);
}

static void tear_down(struct krp_ep *ep)
{
	struct krp_failure verdict;

	krp_set_phase(ep, "disconnecting");
	krp_watch_teardown(ep, true);
	if (ep->test && ep->test->release)
		ep->test->release(ep);
	krp_conn_close(&ep->data_conn);
	/* The workers' queue pairs may use the SRQ of this control connection. */
	if (!ep->srq)
		krp_conn_close(&ep->ctrl);
	krp_qp_group_join(ep);
	krp_conn_close(&ep->ctrl);
	krp_free(ep->inbox.keys.seg);

	/* Other threads may be reading the verdict by now, and only a pass can still change. */
	krp_verdict(&ep->evidence, &verdict);
	if (verdict.err && !ep->result->failure.err)
		ep->result->failure = verdict;
	krp_qp_group_free(ep);
}

/* The client of an io run may come back, so its server listens until the verdict. */
static bool keeps_listening(const struct krp_ep *ep)
{
	return !krp_is_client(ep) && !ep->worker && krp_test_is(krp_spec_of(ep), KRP_TEST_STORAGE);
}

/* From connecting to a verdict. */
static void play_round(struct krp_ep *ep)
{
	int ret = krp_is_client(ep) ? ep->evidence.own[KRP_STAGE_TEST].err : 0;

	ep->loop.now = krp_now(ep);
	ep->loop.worked_at = ep->loop.now;
	ep->loop.heard_at = ep->loop.now;
	if (!ret)
		ret = connect_all(ep);
	if (!ret)
		ret = krp_qp_group_connected(ep);
	if (!ret)
		ret = krp_rounds_connected(ep);
	if (!krp_is_client(ep) && !keeps_listening(ep))
		ep->engine->connected(ep);
	if (!ret)
		run_test(ep);
	krp_qp_group_gather(ep);
	/* Our result must carry a stop that has just come, or the peer expects another round. */
	if (ep->status.leaving && ep->engine->stopped(ep))
		krp_tick(ep);
	/* The client may be back as soon as it has our result. */
	if (keeps_listening(ep) && ep->status.leaving)
		ep->engine->expect(ep);
	exchange_results(ep);
	ep->evidence.stage = KRP_STAGE_TEARDOWN;
	decide(ep);
}

int krp_session(struct krp_ep *ep)
{
	struct krp_result *result = ep->result;

	ep->ctrl.ep = ep;
	ep->data_conn.ep = ep;
	ep->phase = "starting";
	krp_set_state(result, KRP_STATE_CONNECTING);
	if (krp_spec_is_placed(&result->spec))
		ep->engine->set_affinity(ep);

	for (play_round(ep); krp_rounds_go_on(ep); play_round(ep)) {
		tear_down(ep);
		krp_watch_teardown(ep, false);
		krp_rounds_next(ep);
	}

	/* Teardown can hang in a driver, so the verdict is published before it. */
	if (keeps_listening(ep))
		ep->engine->connected(ep);
	krp_qp_group_report(ep);
	krp_set_state(result, KRP_STATE_CLOSING);
	tear_down(ep);
	if (!ep->worker)
		krp_free(ep->shared);
	return result->failure.err;
}
