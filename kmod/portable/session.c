// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "channel.h"
#include "explain.h"
#include "link.h"
#include "messages.h"
#include "run/probe.h"
#include "run/runs.h"
#include "session.h"
#include "team.h"

/* How long a failed end waits for the other's account. */
#define KRP_ACCOUNT_MS 3000

static int (* const runs[KRP_NUM_TESTS])(struct krp_end *end) = {
	[KRP_TEST_PING] = krp_run_ping,
	[KRP_TEST_BW] = krp_run_bandwidth,
	[KRP_TEST_LAT] = krp_run_latency,
	[KRP_TEST_REG] = krp_run_registration,
	[KRP_TEST_PROBE] = krp_run_probe,
};

static int join_rping(struct krp_end *end)
{
	const struct krp_spec *spec = krp_spec_of(end);

	end->data = &end->first;
	if (spec->test != KRP_TEST_PING || spec->peer_mode || spec->qps > 1)
		return krp_fail(end, -EOPNOTSUPP, "run krping-ng at both ends, or use loopback",
				"the server speaks rping's protocol, which has no %s",
				spec->test != KRP_TEST_PING ? "run but ping" :
				spec->peer_mode ? "peer_mem_mode" : "qps");
	return 0;
}

static int ask(struct krp_end *end)
{
	struct krp_spec *spec = &end->result->spec;
	int ret;

	if (end->lane)
		return krp_channel_beat(&end->first) ?: krp_await(end, end->first.channel.seen);
	end->seed = get_random_u64();
	ret = krp_send_request(end) ?: krp_await(end, krp_heard(end, KRP_MSG_REPLY));
	if (ret)
		return ret;
	/* Of what a server may add, only this is the client's business. */
	if (spec->test == KRP_TEST_PING && krp_mode_is(spec->mode, KRP_MODE_SERVER_INV))
		spec->flags |= end->inbox.asked.flags & KRP_REQ_SERVER_INV;
	return krp_team_start(end);
}

static int meet_server(struct krp_end *end)
{
	int ret;

	krp_enter(end, "connecting");
	ret = krp_link_connect(&end->first);
	if (ret || end->result->rping)
		return ret ?: join_rping(end);

	krp_enter(end, "agreeing on the run");
	ret = ask(end);
	if (ret)
		return ret;

	krp_enter(end, "making the data connection");
	end->data = &end->second;
	if (krp_spec_of(end)->test == KRP_TEST_PROBE)
		return krp_probe_connect(end);
	return krp_link_connect(end->data) ?: krp_channel_beat(end->data);
}

static int agree(struct krp_end *end)
{
	struct krp_failure *failure = &end->result->failure;
	int ret;

	if (end->lane) {
		krp_engine_expect(end);
		return krp_await(end, end->first.channel.ready) ?: krp_channel_beat(&end->first);
	}
	ret = krp_await(end, krp_heard(end, KRP_MSG_REQUEST));
	if (ret)
		return ret;
	ret = krp_spec_serve(&end->result->spec, &end->inbox.asked, end->engine, failure);
	if (ret) {
		failure->end = KRP_ROLE_SERVER;
		snprintf(failure->step, sizeof(failure->step), "%s", end->step);
		return ret;
	}
	end->token = get_random_u64();
	krp_engine_expect(end);
	return krp_team_start(end) ?: krp_tick(end) ?: krp_send_reply(end);
}

static int meet_client(struct krp_end *end)
{
	int ret;

	krp_enter(end, "accepting a client");
	end->result->rping = !end->lane && end->hello.kind == KRP_HELLO_NONE;
	if (end->result->rping) {
		end->data = &end->first;
		return krp_spec_serve_rping(&end->result->spec, end->engine,
					    &end->result->failure) ?: krp_link_accept(&end->first);
	}
	ret = krp_link_accept(&end->first);
	if (ret)
		return ret;

	krp_enter(end, "agreeing on the run");
	ret = agree(end);
	if (ret)
		return ret;

	krp_enter(end, "making the data connection");
	end->data = &end->second;
	if (krp_spec_of(end)->test == KRP_TEST_PROBE)
		return krp_probe_accept(end);
	ret = krp_link_accept(end->data) ?: krp_await(end, end->data->channel.ready);
	return ret || end->data->channel.once ? ret : krp_channel_beat(end->data);
}

