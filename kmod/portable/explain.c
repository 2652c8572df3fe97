// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "explain.h"
#include "status.h"

#define NEXT_LOW	"use place=low, or mem_mode=fast_reg without local_dma_lkey"
#define NEXT_PEER_UP	"check that the peer and the link are up, and read the peer's log"
#define NEXT_RPING	"read the peer's output; rping's -S and krping's size= must be at least this end's size"
#define NEXT_ALONE	"repeat with txdepth=1, which gives each transfer a completion of its own"
#define NEXT_COUNT	"repeat it with count= and let it end by itself, which tells a stall from a slow transfer"
#define LIKELY_REFUSED	"the connection then broke, so the peer likely refused it or one before it"
#define ABOVE_4G	"the address is above 4 GiB, which this device's DMA key may not reach"
#define LIKELY_RESENT	"likely a packet was lost or late: when rxe sends it again, it repeats a registration queued behind it and fails"
#define NEXT_RESENT \
	"see if completer_retry_err rose in the port's hw_counters; if not, " KRP_NEXT_REPORT

/* iWARP flushes a queue pair before it reports the disconnection. */
#define KRP_DISCONNECT_LAG_NS (500 * NSEC_PER_MSEC)

static bool outranks(const struct krp_end *end, enum krp_certainty certainty)
{
	return certainty > end->result->failure.certainty;
}

static void blame(struct krp_end *end, const struct krp_wr *wr, const struct krp_completion *done)
{
	struct krp_failure *failure = &end->result->failure;

	failure->request = wr->req;
	/* A receive was posted long before the step in which it fails. */
	if (wr->step && wr->req.opcode != KRP_WR_RECV)
		snprintf(failure->step, sizeof(failure->step), "%s", wr->step);
	if (done) {
		failure->status = done->status;
		failure->vendor_err = done->vendor_err;
	}
}

static bool ends_above_4g(u64 addr, u32 len, u8 rights)
{
	return (rights & KRP_RIGHT_DMA_KEY) && addr + len > BIT_ULL(32);
}

static bool is_high(const struct krp_link *link, const struct krp_wr *wr)
{
	return !link->caps.pointers && ends_above_4g(wr->req.addr, wr->req.len, wr->req.rights);
}

static int device_gone(struct krp_end *end)
{
	return krp_fail(end, -ENODEV, "bring the device back, and start the run again",
			"device %s was removed", end->result->local.host.device);
}

static bool is_transfer(const struct krp_wr *wr)
{
	return wr->buf && !(wr->flags & KRP_WR_MESSAGE) && wr->req.opcode != KRP_WR_RECV;
}

static bool peer_has_passed(const struct krp_end *end)
{
	return krp_heard(end, KRP_MSG_RESULT) && !end->inbox.failure.err;
}

/* The oldest transfer in flight, or else a WRITE that iWARP completed before it was accepted. */
static const struct krp_wr *find_suspect(const struct krp_link *link)
{
	const struct krp_ring *sq = &link->sq;
	u64 i;

	/* A peer that has passed has all its data. */
	if (peer_has_passed(link->end))
		return NULL;
	for (i = sq->done; i < sq->posted; i++)
		if (is_transfer(&sq->wr[i & sq->mask]))
			return &sq->wr[i & sq->mask];
	for (i = 1; link->caps.iwarp && i <= min_t(u64, sq->done, 8); i++) {
		const struct krp_wr *wr = &sq->wr[(sq->done - i) & sq->mask];

		if (is_transfer(wr) && wr->req.opcode == KRP_WR_WRITE)
			return wr;
	}
	return NULL;
}

/* See docs/driver-bugs.md. On rxe an invalidation waits for all that is before it. */
static bool rxe_may_repeat_key(const struct krp_link *link)
{
	const struct krp_ring *sq = &link->sq;
	bool unanswered = false;
	u64 i;

	if (!(link->caps.quirks & KRP_QUIRK_REPEATS_KEYS))
		return false;
	for (i = sq->done; i < sq->posted; i++) {
		u8 opcode = sq->wr[i & sq->mask].req.opcode;

		if (opcode != KRP_WR_REG && opcode != KRP_WR_BIND)
			unanswered = opcode != KRP_WR_INV;
		else if (unanswered)
			return true;
	}
	return false;
}

