// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "explain.h"
#include "server.h"

#define NEXT_LOW	"use place=low, or mem_mode=fast_reg without local_dma_lkey"
#define NEXT_ALONE	"repeat with txdepth=1, which gives each transfer a completion of its own"
#define NEXT_COUNT	"repeat it with count= and let it end by itself, which tells a stall from a slow transfer"
#define LIKELY_REFUSED	"the connection then broke, so the peer likely refused it or one before it"
#define ABOVE_4G	"the address is above 4 GiB, which this device's DMA key may not reach"
#define LIKELY_RESENT	"likely a packet was lost or late: when rxe sends it again, it repeats a registration queued behind it and fails"
#define NEXT_RESENT \
	"see if completer_retry_err rose in the port's hw_counters; if not, " KRP_NEXT_REPORT

/* Records a failure, with the request @wr and its completion @done. Either may be NULL. */
static __printf(6, 7) int blame(struct krp_ep *ep, const struct krp_wr *wr,
				const struct krp_completion *done, enum krp_reason reason,
				const char *next, const char *fmt, ...)
{
	struct krp_failure *failure = krp_next_failure(ep, krp_reason_certainty(reason));
	va_list args;

	if (failure->err)
		return failure->err;
	va_start(args, fmt);
	krp_failure_vset(failure, reason, 0, next, fmt, args);
	va_end(args);
	if (wr)
		failure->request = wr->req;
	/* A receive was posted long before the phase in which it fails. */
	if (wr && wr->phase && wr->req.opcode != KRP_WR_RECV)
		snprintf(failure->step, sizeof(failure->step), "%s", wr->phase);
	if (done) {
		failure->status = done->status;
		failure->vendor_err = done->vendor_err;
	}
	return failure->err;
}

static bool is_above_4g(const struct krp_conn *conn, const struct krp_wr *wr)
{
	return !conn->caps.pointers && (wr->req.access & KRP_RIGHT_DMA_KEY) &&
	       wr->req.addr + wr->req.len > BIT_ULL(32);
}

static int device_gone(struct krp_ep *ep)
{
	return krp_fail_as(ep, KRP_REASON_DEVICE_REMOVED,
			   "bring the device back, and start the run again",
			   "device %s was removed", ep->result->local.host.device);
}

static bool is_transfer(const struct krp_wr *wr)
{
	return wr->buf && !(wr->flags & KRP_WR_MESSAGE) && wr->req.opcode != KRP_WR_RECV;
}

/*
 * The oldest transfer in flight. Failing that, on iWARP, the latest WRITE: it completes before the
 * peer has checked it.
 */
static const struct krp_wr *find_suspect(const struct krp_conn *conn)
{
	const struct krp_ring *sq = &conn->sq;
	u64 i;

	/* A peer that has passed has all its data. */
	if (krp_heard(conn->ep, KRP_MSG_RESULT) && !conn->ep->evidence.peer.err)
		return NULL;
	for (i = sq->done; i < sq->posted; i++)
		if (is_transfer(&sq->wr[i & sq->mask]))
			return &sq->wr[i & sq->mask];
	for (i = 1; conn->caps.iwarp && i <= min_t(u64, sq->done, 8); i++) {
		const struct krp_wr *wr = &sq->wr[(sq->done - i) & sq->mask];

		if (is_transfer(wr) &&
		    (wr->req.opcode == KRP_WR_WRITE || wr->req.opcode == KRP_WR_WRITE_IMM))
			return wr;
	}
	return NULL;
}

/*
 * Whether a pending registration was queued behind a request that rxe may have sent again: see
 * docs/reference/drivers.md. A late ACK can have completed that request since.
 */
static bool rxe_may_repeat_key(const struct krp_conn *conn)
{
	const struct krp_ring *sq = &conn->sq;
	u64 i;

	if (!(conn->caps.quirks & KRP_QUIRK_REPEATS_KEYS))
		return false;
	for (i = sq->done; i < sq->posted; i++)
		if (sq->wr[i & sq->mask].flags & KRP_WR_TRAILS)
			return true;
	return false;
}

