// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "channel.h"
#include "engine.h"
#include "explain.h"
#include "team.h"

#define KRP_BEAT_NS		(250 * NSEC_PER_MSEC)
/* How long a busy data link can keep the control link waiting. */
#define KRP_CONTROL_NS		50000
/* How long a ping spins for a request of its own. */
#define KRP_LINGER_NS		250000
/* How long a stopped endless run has to finish what it began. */
#define KRP_GRACE_NS		(300 * NSEC_PER_MSEC)
/* How long it has to show, if it cannot finish, that it is slow and has not stalled. */
#define KRP_STALL_NS		(1000 * NSEC_PER_MSEC)
/* From a stop until we give up on the peer's result; a stop has 2 s in all. */
#define KRP_STOP_NS		(1400 * NSEC_PER_MSEC)
/* A counted run that got nothing done for this long before a stop had stalled. */
#define KRP_MOVING_NS		(2ULL * NSEC_PER_SEC)

static_assert(KRP_GRACE_NS > KRP_BEAT_NS, "a beat from before a stop must not count as progress");

enum idle { IDLE_NOT, IDLE_SPIN, IDLE_SLEEP };

void krp_forget_failure(struct krp_end *end)
{
	memset(&end->result->failure, 0, sizeof(end->result->failure));
	end->collapsed = false;
}

static __printf(5, 0) int vfail(struct krp_end *end, enum krp_certainty certainty, int err,
				const char *next, const char *fmt, va_list args)
{
	struct krp_failure *failure = &end->result->failure;

	if (failure->certainty >= certainty)
		return failure->err;
	krp_forget_failure(end);
	krp_failure_vset(failure, err, next, fmt, args);
	failure->certainty = certainty;
	failure->end = krp_spec_of(end)->role;
	snprintf(failure->step, sizeof(failure->step), "%s", end->step);
	return err;
}

int krp_fail(struct krp_end *end, int err, const char *next, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	err = vfail(end, KRP_CERTAIN_CAUSE, err, next, fmt, args);
	va_end(args);
	return err;
}

int krp_fail_as(struct krp_end *end, enum krp_certainty certainty, int err, const char *next,
		const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	err = vfail(end, certainty, err, next, fmt, args);
	va_end(args);
	return err;
}

void krp_debug(struct krp_end *end, const char *fmt, ...)
{
	char line[160];
	struct krp_text text;
	va_list args;

	if (!krp_has(end, KRP_F_DEBUG) && !krp_engine_debugs())
		return;
	text = krp_text_on(line, sizeof(line));
	krp_text_add(&text, "%s: ", krp_role_name(krp_spec_of(end)->role));
	va_start(args, fmt);
	krp_text_vadd(&text, fmt, args);
	va_end(args);
	krp_engine_log(end, line);
}

void krp_enter(struct krp_end *end, const char *step)
{
	end->step = step;
	krp_debug(end, "%s", step);
}

void krp_set_state(struct krp_result *result, enum krp_state state)
{
	/* Publishes the fields that struct krp_result lists for this state. */
	smp_store_release(&result->state, state);
}

static bool is_live(const struct krp_link *link)
{
	return link->up && !link->broken;
}

bool krp_moved_since_stop(const struct krp_end *end)
{
	return end->stop_at && end->worked_at >= end->stop_at + KRP_GRACE_NS;
}

/* Records nothing: the verdict takes the peer's account. */
static int check_peer(struct krp_end *end)
{
	const struct krp_failure *theirs = &end->inbox.failure;

	if (!theirs->err || end->closing)
		return 0;
	if (!end->peer_failed_at)
		end->peer_failed_at = end->now;
	/* If it saw only an effect, the cause may yet show here. */
	if (theirs->certainty < KRP_CERTAIN_CAUSE && end->now - end->peer_failed_at < KRP_GRACE_NS)
		return 0;
	return theirs->err;
}

/*
 * Most endless runs finish what they began, and never get past the grace. One
 * that does passes only if it is seen to move after that, here or by the peer.
 * Its send queue must move too, since a duplex run can stall in one direction.
 */
static int stop_endless(struct krp_end *end)
{
	const struct krp_ring *sq = &end->data->sq;
	u64 waited = end->now - end->stop_at;

	if (waited < KRP_GRACE_NS) {
		end->done_in_grace = sq->done;
		return 0;
	}
	if ((krp_moved_since_stop(end) || end->inbox.stopped) &&
	    (sq->done == sq->posted || sq->done != end->done_in_grace))
		return krp_explain_stop(end, -ECANCELED);
	return waited < KRP_STALL_NS ? 0 : krp_explain_stall(end);
}

static int check_stop(struct krp_end *end)
{
	int why = krp_engine_stopped(end) ?: end->inbox.stopped ? -ECANCELED : 0;

	if (!why)
		return 0;
	if (!end->stop_at)
		end->stop_at = end->now;
	if (end->closing) {
		end->close_by = min_t(u64, end->close_by, end->stop_at + KRP_STOP_NS);
		return 0;
	}
	end->result->stopped = true;
	if (why != -ECANCELED || !end->running)
		return krp_explain_stop(end, why);
	if (krp_spec_is_endless(krp_spec_of(end)))
		return stop_endless(end);
	/* Its user may have stopped it because it hung, and then wants to know where. */
	if (end->now - end->worked_at > KRP_MOVING_NS)
		return krp_explain_stall(end);
	return krp_explain_stop(end, why);
}

