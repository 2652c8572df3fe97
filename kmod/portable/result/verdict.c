// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "verdict.h"

#define NEXT_RPING	"read the peer's output; rping's -S and krping's size= must be at least this end's size"

/*
 * The worker's failure with the highest weight is reported. A stop weighs least, since it may
 * become a pass and must not hide a fault.
 */
enum weight { WEIGHT_NONE, WEIGHT_STOP, WEIGHT_SECONDARY, WEIGHT_FAULT };

static void pass(struct krp_failure *verdict)
{
	memset(verdict, 0, sizeof(*verdict));
}

/* Empties @verdict for a new failure of ours, keeping its step or, if it had none, using @step. */
static struct krp_failure *restate(const struct krp_evidence *ev, struct krp_failure *verdict,
				   const char *step)
{
	char kept[sizeof(verdict->step)];

	snprintf(kept, sizeof(kept), "%s", verdict->err ? verdict->step : step);
	pass(verdict);
	verdict->end = ev->role;
	snprintf(verdict->step, sizeof(verdict->step), "%s", kept);
	return verdict;
}

/* Whether @failure is only an effect: of another worker's failure, or of one at the peer. */
static bool is_secondary(const struct krp_evidence *ev, const struct krp_failure *failure)
{
	return failure->certainty == KRP_CERTAIN_LOST &&
	       (failure->reason == KRP_REASON_WORKER_FAILED || failure->end != ev->role);
}

/* Whether a peer that went away would explain @failure. */
static bool is_conn_lost(const struct krp_evidence *ev, const struct krp_failure *failure)
{
	if (failure->end != ev->role)
		return false;
	if (failure->reason == KRP_REASON_REQUEST_FLUSHED || failure->reason == KRP_REASON_QP_ERROR)
		return true;
	return ev->closed &&
	       (failure->reason == KRP_REASON_CONN_LOST || krp_wc_is_remote_error(failure->status));
}

static unsigned int weigh(const struct krp_evidence *ev, const struct krp_failure *failure)
{
	if (!failure->err)
		return WEIGHT_NONE;
	if (failure->err == -ECANCELED)
		return WEIGHT_STOP;
	return is_secondary(ev, failure) ? WEIGHT_SECONDARY : WEIGHT_FAULT + failure->certainty;
}

static void judge_workers(const struct krp_evidence *ev, struct krp_failure *verdict)
{
	u32 i;

	for (i = 0; i < ev->num_workers; i++) {
		struct krp_text step;

		if (weigh(ev, &ev->workers[i]) <= weigh(ev, verdict))
			continue;
		*verdict = ev->workers[i];
		step = krp_text_on(verdict->step, sizeof(verdict->step));
		krp_text_add(&step, "%s (QP %u)", ev->workers[i].step, i + 2);
	}
}

/* The peer's own failure says why too little was done. One that it relays from us does not. */
static bool peer_failed(const struct krp_evidence *ev)
{
	return ev->peer.err && ev->peer.end != ev->role;
}

/* A stop is how an endless run ends, but one that finished no message has shown nothing. */
static void judge_endless(const struct krp_evidence *ev, struct krp_failure *verdict)
{
	/* A stop leaves some of the new connections half made. */
	bool from_stop = ev->stopped_reconnecting && verdict->certainty == KRP_CERTAIN_LOST;

	if (verdict->err && verdict->err != -ECANCELED && !from_stop)
		return;
	if (!ev->nothing_done || peer_failed(ev)) {
		pass(verdict);
		return;
	}
	krp_failure_set_as(restate(ev, verdict, "finishing"), KRP_REASON_NOTHING_DONE,
			   "let it run for longer", "stopped before %s had finished",
			   ev->warms_up ? "a message after the warm-up" : "its first message");
}