/* The data QP has failed. @wr, if not NULL, completed with @done, which may be only a flush. */
static int data_qp_failed(struct krp_conn *conn, const struct krp_wr *wr,
			  const struct krp_completion *done)
{
	const struct krp_wc_info *info = krp_wc_info(done ? done->status : KRP_WC_FLUSHED);
	const struct krp_wr *suspect = find_suspect(conn);
	const char *cause = info->cause, *next = info->next;

	/*
	 * A flushed message or receive is never the cause, nor on iWARP is a flushed key operation
	 * behind a transfer. Blame the suspect in their place.
	 */
	if (!wr || (wr->buf && !is_transfer(wr)) ||
	    (!wr->buf && conn->caps.iwarp && suspect && done->status == KRP_WC_FLUSHED)) {
		wr = suspect;
		done = NULL;
		cause = wr ? LIKELY_REFUSED : "the data connection broke";
		next = krp_wc_info(KRP_WC_FLUSHED)->next;
	}
	if (rxe_may_repeat_key(conn)) {
		cause = LIKELY_RESENT;
		next = NEXT_RESENT;
	}
	return blame(conn->ep, wr, done, wr ? KRP_REASON_REQUEST_FLUSHED : KRP_REASON_QP_ERROR,
		     next, "%s", cause);
}

/* The connection has ended. @wr, if not NULL, is the request whose completion showed that. */
static int conn_lost(struct krp_conn *conn, const struct krp_wr *wr,
		     const struct krp_completion *done)
{
	struct krp_cm_state state = krp_conn_state(conn);
	struct krp_ep *ep = conn->ep;
	/* Only on iWARP does a refused request look like a disconnection. */
	bool orderly = !wr && !conn->caps.iwarp && state.stage == KRP_CM_DOWN && !state.event;

	conn->broken = true;
	if (state.stage == KRP_CM_REMOVED)
		return device_gone(ep);
	if (conn->leaving)
		return -ENOTCONN;
	if (conn == ep->data && !orderly) {
		if (!ep->evidence.event)
			ep->evidence.event = state.event;
		return data_qp_failed(conn, wr, done);
	}
	ep->evidence.closed = true;
	return krp_fail_as(ep, KRP_REASON_CONN_LOST, KRP_NEXT_PEER_UP,
			   "the peer closed the connection, or it was lost");
}

int krp_explain_loss(struct krp_conn *conn)
{
	return conn_lost(conn, NULL, NULL);
}

static bool is_key_operation(const struct krp_wr *wr)
{
	return wr->req.opcode == KRP_WR_REG || wr->req.opcode == KRP_WR_INV ||
	       wr->req.opcode == KRP_WR_BIND;
}

/* Drivers differ in the status for a bad local key. Returns the usual one for what happened. */
static unsigned int usual_status(const struct krp_wr *wr, unsigned int status)
{
	bool is_recv = wr->req.opcode == KRP_WR_RECV;

	if (status == (is_recv ? KRP_WC_REMOTE_ACCESS : KRP_WC_LOCAL_ACCESS))
		return KRP_WC_LOCAL_PROTECTION;
	return status == KRP_WC_GENERAL && is_key_operation(wr) ? KRP_WC_BIND : status;
}

/*
 * Some drivers report an error on the oldest request without a completion, so any request from *@wr
 * to the next signalled one may have failed. Returns how many of those could have had @status. If
 * *@wr is a key operation, moves it to the first transfer among them.
 */
static u32 find_candidates(const struct krp_conn *conn, const struct krp_wr **wr,
			   unsigned int status)
{
	const struct krp_ring *sq = &conn->sq;
	u64 i = sq->done + (((u32)(*wr - sq->wr) - (u32)sq->done) & sq->mask);
	bool from_peer = krp_wc_is_remote_error(status) || status == KRP_WC_RETRY_EXCEEDED;
	u32 count = 0;

	for (; i < sq->posted; i++) {
		const struct krp_wr *each = &sq->wr[i & sq->mask];

		if (is_key_operation(*wr) && !is_key_operation(each) && status != KRP_WC_BIND)
			*wr = each;
		count += !from_peer || !is_key_operation(each);
		if (each->flags & KRP_WR_SIGNALED)
			break;
	}
	return count;
}

