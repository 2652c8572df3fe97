// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The wait loop: the only place where an endpoint polls, times out or notices a stop. */
#include "explain.h"
#include "msgq.h"
#include "qp_group.h"

#define KRP_KEEPALIVE_NS	(250 * NSEC_PER_MSEC)
/* How long a run that is busy or spins goes without a look at the peer, a stop and its limits. */
#define KRP_WATCH_NS		NSEC_PER_MSEC
/* The same for a busy run whose credit comes on the control connection. */
#define KRP_CTRL_POLL_NS	50000
/* How long krp_loop.lingers spins. */
#define KRP_LINGER_NS		250000
/* How long a stopped endless run has to finish what it began. */
#define KRP_GRACE_NS		(300 * NSEC_PER_MSEC)
/* If it does not finish: how long it has to show progress before it counts as stalled. */
#define KRP_STALL_NS		(1000 * NSEC_PER_MSEC)
/* How long a stopped server waits for a client that it cannot tell yet. */
#define KRP_TELL_NS		(1000 * NSEC_PER_MSEC)
/* From a stop until we give up on the peer's result; a stop has 2 s in all. */
#define KRP_STOP_NS		(1400 * NSEC_PER_MSEC)
/* A run with count= or duration= had stalled if it did nothing for this long before a stop. */
#define KRP_MOVING_NS		(2ULL * NSEC_PER_SEC)
/* How long a fatal event may come before the completion that names the request, as on siw. */
#define KRP_EVENT_LEAD_NS	(100 * NSEC_PER_MSEC)

/* Between rounds the peer is silent while it frees its regions, which takes firmware commands. */
#define KRP_TAG_TEARDOWN_NS	(2 * NSEC_PER_MSEC)

static_assert(KRP_GRACE_NS > KRP_KEEPALIVE_NS,
	      "a keepalive from before a stop must not count as progress after it");

/* What the caller of a pass does if nothing has completed. */
enum idle { IDLE_NOT, IDLE_SPIN, IDLE_SLEEP };

static bool is_live(const struct krp_conn *conn)
{
	return conn->up && !conn->broken;
}

bool krp_moved_since_stop(const struct krp_ep *ep)
{
	return ep->loop.stop_at && ep->loop.worked_at >= ep->loop.stop_at + KRP_GRACE_NS;
}

/* Ends the test once the peer has failed. Its failure is in the evidence already. */
static int check_peer(struct krp_ep *ep)
{
	const struct krp_failure *theirs = &ep->evidence.peer;
	struct krp_loop *loop = &ep->loop;

	if (!theirs->err)
		return 0;
	if (!loop->peer_failed_at)
		loop->peer_failed_at = loop->now;
	/* If the peer saw only an effect, the cause may yet show here. */
	if (theirs->certainty < KRP_CERTAIN_CAUSE &&
	    loop->now - loop->peer_failed_at < KRP_GRACE_NS)
		return 0;
	return theirs->err;
}

/*
 * A stopped endless run usually finishes its messages within the grace period. If it does not, it
 * passes only if either endpoint still makes progress after that. Our send queue must also be empty
 * or moving, since a duplex run can stall in one direction.
 */
static int stop_endless(struct krp_ep *ep)
{
	const struct krp_ring *sq = &ep->data->sq;
	u64 waited = ep->loop.now - ep->loop.stop_at;
	/* A peer that has sent its result answers nothing more, and does not wait long for ours. */
	bool drained = ep->inbox.stopped && sq->done == sq->posted &&
		       ep->loop.now - ep->loop.worked_at >= KRP_SLEEP_NS;

	if (waited < KRP_GRACE_NS && !drained) {
		ep->loop.done_in_grace = sq->done;
		return 0;
	}
	if ((krp_moved_since_stop(ep) || ep->inbox.stopped) &&
	    (sq->done == sq->posted || sq->done != ep->loop.done_in_grace))
		return krp_failure_set_stop(krp_failure_of(ep), -ECANCELED);
	return waited < KRP_STALL_NS ? 0 : krp_explain_stall(ep);
}

static int notice_stop(struct krp_ep *ep)
{
	int why = krp_why_stop(ep);

	if (why && !ep->loop.stop_at)
		ep->loop.stop_at = ep->loop.now;
	return why;
}