static void run(struct krp_end *end)
{
	struct krp_result *result = end->result;
	struct krp_link *data = end->data;

	result->local.mode = result->spec.mode;
	krp_set_state(result, KRP_STATE_RUNNING);
	if (!runs[result->spec.test](end) && !data->broken) {
		krp_enter(end, "invalidating its keys");
		if (!krp_conn_revoke_deferred(data))
			krp_queue_wait(data, data->sq.added);
	}
	krp_clock_stop(end);
}

/* Returns whether our result was posted. */
static bool exchange_results(struct krp_end *end)
{
	struct krp_link *control = &end->first;
	struct krp_result *result = end->result;
	u64 ms = krp_spec_timeout_ms(&result->spec);
	u32 sent;

	if (result->rping || !control->up || control->broken || !control->channel.ready)
		return false;
	krp_enter(end, "exchanging results");
	end->second.broken = true;
	end->closing = true;
	if (result->failure.err)
		ms = min_t(u64, ms, KRP_ACCOUNT_MS);
	end->close_by = krp_now() + ms * NSEC_PER_MSEC;

	if (krp_send_result(end))
		return false;
	sent = control->channel.sent;
	if (krp_await(end, krp_heard(end, KRP_MSG_RESULT)))
		return true;
	/* A peer that has failed waits no longer than this for ours. */
	if (end->inbox.failure.err)
		end->close_by = min_t(u64, end->close_by,
				      krp_now() + KRP_ACCOUNT_MS * NSEC_PER_MSEC);
	krp_channel_settle(control, sent);
	return true;
}

/* Being stopped is how an endless run ends, but one that finished no message has shown nothing. */
static void judge_stop(struct krp_end *end)
{
	struct krp_result *result = end->result;
	/* A server may count late or not at all, so the client's count decides. */
	bool counts = !end->lane && (krp_is_client(end) || result->rping);

	if (!end->running || !krp_spec_is_endless(&result->spec))
		return;
	if (result->failure.err == -ECANCELED)
		krp_forget_failure(end);
	if (result->failure.err || end->inbox.failure.err || !counts ||
	    result->local.counter[KRP_CNT_MESSAGES])
		return;
	/* The least certain, so that a fault which the peer has yet to report takes its place. */
	krp_fail_as(end, KRP_CERTAIN_LOST, -ECANCELED, "let it run for longer", "stopped %s",
		    result->spec.warmup ? "before a message after the warm-up had finished" :
					  "before its first message had finished");
}

static void conclude(struct krp_end *end)
{
	bool passed, told;

	krp_team_gather(end);
	judge_stop(end);
	passed = !end->result->failure.err;
	told = exchange_results(end);
	/* With both results in, it does not matter who hangs up first. */
	if (passed && krp_heard(end, KRP_MSG_RESULT) &&
	    (told || end->result->failure.certainty < KRP_CERTAIN_CAUSE))
		krp_forget_failure(end);
	/* A stop cannot wait long for a busy peer's. */
	if (passed && !end->collapsed && krp_moved_since_stop(end) &&
	    end->result->failure.err == -ETIMEDOUT)
		krp_forget_failure(end);
	krp_explain_verdict(end);
	krp_team_report(end);
}

int krp_session(struct krp_end *end)
{
	struct krp_result *result = end->result;
	int ret;

	end->first.end = end;
	end->second.end = end;
	end->now = krp_now();
	end->worked_at = end->now;
	end->heard_at = end->now;
	krp_set_state(result, KRP_STATE_CONNECTING);

	ret = krp_spec_is_placed(&result->spec) ? krp_engine_place(end) : 0;
	ret = ret ?: krp_is_client(end) ? meet_server(end) : meet_client(end);
	ret = ret ?: krp_team_connected(end);
	if (!krp_is_client(end))
		krp_engine_connected(end);
	if (!ret)
		run(end);
	conclude(end);

	krp_set_state(result, KRP_STATE_CLOSING);
	krp_engine_decided(end);
	krp_enter(end, "disconnecting");
	krp_probe_close(end);
	krp_link_close(&end->second);
	krp_link_close(&end->first);
	krp_free(end->inbox.keys.piece);
	krp_team_disband(end);
	return result->failure.err;
}