static void data_link_broke(struct krp_link *link, const struct krp_wr *wr,
			    const struct krp_completion *done)
{
	const struct krp_status_info *info = krp_status_info(done ? done->status : KRP_WC_FLUSHED);
	const struct krp_wr *suspect = find_suspect(link);
	const char *cause = info->cause, *next;
	struct krp_end *end = link->end;

	/* Messages and receives only go down with the rest, as does all behind a bad WRITE. */
	if (!wr || (wr->buf && !is_transfer(wr)) ||
	    (!wr->buf && link->caps.iwarp && suspect && done->status == KRP_WC_FLUSHED)) {
		wr = suspect;
		done = NULL;
		info = krp_status_info(KRP_WC_FLUSHED);
		cause = wr ? LIKELY_REFUSED : "the data connection broke";
	}
	if (!outranks(end, wr ? KRP_CERTAIN_SUSPECT : KRP_CERTAIN_LOST))
		return;
	next = !wr && end->result->rping ? NEXT_RPING : info->next;
	if (rxe_may_repeat_key(link)) {
		cause = LIKELY_RESENT;
		next = NEXT_RESENT;
	}
	krp_fail_as(end, wr ? KRP_CERTAIN_SUSPECT : KRP_CERTAIN_LOST, -EIO, next, "%s", cause);
	if (wr)
		blame(end, wr, done);
	end->collapsed = true;
}

/* A process that is killed loses its regions before its connections, and then answers so. */
static bool may_be_dying(unsigned int status)
{
	return status == KRP_WC_REMOTE_INVALID || status == KRP_WC_REMOTE_ACCESS ||
	       status == KRP_WC_REMOTE_OPERATION;
}

/* The connection has gone. @wr ended with it, if not NULL. */
static int collapsed(struct krp_link *link, const struct krp_wr *wr,
		     const struct krp_completion *done)
{
	struct krp_end *end = link->end;
	struct krp_failure *failure = &end->result->failure;
	struct krp_conn_status status;
	bool hung_up;

	link->broken = true;
	krp_conn_status(link, &status);
	if (status.phase == KRP_PHASE_REMOVED)
		return device_gone(end);
	/* Only on iWARP does a refusal look like a disconnection. */
	hung_up = !wr && !link->caps.iwarp && status.phase == KRP_PHASE_DOWN && !status.event;
	if (link == end->data && !hung_up) {
		data_link_broke(link, wr, done);
		failure->event = failure->event ?: status.event;
	} else if (!failure->err) {
		krp_fail_as(end, KRP_CERTAIN_LOST, -ECONNRESET, NEXT_PEER_UP,
			    "the peer closed the connection, or it was lost");
		end->collapsed = true;
	} else if (may_be_dying(failure->status)) {
		end->collapsed = true;
	}
	return failure->err;
}