/*
 * A server cannot send its result before the client's first message on the control connection,
 * which between two rounds is yet to be made. A loopback run has only its client's verdict to give.
 */
static bool waits_to_tell(const struct krp_ep *ep)
{
	return !krp_is_client(ep) && !ep->worker && !ep->ctrl.msgq.ready && !ep->ctrl.msgq.bare &&
	       !krp_has(ep, KRP_F_OWN_CLIENT) && ep->loop.now - ep->loop.stop_at < KRP_TELL_NS;
}

/* Out of line, or every pass of the loop would save the registers that this needs. */
static noinline int obey_stop(struct krp_ep *ep, int why)
{
	int ret;

	ep->result->stopped = true;
	if (why == -ECANCELED && (ep->clock.started || ep->rounds.planned)) {
		if (ep->clock.started && krp_spec_is_endless(krp_spec_of(ep)))
			return stop_endless(ep);
		/* Its user may have stopped it because it hung, and then wants to know where. */
		if (ep->loop.now - ep->loop.worked_at > KRP_MOVING_NS)
			return krp_explain_stall(ep);
	}
	ret = krp_failure_set_stop(krp_failure_of(ep), why);
	return waits_to_tell(ep) ? 0 : ret;
}

static int check_stop(struct krp_ep *ep)
{
	int why = notice_stop(ep);

	return why ? obey_stop(ep, why) : 0;
}

static bool has_keepalives(const struct krp_ep *ep)
{
	return ep->ctrl.msgq.ready && !ep->ctrl.msgq.bare;
}

static int send_keepalive(struct krp_ep *ep)
{
	if (!has_keepalives(ep) || ep->loop.now - ep->loop.keepalive_at < KRP_KEEPALIVE_NS)
		return 0;
	ep->loop.keepalive_at = ep->loop.now;
	return krp_msgq_keepalive(&ep->ctrl);
}

static int check_timeout(struct krp_ep *ep)
{
	const struct krp_spec *spec = krp_spec_of(ep);
	u64 limit = krp_spec_timeout_ms(spec) * NSEC_PER_MSEC;
	const struct krp_loop *loop = &ep->loop;

	if (ep->status.leaving || (ep->rounds.planned && !ep->ctrl.up))
		limit += spec->qps * spec->tx_depth * KRP_TAG_TEARDOWN_NS;
	if (has_keepalives(ep)) {
		/* What we know of the peer is as old as its latest keepalive. */
		limit += KRP_KEEPALIVE_NS;
		if (loop->now - loop->heard_at > limit)
			return krp_explain_timeout(ep, true);
	}
	if (loop->now - loop->worked_at > limit)
		return krp_explain_timeout(ep, loop->now - loop->heard_at > limit / 2);
	return 0;
}

static int watch_test(struct krp_ep *ep)
{
	int ret = ep->group ? krp_qp_group_watch(ep) : 0;

	if (!ret)
		ret = check_peer(ep);
	if (!ret)
		ret = check_stop(ep);
	if (ret)
		return ret;
	if (ep->clock.running)
		krp_set_count(ep, KRP_CNT_ELAPSED_NS, ep->loop.now - ep->clock.started_at);
	ret = send_keepalive(ep);
	if (ret)
		return ret;
	return check_timeout(ep);
}

static int watch_exchange(struct krp_ep *ep)
{
	struct krp_loop *loop = &ep->loop;
	int ret;

	if (notice_stop(ep))
		loop->deadline = min_t(u64, loop->deadline, loop->stop_at + KRP_STOP_NS);
	ret = send_keepalive(ep);
	if (ret || loop->now <= loop->deadline)
		return ret;
	return krp_fail_as(ep, KRP_REASON_PEER_SILENT, KRP_NEXT_PEER_UP,
			   "the peer did not send its result");
}

static int poll_after_event(struct krp_conn *conn)
{
	u64 until = krp_now(conn->ep) + KRP_EVENT_LEAD_NS;
	int n;

	while (!(n = krp_queue_poll(conn)) && krp_now(conn->ep) < until)
		conn->ep->engine->sleep(conn->ep, NSEC_PER_MSEC);
	return n;
}

