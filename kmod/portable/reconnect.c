// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconnect.h"

/* Between attempts to reach a lost server. */
#define KRP_OUTAGE_PAUSE_NS	(100 * NSEC_PER_MSEC)

/* An outage is over only when an I/O has finished, since a server may accept and then fail. */
static bool is_in_outage(const struct krp_ep *ep)
{
	return ep->rounds.outage_since &&
	       ep->result->local.counter[KRP_CNT_MESSAGES] == ep->rounds.messages;
}

bool krp_rounds_may_stop(const struct krp_ep *ep)
{
	return (ep->clock.started || ep->rounds.planned) && (ep->worker || !is_in_outage(ep));
}

/* The client has asked for another round, and neither end has been stopped since. */
static bool reconnect_is_due(const struct krp_ep *ep)
{
	return ep->status.leaving && !ep->result->stopped && !ep->inbox.stopped;
}

static bool waits_out_outages(const struct krp_ep *ep)
{
	return krp_is_client(ep) && krp_spec_of(ep)->max_outage_ms && !ep->evidence.stop;
}

bool krp_rounds_may_follow(const struct krp_ep *ep)
{
	return reconnect_is_due(ep) || (ep->inbox.stopped && waits_out_outages(ep));
}

static bool has_lost_server(const struct krp_ep *ep)
{
	if (!waits_out_outages(ep) || (!ep->clock.started && !ep->rounds.count))
		return false;
	/* A server that is stopped in an endless run reports a pass. */
	if (ep->result->failure.certainty <= KRP_CERTAIN_LOST && ep->inbox.stopped)
		return true;
	return krp_verdict_is_outage(&ep->evidence, &ep->result->failure);
}

bool krp_rounds_go_on(struct krp_ep *ep)
{
	struct krp_rounds *rounds = &ep->rounds;

	if (ep->worker)
		return false;
	if (!is_in_outage(ep))
		rounds->outage_since = 0;
	rounds->planned = reconnect_is_due(ep) && !ep->result->failure.err;
	if (rounds->planned)
		return true;
	if (!has_lost_server(ep))
		return false;
	if (!rounds->outage_since) {
		rounds->outage_since = ep->loop.heard_at;
		krp_count(ep, KRP_CNT_OUTAGES, 1);
	}
	return true;
}

/* @latest, if not NULL, is why the latest attempt failed. */
static int check_outage(struct krp_ep *ep, const char *latest)
{
	u64 limit_ms = krp_spec_of(ep)->max_outage_ms, ns;
	char limit[24];
	struct krp_text text = krp_text_on(limit, sizeof(limit));

	if (!ep->rounds.outage_since)
		return 0;
	ns = krp_now(ep) - ep->rounds.outage_since;
	if (ns > ep->result->local.counter[KRP_CNT_OUTAGE_MAX_NS])
		krp_set_count(ep, KRP_CNT_OUTAGE_MAX_NS, ns);
	if (ns <= limit_ms * NSEC_PER_MSEC)
		return 0;
	krp_text_seconds(&text, limit_ms);
	return krp_fail_as(ep, KRP_REASON_OUTAGE,
			   "read the server's log; it must be persistent, or be started again in time",
			   "the server was lost for longer than max_outage=%s%s%s", limit,
			   latest ? ": " : "", latest ?: "");
}

void krp_rounds_next(struct krp_ep *ep)
{
	struct krp_result *result = ep->result;
	struct krp_rounds *rounds = &ep->rounds;
	u64 stop_at = ep->loop.stop_at;

	rounds->count++;
	rounds->messages = result->local.counter[KRP_CNT_MESSAGES];
	if (!rounds->started_at)
		rounds->started_at = ep->clock.started_at;
	ep->test = NULL;
	ep->data = NULL;
	ep->srq = NULL;
	memset(&ep->inbox, 0, sizeof(ep->inbox));
	memset(&ep->status, 0, sizeof(ep->status));
	memset(&ep->loop, 0, sizeof(ep->loop));
	memset(&ep->clock, 0, sizeof(ep->clock));
	memset(&ep->evidence, 0, sizeof(ep->evidence));

	krp_set_phase(ep, "reconnecting");
	if (rounds->planned) {
		/* The round had passed, so a failure is that of its teardown. */
		ep->evidence.own[KRP_STAGE_TEST] = result->failure;
		/* A stop that came too late for that round's result keeps its time limit. */
		ep->loop.stop_at = stop_at;
	} else {
		ep->engine->sleep(ep, KRP_OUTAGE_PAUSE_NS);
		check_outage(ep, result->failure.err ? result->failure.cause : NULL);
	}
	memset(&result->failure, 0, sizeof(result->failure));
	result->stopped = false;
}

int krp_rounds_connected(struct krp_ep *ep)
{
	if (ep->worker)
		return 0;
	krp_count(ep, KRP_CNT_RECONNECTS, ep->rounds.planned);
	return check_outage(ep, NULL);
}