static int request_failed(struct krp_conn *conn, const struct krp_wr *wr,
			  const struct krp_completion *done)
{
	bool lost = done->status == KRP_WC_RETRY_EXCEEDED;
	enum krp_reason reason = lost ? KRP_REASON_RETRIES_EXCEEDED : KRP_REASON_COMPLETION_ERROR;
	struct krp_ep *ep = conn->ep;
	const char *cause, *next;
	unsigned int status;
	u32 candidates = 1;

	if (!done->is_recv && (conn->caps.quirks & KRP_QUIRK_BLAMES_OLDEST))
		candidates = find_candidates(conn, &wr, done->status);
	status = usual_status(wr, done->status);
	cause = krp_wc_info(status)->cause;
	next = krp_wc_info(status)->next;
	if (status == KRP_WC_LOCAL_PROTECTION && is_above_4g(conn, wr)) {
		cause = ABOVE_4G;
		next = NEXT_LOW;
	}
	if (candidates <= 1 || lost)
		return blame(ep, wr, done, reason, next, "%s", cause);
	return blame(ep, wr, done, reason,
		     krp_test_is(krp_spec_of(ep), KRP_TEST_STREAMS) ? NEXT_ALONE : next,
		     "%s; this driver does not say which request failed, so it may be any of %u requests that were posted together",
		     cause, candidates);
}

int krp_explain_completion(struct krp_conn *conn, const struct krp_wr *wr,
			   const struct krp_completion *done)
{
	struct krp_ep *ep = conn->ep;

	conn->broken = true;
	/* siw gives LOC_QP_OP_ERR to the request that it was sending when its socket closed. */
	if (done->status == KRP_WC_FLUSHED ||
	    (done->status == KRP_WC_LOCAL_OPERATION && conn->caps.iwarp))
		return conn_lost(conn, wr, done);
	if (conn->leaving &&
	    (krp_wc_is_remote_error(done->status) || done->status == KRP_WC_RETRY_EXCEEDED))
		return conn_lost(conn, wr, done);
	/* The peer's control receives have worked before, so their process must have died. */
	if (done->status == KRP_WC_REMOTE_OPERATION && ep->data && conn != ep->data)
		return conn_lost(conn, wr, done);
	return request_failed(conn, wr, done);
}

/*
 * Whether the driver refused @wr for a feature that no attribute tells of: immediate data on iWARP,
 * and in the kernel, mlx5's atomics and, with some firmware, its atomic right.
 */
static bool is_lacking(const struct krp_conn *conn, const struct krp_wr *wr, int err)
{
	if (wr->req.opcode == KRP_WR_REG)
		return err == -EINVAL && (wr->req.access & KRP_RIGHT_ATOMIC);
	/* If an earlier one was posted, the device has the feature. */
	if ((!krp_wr_has_imm(wr) && !krp_wr_is_atomic(wr)) || wr->number)
		return false;
	return err == -EOPNOTSUPP || (err == -EINVAL && conn->caps.iwarp);
}

static int refuse_lacking(struct krp_ep *ep, const struct krp_wr *wr, int err)
{
	const char *next = "use op=read, or another device";

	if (krp_wr_has_imm(wr))
		next = "remove imm, or use another device";
	else if (ep->engine->kind == KRP_ENGINE_KERNEL)
		next = "use krpingctl --engine user at this end, where it may have atomics";
	return krp_fail(ep, -EOPNOTSUPP, next, "%s cannot post %s%s: its driver refuses it with %s",
			ep->result->local.host.device, krp_opcode_name(wr->req.opcode),
			wr->req.opcode == KRP_WR_REG ? " with the atomic right" : "",
			krp_errno_name(err));
}

int krp_explain_post(struct krp_conn *conn, const struct krp_wr *wr, int err)
{
	struct krp_cm_state state = krp_conn_state(conn);
	bool high = is_above_4g(conn, wr);

	conn->broken = true;
	/* Some drivers refuse all work on a failed queue pair; its completions say why. */
	if (conn->up && (krp_queue_poll(conn) < 0 || state.stage > KRP_CM_UP || state.event ||
			 err == -ENOTCONN || err == -ECONNRESET))
		return conn_lost(conn, NULL, NULL);
	if (is_lacking(conn, wr, err))
		return refuse_lacking(conn->ep, wr, err);
	return blame(conn->ep, wr, NULL, KRP_REASON_POST_REFUSED, high ? NEXT_LOW : KRP_NEXT_REPORT,
		     "the driver refused to post it, with %s (%d)%s", krp_errno_name(err), err,
		     high ? "; " ABOVE_4G : "");
}