/* What this host saw up to the end of the test. */
static void judge_test(const struct krp_evidence *ev, struct krp_failure *verdict)
{
	if (ev->own[KRP_STAGE_TEST].err)
		*verdict = ev->own[KRP_STAGE_TEST];
	/* Every verb fails on a connection request that was withdrawn. */
	if (ev->client_withdrew && verdict->err == -EIO)
		krp_failure_set_as(restate(ev, verdict, ""), KRP_REASON_CONN_LOST,
				   "read the client's result",
				   "the client left before it was accepted");
	if (ev->rping_may_hang_up && ev->rping_hung_up && is_conn_lost(ev, verdict))
		pass(verdict);
	judge_workers(ev, verdict);
	if (ev->endless)
		judge_endless(ev, verdict);
	if (ev->never_reconnected && !verdict->err && !peer_failed(ev))
		krp_failure_set_as(restate(ev, verdict, "finishing"), KRP_REASON_NOTHING_DONE,
				   "let it run for longer, or lower reconnect=",
				   "the run ended before its first reconnect");
}

/* Whether a run that passed its test still passes after @failure in the exchange of results. */
static bool is_harmless(const struct krp_evidence *ev, const struct krp_failure *failure)
{
	/* With both results in, it does not matter who disconnects first. */
	if (ev->result_received && (ev->result_sent || failure->certainty < KRP_CERTAIN_CAUSE))
		return true;
	/* A stopped run cannot wait long for the result of a peer that is alive but busy. */
	return ev->moved_since_stop && failure->err == -ETIMEDOUT;
}

/* Whether @failure means only that the peer disconnected, with no request at fault. */
static bool peer_left(const struct krp_evidence *ev, const struct krp_failure *failure)
{
	if (!is_conn_lost(ev, failure))
		return false;
	if (ev->rping)
		return ev->rping_hung_up;
	/* A peer whose run passed disconnects if our result is late. */
	return !ev->result_received || (!ev->peer.err && failure->certainty == KRP_CERTAIN_LOST);
}

static void judge_exchange(const struct krp_evidence *ev, struct krp_failure *verdict)
{
	const struct krp_failure *late = &ev->own[KRP_STAGE_EXCHANGE];

	if (late->certainty > verdict->certainty && (verdict->err || !is_harmless(ev, late)))
		*verdict = *late;
	if (peer_left(ev, verdict) && (ev->rping || verdict->reason != KRP_REASON_CONN_LOST))
		krp_failure_set_as(restate(ev, verdict, ""), KRP_REASON_CONN_LOST,
				   ev->rping ? NEXT_RPING : KRP_NEXT_PEER_UP,
				   "the peer closed the connection, or it was lost");
	/* The module is being unloaded, which explains a peer that left without a result. */
	if (ev->stop == -ESHUTDOWN && verdict->err && !ev->result_received &&
	    verdict->certainty < KRP_CERTAIN_CAUSE)
		krp_failure_set_stop(restate(ev, verdict, "exchanging results"), ev->stop);
}

static bool peer_knows_better(const struct krp_evidence *ev, const struct krp_failure *ours)
{
	const struct krp_failure *theirs = &ev->peer;

	if (!theirs->err)
		return false;
	if (is_secondary(ev, ours))
		return true;
	/* Both accounts are of one host. Its worker 0 has seen all its failures, and knows best. */
	if (ours->err && ours->end == theirs->end)
		return ours->end != ev->role;
	if (theirs->certainty > ours->certainty)
		return true;
	/* A stop must not hide a fault that the peer saw at the same time. */
	if (ours->reason == KRP_REASON_STOPPED)
		return theirs->certainty == KRP_CERTAIN_CAUSE && theirs->reason != ours->reason;
	/* A peer that gave up waiting has closed the connection, and refused nothing. */
	if (theirs->err == -ETIMEDOUT && is_conn_lost(ev, ours))
		return true;
	/* In a duplex run on iWARP, each may suspect its own request. Both report the client's. */
	return ev->role == KRP_ROLE_SERVER && ours->reason == KRP_REASON_REQUEST_FLUSHED &&
	       theirs->reason == ours->reason;
}