/* Returns how many requests completed, or an errno. */
static int poll_conn(struct krp_conn *conn)
{
	struct krp_cm_state state;
	int n, ret;

	if (!is_live(conn))
		return 0;
	/* Read before polling: what the peer sent before it left must still be seen. */
	state = krp_conn_state(conn);
	ret = krp_queue_flush(conn);
	if (ret)
		return ret;
	n = state.event ? poll_after_event(conn) : krp_queue_poll(conn);
	if (n < 0)
		return n;
	if (!n && (state.stage > KRP_CM_UP || state.event))
		return krp_explain_loss(conn);
	ret = krp_msgq_upkeep(conn);
	return ret ?: n;
}

static void arm_and_sleep(struct krp_ep *ep)
{
	bool poll_again = false;

	if (is_live(&ep->data_conn))
		poll_again = ep->engine->arm(&ep->data_conn);
	if (is_live(&ep->ctrl))
		poll_again |= ep->engine->arm(&ep->ctrl);
	if (!poll_again)
		ep->engine->sleep(ep, krp_qp_group_sleep_ns(ep));
}

static bool watch_is_due(const struct krp_ep *ep, bool busy, enum idle idle)
{
	u64 since = ep->loop.now - ep->loop.watched_at;

	if (!ep->clock.running || (!busy && (idle != IDLE_SPIN || ep->loop.spins_on_ctrl)))
		return true;
	return since > (ep->loop.spins_on_ctrl ? KRP_CTRL_POLL_NS : KRP_WATCH_NS);
}

/* Returns how many requests completed, or an errno. */
static int one_pass(struct krp_ep *ep, enum idle idle)
{
	int data = ep->data ? poll_conn(ep->data) : 0;
	struct krp_loop *loop = &ep->loop;
	int ctrl = 0, ret;

	loop->now = krp_now(ep);
	if (data < 0)
		return data;
	if (data || loop->has_worked || idle == IDLE_NOT) {
		loop->has_worked = false;
		loop->work++;
		loop->worked_at = loop->now;
	}
	loop->events += data;
	if (!watch_is_due(ep, data, idle))
		return data;

	loop->watched_at = loop->now;
	if (ep->data != &ep->ctrl)
		ctrl = poll_conn(&ep->ctrl);
	if (ctrl < 0)
		return ctrl;
	loop->events += ctrl;
	ret = ep->evidence.stage == KRP_STAGE_TEST ? watch_test(ep) : watch_exchange(ep);
	return ret ?: data + ctrl;
}

static bool should_spin(const struct krp_ep *ep)
{
	const struct krp_loop *loop = &ep->loop;

	if (!ep->clock.running)
		return false;
	return loop->spins || (loop->lingers && ep->data->sq.done != ep->data->sq.added &&
			       loop->now - loop->worked_at < KRP_LINGER_NS);
}

int krp_progress(struct krp_ep *ep)
{
	bool spins = should_spin(ep);
	int ret = one_pass(ep, spins ? IDLE_SPIN : IDLE_SLEEP);

	if (ret)
		return min_t(int, ret, 0);
	if (spins && is_live(ep->data) && !ep->loop.spins_on_ctrl)
		return krp_queue_spin(ep->data);
	if (spins)
		ep->engine->relax(ep);
	else
		arm_and_sleep(ep);
	return 0;
}

int krp_spin(struct krp_ep *ep)
{
	int ret = one_pass(ep, IDLE_SPIN);

	if (!ret)
		ep->engine->relax(ep);
	return min_t(int, ret, 0);
}

int krp_spin_on(struct krp_buf *buf, u64 offset, u8 old)
{
	struct krp_conn *conn = buf->conn;
	struct krp_ep *ep = conn->ep;
	const struct krp_engine_ops *engine = ep->engine;
	int turns, ret = one_pass(ep, IDLE_SPIN);
	const u8 *byte = buf->data + offset;

	/* Our request nearly always completes before its answer comes, so wait for that first. */
	if (!ret && is_live(conn) && conn->sq.done != conn->sq.posted)
		return krp_queue_spin(conn);
	for (turns = KRP_SPIN_TURNS; turns && !ret; turns--) {
		engine->sync(buf, offset, 1, true);
		if (READ_ONCE(*byte) != old || engine->relax(ep))
			break;
	}
	return min_t(int, ret, 0);
}

int krp_tick(struct krp_ep *ep)
{
	return min_t(int, one_pass(ep, IDLE_NOT), 0);
}