static int check_clock(struct krp_end *end)
{
	u64 limit = krp_spec_timeout_ms(krp_spec_of(end)) * NSEC_PER_MSEC;
	bool beats = end->first.channel.ready && !end->result->rping;
	int ret;

	if (end->timing)
		krp_set_count(end, KRP_CNT_ELAPSED_NS, end->now - end->started_at);
	if (beats && end->now - end->beat_at >= KRP_BEAT_NS) {
		end->beat_at = end->now;
		ret = krp_channel_beat(&end->first);
		if (ret)
			return ret;
	}
	if (end->closing)
		return end->now > end->close_by ? krp_explain_timeout(end, true) : 0;
	/* News of the peer is up to a beat old. */
	if (beats)
		limit += KRP_BEAT_NS;
	if (beats && end->now - end->heard_at > limit)
		return krp_explain_timeout(end, true);
	if (end->now - end->worked_at > limit)
		return krp_explain_timeout(end, end->now - end->heard_at > limit / 2);
	return 0;
}

/* Returns how many requests completed. */
static int serve_link(struct krp_link *link)
{
	struct krp_conn_status status;
	int n;

	if (!is_live(link))
		return 0;
	/* Read first: what the peer sent before it left must still be seen. */
	krp_conn_status(link, &status);
	n = krp_queue_flush(link) ?: krp_queue_poll(link);
	if (!n && (status.phase > KRP_PHASE_UP || status.event))
		n = krp_explain_loss(link);
	if (n >= 0)
		n = krp_channel_report(link) ?: krp_channel_nudge(link) ?: n;
	return n;
}

static void rest(struct krp_end *end, enum idle idle)
{
	bool again = false;

	if (idle == IDLE_SPIN) {
		krp_engine_relax(end);
		return;
	}
	if (is_live(&end->second))
		again = krp_conn_arm(&end->second);
	if (is_live(&end->first))
		again |= krp_conn_arm(&end->first);
	if (!again)
		krp_engine_sleep(end, KRP_NAP_NS);
}

static bool control_is_due(const struct krp_end *end, bool busy, enum idle idle)
{
	const struct krp_spec *spec = krp_spec_of(end);

	if (end->data == &end->first)
		return false;
	if (end->now - end->polled_at > KRP_CONTROL_NS)
		return true;
	/* A spin waits for the data link alone, unless it is for a stream's credit. */
	return !busy &&
	       (idle != IDLE_SPIN || (spec->op == KRP_OP_SEND && spec->test == KRP_TEST_BW));
}

static int advance(struct krp_end *end, enum idle idle)
{
	int data = end->data ? serve_link(end->data) : 0;
	int control = 0, ret;

	end->now = krp_now();
	if (data < 0)
		return data;
	if (data || idle == IDLE_NOT) {
		end->work++;
		end->worked_at = end->now;
	}
	if (control_is_due(end, data, idle)) {
		end->polled_at = end->now;
		control = serve_link(&end->first);
		if (control < 0)
			return control;
	}
	end->events += data + control;

	ret = krp_team_watch(end) ?: check_peer(end) ?: check_stop(end) ?: check_clock(end);
	if (!ret && !data && !control && idle != IDLE_NOT)
		rest(end, idle);
	return ret;
}

/* A ping sleeps for its peer, but its own requests complete sooner than an interrupt comes. */
static bool awaits_own_request(const struct krp_end *end)
{
	return krp_spec_of(end)->test == KRP_TEST_PING &&
	       end->data->sq.done != end->data->sq.added &&
	       end->now - end->worked_at < KRP_LINGER_NS;
}

/* The target of a one-sided stream has no completion to be quick about. */
static bool polls(const struct krp_end *end)
{
	const struct krp_spec *spec = krp_spec_of(end);

	return krp_has(end, KRP_REQ_POLL) &&
	       (krp_is_client(end) || spec->test != KRP_TEST_BW || spec->op == KRP_OP_SEND ||
		krp_has(end, KRP_REQ_DUPLEX));
}

int krp_step(struct krp_end *end)
{
	bool spin = end->timing && (polls(end) || awaits_own_request(end));

	return advance(end, spin ? IDLE_SPIN : IDLE_SLEEP);
}

int krp_spin(struct krp_end *end)
{
	return advance(end, IDLE_SPIN);
}

int krp_tick(struct krp_end *end)
{
	return advance(end, IDLE_NOT);
}

int krp_begin(struct krp_end *end)
{
	int ret = krp_team_ready(end);

	if (ret)
		return ret;
	end->warming = krp_spec_of(end)->warmup << krp_has(end, KRP_REQ_DUPLEX);
	krp_clock_start(end);
	return 0;
}

int krp_resume(struct krp_end *end, u64 done)
{
	int ret;

	if (done != krp_spec_of(end)->warmup)
		return 0;
	ret = krp_team_warm(end);
	krp_clock_start(end);
	return ret;
}

void krp_clock_start(struct krp_end *end)
{
	end->running = true;
	end->timing = true;
	end->started_cpu = krp_cpu_now();
	end->now = krp_now();
	end->started_at = end->now;
}

void krp_clock_stop(struct krp_end *end)
{
	if (!end->timing)
		return;
	end->timing = false;
	krp_set_count(end, KRP_CNT_ELAPSED_NS, krp_now() - end->started_at);
	krp_count(end, KRP_CNT_CPU_NS, krp_cpu_now() - end->started_cpu);
}

bool krp_more(const struct krp_end *end, u64 begun)
{
	const struct krp_spec *spec = krp_spec_of(end);

	if (krp_spec_is_endless(spec))
		return !end->stop_at && !end->inbox.status.last;
	if (begun < spec->warmup)
		return true;
	if (spec->count && begun - spec->warmup >= spec->count)
		return false;
	return !spec->duration_ms || end->now - end->started_at < spec->duration_ms * NSEC_PER_MSEC;
}