int krp_explain_connect(struct krp_conn *conn, const struct krp_cm_state *state)
{
	struct krp_ep *ep = conn->ep;
	const struct krp_spec *spec = krp_spec_of(ep);
	char addr[KRP_ADDR_TEXT_MAX];
	struct krp_text text = krp_text_on(addr, sizeof(addr));
	const char *next = NULL;

	krp_addr_format(&text, &spec->addr);
	if (krp_addr_is_loopback(&spec->addr))
		next = "use the RDMA interface's own address: few devices serve a loopback address";

	switch (state->stage) {
	case KRP_CM_NO_DEVICE:
		return krp_fail(ep, -ENODEV,
				next ?: "check addr=, src_addr= and the route; 'rdma link' must list the interface",
				"no RDMA device reaches %s (%s)", addr,
				krp_errno_name(state->detail));
	case KRP_CM_PORT_TAKEN:
		return krp_no_free_tcp_port(krp_next_failure(ep, KRP_CERTAIN_CAUSE));
	case KRP_CM_REFUSED:
		/* The server had agreed to the run, so its result will give the cause. */
		if (!krp_conn_opens_run(conn))
			return krp_fail_as(ep, KRP_REASON_CONN_LOST, KRP_NEXT_PEER_UP,
					   "the server rejected a further connection of the run");
		return krp_server_refusal(&spec->addr, spec->port, &state->hello,
					  krp_next_failure(ep, KRP_CERTAIN_CAUSE));
	case KRP_CM_REMOVED:
		return device_gone(ep);
	case KRP_CM_DOWN:
		/* The core moves the queue pair to RTS by itself, and passes on only the errno. */
		if (state->detail == -EINVAL || state->detail == -ENOMEM)
			return krp_fail_as(ep, KRP_REASON_CONN_LOST,
					   "read both ends' kernel logs for the driver's own lines",
					   "the connection to %s ended as it was made, with %s: this device refused to move the queue pair to RTS, or the server left",
					   addr, krp_errno_name(state->detail));
		return krp_fail_as(ep, KRP_REASON_CONN_LOST, next ?: KRP_NEXT_PEER_UP,
				   "the connection to %s ended as it was made (status %d)", addr,
				   state->detail);
	default:
		return krp_fail_as(ep, KRP_REASON_UNREACHABLE,
				   next ?: "check that ping reaches it, that it has an RDMA device of the same kind, and the firewall",
				   "%s does not answer%s (status %d)", addr,
				   state->stage == KRP_CM_NO_ROUTE ? " address resolution" : "",
				   state->detail);
	}
}

static const struct krp_wr *oldest_pending(const struct krp_conn *conn)
{
	if (!conn || conn->sq.done == conn->sq.posted)
		return NULL;
	return &conn->sq.wr[conn->sq.done & conn->sq.mask];
}

/* Returns the oldest request without a completion, if the peer has confirmed a later message. */
static const struct krp_wr *confirmed_pending(const struct krp_conn *conn)
{
	const struct krp_msgq *msgq = &conn->msgq;
	u32 latest = (msgq->peer_seen - 1) % KRP_WIRE_WINDOW;

	/* The slot of that message may have been used again, which waits for its completion. */
	if (!msgq->peer_seen || msgq->sent - msgq->peer_seen >= KRP_WIRE_WINDOW ||
	    conn->sq.done >= msgq->seq[latest])
		return NULL;
	return oldest_pending(conn);
}

/* Lost completions stop the keepalives too, and then look like a peer that has gone. */
static int explain_silence(struct krp_ep *ep, const char *limit)
{
	const struct krp_wr *wr = confirmed_pending(&ep->ctrl);

	if (wr)
		return blame(ep, wr, NULL, KRP_REASON_NO_COMPLETION, KRP_NEXT_REPORT,
			     "no completion in %s s though the peer has received it, so the driver lost the completion",
			     limit);
	if (krp_has(ep, KRP_F_OWN_CLIENT | KRP_F_OWN_SERVER))
		return blame(ep, oldest_pending(&ep->ctrl), NULL, KRP_REASON_NO_COMPLETION,
			     "raise timeout= if this host is slow; else " KRP_NEXT_REPORT,
			     "no message has arrived in %s s though both ends are on this host, so the driver lost it or its completion",
			     limit);
	return krp_fail_as(ep, KRP_REASON_PEER_SILENT,
			   KRP_NEXT_PEER_UP "; if it is only slow, raise timeout=",
			   "the peer has been silent for %s s", limit);
}