static void judge_peer(const struct krp_evidence *ev, struct krp_failure *verdict)
{
	int err = ev->peer.err;

	if (!peer_knows_better(ev, verdict))
		return;
	*verdict = ev->peer;
	/* A stop, an unload or a removed device at the peer is a lost connection here. */
	if (err != ev->stop && (err == -ECANCELED || err == -ESHUTDOWN || err == -ENODEV))
		verdict->err = -ECONNRESET;
}

static void advise_for_rping(struct krp_failure *verdict)
{
	const char *next = krp_wc_info(verdict->status)->rping_next;

	if (verdict->reason == KRP_REASON_QP_ERROR)
		next = NEXT_RPING;
	if (next)
		snprintf(verdict->next, sizeof(verdict->next), "%s", next);
}

void krp_verdict(const struct krp_evidence *ev, struct krp_failure *verdict)
{
	pass(verdict);
	judge_test(ev, verdict);
	if (ev->stage == KRP_STAGE_TEARDOWN) {
		judge_exchange(ev, verdict);
		judge_peer(ev, verdict);
		if (!verdict->err && ev->own[KRP_STAGE_TEARDOWN].err)
			*verdict = ev->own[KRP_STAGE_TEARDOWN];
	}
	if (verdict->err && !verdict->event)
		verdict->event = ev->event ?: ev->peer.event;
	if (ev->rping)
		advise_for_rping(verdict);
}

bool krp_verdict_is_outage(const struct krp_evidence *ev, const struct krp_failure *verdict)
{
	switch (verdict->reason) {
	case KRP_REASON_NO_DEVICE:
	case KRP_REASON_NO_SERVER:
	case KRP_REASON_SERVER_BUSY:
	case KRP_REASON_UNREACHABLE:
	case KRP_REASON_PEER_SILENT:
		return true;
	case KRP_REASON_DEVICE_REMOVED:
	case KRP_REASON_STOPPED:
	case KRP_REASON_OWNER_DIED:
	case KRP_REASON_UNLOADING:
		return verdict->end == KRP_ROLE_SERVER;
	default:
		/* If the server could still send its result, a broken queue pair is a fault. */
		return verdict->err && verdict->certainty < KRP_CERTAIN_CAUSE &&
		       !ev->result_received;
	}
}

/* A server that fails before or after the exchange of results cannot tell its client. */
const struct krp_failure *krp_verdict_loopback(const struct krp_failure *client,
					       const struct krp_failure *server, bool received)
{
	if (!server->err || server->err == -ECANCELED || server->end == KRP_ROLE_CLIENT)
		return client;
	if (server->certainty == KRP_CERTAIN_CAUSE)
		return !received || client->certainty < KRP_CERTAIN_CAUSE ? server : client;
	if (!received && client->err == -ECONNRESET && server->err != -ECONNRESET)
		return server;
	return client;
}

void krp_verdict_listener(struct krp_result *result, int why)
{
	struct krp_failure *verdict = &result->failure;
	bool persists = result->spec.flags & KRP_F_PERSIST;

	/* The clients of a persistent server have verdicts of their own. */
	result->stopped = why == -ECANCELED || (persists && why == -ECONNRESET);
	if (persists &&
	    (result->stopped || (why == -ETIMEDOUT && result->local.counter[KRP_CNT_CLIENTS])))
		return;

	if (why == -ETIMEDOUT)
		krp_failure_set_as(verdict, KRP_REASON_NO_CLIENT,
				   "start the client sooner, check its addr= and port=, or raise wait=",
				   "no client came within wait=");
	else if (why == -ENODEV)
		krp_failure_set_as(verdict, KRP_REASON_DEVICE_REMOVED,
				   "bring the device back, and start the server again",
				   "its device was removed");
	else if (why == -ECANCELED)
		krp_failure_set(verdict, why, "start the server again, and then the client",
				"stopped before a client came");
	else
		krp_failure_set_stop(verdict, why);
	verdict->end = KRP_ROLE_SERVER;
	snprintf(verdict->step, sizeof(verdict->step), "waiting for a client");
}