int krp_explain_loss(struct krp_link *link)
{
	return collapsed(link, NULL, NULL);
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
 * On a driver that gives an error to the oldest request without a completion, the one that failed
 * is any from *@wr to the next signalled one. Moves *@wr to the first of those that is on the wire,
 * if there is one, and returns how many could have had @status.
 */
static u32 find_candidates(const struct krp_link *link, const struct krp_wr **wr,
			   unsigned int status)
{
	const struct krp_ring *sq = &link->sq;
	u64 i = sq->done + (((u32)(*wr - sq->wr) - (u32)sq->done) & sq->mask);
	bool from_peer = may_be_dying(status) || status == KRP_WC_RETRY_EXCEEDED;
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

static void request_failed(struct krp_link *link, const struct krp_wr *wr,
			   const struct krp_completion *done)
{
	bool lost = done->status == KRP_WC_RETRY_EXCEEDED;
	enum krp_certainty certainty = lost ? KRP_CERTAIN_SUSPECT : KRP_CERTAIN_CAUSE;
	int err = lost ? -ECONNRESET : -EIO;
	struct krp_end *end = link->end;
	const char *cause, *next;
	unsigned int status;
	u32 candidates = 1;

	if (!outranks(end, certainty))
		return;
	if (!done->is_recv && (link->caps.quirks & KRP_QUIRK_BLAMES_OLDEST))
		candidates = find_candidates(link, &wr, done->status);
	status = usual_status(wr, done->status);
	cause = krp_status_info(status)->cause;
	next = end->result->rping ? krp_status_info(status)->rping_next : NULL;
	next = next ?: krp_status_info(status)->next;
	if (status == KRP_WC_LOCAL_PROTECTION && is_high(link, wr)) {
		cause = ABOVE_4G;
		next = NEXT_LOW;
	}
	if (candidates > 1 && !lost)
		krp_fail_as(end, certainty, err,
			    krp_spec_of(end)->test == KRP_TEST_BW ? NEXT_ALONE : next,
			    "%s; this driver does not say which request failed, so it may be any of %u requests that were posted together",
			    cause, candidates);
	else
		krp_fail_as(end, certainty, err, next, "%s", cause);
	blame(end, wr, done);
}

int krp_explain_completion(struct krp_link *link, const struct krp_wr *wr,
			   const struct krp_completion *done)
{
	struct krp_end *end = link->end;

	link->broken = true;
	/* siw gives the second status to whatever it was sending when its socket closed. */
	if (done->status == KRP_WC_FLUSHED ||
	    (done->status == KRP_WC_LOCAL_OPERATION && link->caps.iwarp))
		return collapsed(link, wr, done);
	/* The control link's receives have worked, so they went with their owner. */
	if (done->status == KRP_WC_REMOTE_OPERATION && end->data && link != end->data)
		return collapsed(link, wr, done);
	request_failed(link, wr, done);
	return end->result->failure.err;
}

int krp_explain_post(struct krp_link *link, const struct krp_wr *wr, int err)
{
	struct krp_end *end = link->end;
	struct krp_conn_status status;
	bool high = is_high(link, wr);

	link->broken = true;
	/* Some drivers refuse all work on a failed queue pair; its completions say why. */
	krp_conn_status(link, &status);
	if (link->up && (krp_queue_poll(link) < 0 || status.phase > KRP_PHASE_UP ||
			 status.event || err == -ENOTCONN || err == -ECONNRESET))
		return collapsed(link, NULL, NULL);
	if (outranks(end, KRP_CERTAIN_CAUSE)) {
		krp_fail(end, -EIO, high ? NEXT_LOW : KRP_NEXT_REPORT,
			 "the driver refused to post it, with %s (%d)%s", krp_errno_name(err), err,
			 high ? "; " ABOVE_4G : "");
		blame(end, wr, NULL);
	}
	return end->result->failure.err;
}

static int refused(struct krp_end *end, const char *addr, const struct krp_conn_status *status)
{
	u64 port = krp_spec_of(end)->port;

	switch (status->hello.kind) {
	case KRP_HELLO_BUSY:
		return krp_fail(end, -ECONNREFUSED,
				"try later, or start the server with persist or a higher max_clients=; its log tells if max_runs or memory ran out",
				"the server at %s port %llu has all the clients it takes", addr,
				port);
	case KRP_HELLO_DENIED:
		return krp_fail(end, -ECONNREFUSED, "add this host to the server's allow=",
				"the server at %s port %llu does not allow this host", addr, port);
	case KRP_HELLO_BAD_VERSION:
		return krp_fail(end, -EPROTO, "install the same release at both ends",
				"the server speaks protocol version %u, and this end %u",
				status->hello.version, KRP_WIRE_VERSION);
	default:
		return krp_fail(end, -ECONNREFUSED,
				"start the server first and check addr= and port=, or raise wait=",
				"no server accepts at %s port %llu", addr, port);
	}
}

int krp_explain_connect(struct krp_link *link, const struct krp_conn_status *status)
{
	struct krp_end *end = link->end;
	const struct krp_spec *spec = krp_spec_of(end);
	char addr[KRP_ADDR_TEXT_MAX];
	struct krp_text text = krp_text_on(addr, sizeof(addr));
	const char *next = NULL;

	krp_addr_format(&text, &spec->addr);
	if (krp_addr_is_loopback(&spec->addr))
		next = "use the RDMA interface's own address: few devices serve a loopback address";

	switch (status->phase) {
	case KRP_PHASE_NO_DEVICE:
		return krp_fail(end, -ENODEV,
				next ?: "check addr=, src_addr= and the route; 'rdma link' must list the interface",
				"no RDMA device reaches %s (%s)", addr,
				krp_errno_name(status->detail));
	case KRP_PHASE_REFUSED:
		/* It had agreed to the run, so its result will say what changed. */
		if (link != &end->first || end->lane)
			return krp_fail_as(end, KRP_CERTAIN_LOST, -ECONNRESET, NEXT_PEER_UP,
					   "the server turned a further connection away");
		return refused(end, addr, status);
	case KRP_PHASE_REMOVED:
		return device_gone(end);
	case KRP_PHASE_DOWN:
		/* The core moves the queue pair to RTS by itself, and passes on only the errno. */
		if (status->detail == -EINVAL || status->detail == -ENOMEM)
			return krp_fail_as(end, KRP_CERTAIN_LOST, -ECONNRESET,
					   "read both ends' kernel logs for the driver's own lines",
					   "the connection to %s ended as it was made, with %s: this device refused to ready the queue pair, or the server left",
					   addr, krp_errno_name(status->detail));
		return krp_fail_as(end, KRP_CERTAIN_LOST, -ECONNRESET, next ?: NEXT_PEER_UP,
				   "the connection to %s ended as it was made (status %d)", addr,
				   status->detail);
	default:
		return krp_fail(end, -ETIMEDOUT,
				next ?: "check that ping reaches it, that it has an RDMA device of the same kind, and the firewall",
				"%s does not answer%s (status %d)", addr,
				status->phase == KRP_PHASE_NO_ROUTE ? " address resolution" : "",
				status->detail);
	}
}

static const struct krp_wr *oldest_pending(const struct krp_link *link)
{
	if (!link || link->sq.done == link->sq.posted)
		return NULL;
	return &link->sq.wr[link->sq.done & link->sq.mask];
}

int krp_explain_timeout(struct krp_end *end, bool silent)
{
	const struct krp_wr *wr = oldest_pending(end->data);
	u64 since = silent ? min_t(u64, end->heard_at, end->worked_at) : end->worked_at;
	char limit[24];
	struct krp_text text = krp_text_on(limit, sizeof(limit));

	if (end->closing)
		return krp_fail_as(end, KRP_CERTAIN_LOST, -ETIMEDOUT, NEXT_PEER_UP,
				   "the peer did not send its result");
	krp_text_seconds(&text, min_t(u64, krp_spec_timeout_ms(krp_spec_of(end)),
				      div64_u64(end->now - since, NSEC_PER_MSEC)));
	if (silent)
		return krp_fail_as(end, KRP_CERTAIN_LOST, -ETIMEDOUT,
				   NEXT_PEER_UP "; if it is only slow, raise timeout=",
				   "the peer has been silent for %s s", limit);
	if (!wr)
		return krp_fail_as(end, KRP_CERTAIN_LOST, -ETIMEDOUT,
				   "raise timeout= if the hosts are slow; else " KRP_NEXT_REPORT,
				   "the peer is alive, but nothing has moved for %s s, so data or a completion was lost",
				   limit);
	if (!outranks(end, KRP_CERTAIN_SUSPECT))
		return end->result->failure.err;
	if (rxe_may_repeat_key(end->data))
		krp_fail_as(end, KRP_CERTAIN_SUSPECT, -ETIMEDOUT, NEXT_RESENT,
			    "no completion in %s s though the peer is alive: " LIKELY_RESENT,
			    limit);
	else
		krp_fail_as(end, KRP_CERTAIN_SUSPECT, -ETIMEDOUT,
			    "compare the MTU along the path; if it agrees, " KRP_NEXT_REPORT,
			    "no completion in %s s though the peer is alive, so the driver lost it or large packets are dropped",
			    limit);
	blame(end, wr, NULL);
	return end->result->failure.err;
}

/* A stop has too little time to tell a lost completion from a long transfer. */
int krp_explain_stall(struct krp_end *end)
{
	const struct krp_wr *wr = oldest_pending(end->data);
	enum krp_certainty certainty = wr ? KRP_CERTAIN_SUSPECT : KRP_CERTAIN_LOST;

	if (!outranks(end, certainty))
		return end->result->failure.err;
	if (krp_moved_since_stop(end))
		krp_fail_as(end, certainty, -ETIMEDOUT, NEXT_COUNT,
			    "stopped, and it did not complete while other work did, so its completion may have been lost");
	else
		krp_fail_as(end, certainty, -ETIMEDOUT, NEXT_COUNT,
			    "stopped when nothing had moved for %llu ms, so the peer, data or a completion may have been lost",
			    div64_u64(end->now - end->worked_at, NSEC_PER_MSEC));
	if (wr)
		blame(end, wr, NULL);
	return end->result->failure.err;
}

int krp_explain_stop(struct krp_end *end, int why)
{
	if (why == -ESHUTDOWN)
		return krp_fail(end, why, "load it again, and repeat the run",
				"the module is being unloaded");
	if (why == -ECONNRESET)
		return krp_fail(end, why, "end a run with Ctrl-C, TERM or krpingctl stop",
				"the process that started the run has died");
	return krp_fail(end, why, "repeat the run and let it finish", "stopped before it finished");
}

int krp_explain_protocol(struct krp_end *end, const char *fmt, ...)
{
	char what[128];
	va_list args;

	va_start(args, fmt);
	vsnprintf(what, sizeof(what), fmt, args);
	va_end(args);
	return krp_fail(end, -EPROTO,
			"check that the peer is krping-ng, krping or rping; if it is, the device damaged a message",
			"the peer broke the protocol: %s", what);
}

bool krp_peer_left(struct krp_end *end)
{
	u64 until = krp_now() + KRP_DISCONNECT_LAG_NS;
	struct krp_conn_status status;

	if (!end->collapsed)
		return false;
	/* One that has passed hangs up when it tires of waiting for our result. */
	if (!end->result->rping)
		return !krp_heard(end, KRP_MSG_RESULT) ||
		       (peer_has_passed(end) && end->result->failure.certainty == KRP_CERTAIN_LOST);
	if (end->result->failure.status == KRP_WC_LOCAL_OPERATION)
		return false;
	for (;;) {
		krp_conn_status(end->data, &status);
		if (status.phase > KRP_PHASE_UP || krp_now() > until)
			return status.phase == KRP_PHASE_DOWN &&
			       status.event <= 1 + KRP_EVENT_QP_FATAL;
		krp_engine_sleep(end, KRP_DISCONNECT_LAG_NS);
	}
}

void krp_explain_verdict(struct krp_end *end)
{
	const struct krp_failure *theirs = &end->inbox.failure;
	struct krp_failure *ours = &end->result->failure;
	int why = krp_engine_stopped(end);
	u8 event = ours->event ?: theirs->event;

	if (krp_peer_left(end)) {
		char step[sizeof(ours->step)];

		memcpy(step, ours->step, sizeof(step));
		krp_forget_failure(end);
		krp_fail_as(end, KRP_CERTAIN_LOST, -ECONNRESET,
			    end->result->rping ? NEXT_RPING : NEXT_PEER_UP,
			    "the peer closed the connection, or it was lost");
		memcpy(ours->step, step, sizeof(step));
	}
	/* A peer that is being unloaded with us has told us nothing new. */
	if (why == -ESHUTDOWN && (ours->err || theirs->err))
		krp_explain_stop(end, why);

	/* A peer that gave up waiting has closed the connection, and refused nothing. */
	if (theirs->certainty > ours->certainty || (end->collapsed && theirs->err == -ETIMEDOUT) ||
	    (end->hearsay && theirs->err)) {
		*ours = *theirs;
		/* What ended the run there is, seen from here, a lost peer. */
		if (ours->err != why &&
		    (ours->err == -ECANCELED || ours->err == -ESHUTDOWN || ours->err == -ENODEV))
			ours->err = -ECONNRESET;
	}
	if (ours->err)
		ours->event = event;
}

/* A server that fails before or after the exchange of results cannot say so there. */
void krp_explain_loopback(struct krp_failure *ours, const struct krp_failure *theirs, bool heard)
{
	bool better;

	if (!theirs->err || theirs->err == -ECANCELED || theirs->end == KRP_ROLE_CLIENT)
		return;
	if (theirs->certainty == KRP_CERTAIN_CAUSE)
		better = !heard || ours->certainty < KRP_CERTAIN_CAUSE;
	else
		better = !heard && ours->err == -ECONNRESET && theirs->err != -ECONNRESET;
	if (better)
		*ours = *theirs;
}