int krp_explain_timeout(struct krp_ep *ep, bool silent)
{
	const struct krp_wr *wr = oldest_pending(ep->data);
	u64 since = silent ? min_t(u64, ep->loop.heard_at, ep->loop.worked_at) : ep->loop.worked_at;
	char limit[24];
	struct krp_text text = krp_text_on(limit, sizeof(limit));

	krp_text_seconds(&text, min_t(u64, krp_spec_timeout_ms(krp_spec_of(ep)),
				      div64_u64(ep->loop.now - since, NSEC_PER_MSEC)));
	if (silent)
		return explain_silence(ep, limit);
	if (!wr)
		return krp_fail_as(ep, KRP_REASON_NO_PROGRESS,
				   "raise timeout= if the hosts are slow; else " KRP_NEXT_REPORT,
				   "the peer is alive, but nothing has moved for %s s, so data or a completion was lost",
				   limit);
	if (confirmed_pending(&ep->ctrl))
		return blame(ep, wr, NULL, KRP_REASON_NO_COMPLETION, KRP_NEXT_REPORT,
			     "no completion in %s s, nor for a message though the peer has received it, so the driver loses completions",
			     limit);
	if (rxe_may_repeat_key(ep->data))
		return blame(ep, wr, NULL, KRP_REASON_NO_COMPLETION, NEXT_RESENT,
			     "no completion in %s s though the peer is alive: " LIKELY_RESENT,
			     limit);
	return blame(ep, wr, NULL, KRP_REASON_NO_COMPLETION,
		     "compare the MTU along the path; if it agrees, " KRP_NEXT_REPORT,
		     "no completion in %s s though the peer is alive, so the driver lost it or large packets are dropped",
		     limit);
}

/* A stopped run cannot wait long enough to tell a lost completion from a slow transfer. */
int krp_explain_stall(struct krp_ep *ep)
{
	const struct krp_wr *wr = oldest_pending(ep->data);
	enum krp_reason reason = wr ? KRP_REASON_NO_COMPLETION : KRP_REASON_NO_PROGRESS;

	if (krp_moved_since_stop(ep))
		return blame(ep, wr, NULL, reason, NEXT_COUNT,
			     "stopped, and it did not complete while other work did, so its completion may have been lost");
	return blame(ep, wr, NULL, reason, NEXT_COUNT,
		     "stopped when nothing had moved for %llu ms, so the peer, data or a completion may have been lost",
		     div64_u64(ep->loop.now - ep->loop.worked_at, NSEC_PER_MSEC));
}

/* A RoCE client sets the connection's MTU without asking, so only a larger one there does harm. */
void krp_explain_mtus(struct krp_result *result)
{
	bool is_client = result->spec.role == KRP_ROLE_CLIENT;
	u32 client = is_client ? result->local.host.mtu : result->peer.host.mtu;
	u32 server = is_client ? result->peer.host.mtu : result->local.host.mtu;
	struct krp_failure *failure = &result->failure;

	if (!result->local.host.roce_version || !server || client <= server ||
	    result->spec.size <= server)
		return;
	if (failure->reason != KRP_REASON_NO_COMPLETION &&
	    failure->reason != KRP_REASON_NO_PROGRESS &&
	    failure->reason != KRP_REASON_RETRIES_EXCEEDED)
		return;
	snprintf(failure->cause, sizeof(failure->cause),
		 "the RDMA MTU is %u at the client and %u at the server, so large packets are lost",
		 client, server);
	snprintf(failure->next, sizeof(failure->next),
		 "give both ends' interfaces one MTU, with 'ip link set dev INTERFACE mtu BYTES'");
}

int krp_explain_protocol(struct krp_ep *ep, const char *fmt, ...)
{
	char what[128];
	va_list args;

	va_start(args, fmt);
	vsnprintf(what, sizeof(what), fmt, args);
	va_end(args);
	return krp_fail(ep, -EPROTO,
			"check that the peer is krping-ng, krping or rping; if it is, the device damaged a message",
			"the peer broke the protocol: %s", what);
}
