/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The verdict of a run. An endpoint only collects evidence, and never takes any back. Whether the
 * run passed, and which failure explains it if not, is decided here and nowhere else.
 */
#ifndef _KRP_VERDICT_H
#define _KRP_VERDICT_H

#include "result.h"

enum krp_stage {
	KRP_STAGE_TEST,		/* connecting, and the test itself */
	KRP_STAGE_EXCHANGE,	/* sending our result, and waiting for the peer's */
	KRP_STAGE_TEARDOWN,
	KRP_NUM_STAGES
};

struct krp_evidence {
	u8 role;		/* enum krp_role */
	u8 stage;		/* enum krp_stage: how far the endpoint has got */
	bool rping;		/* the peer speaks rping, which sends no result */

	struct krp_failure own[KRP_NUM_STAGES];	/* each stage's most certain failure */
	struct krp_failure peer;	/* from its result */
	const struct krp_failure *workers;	/* the verdicts of workers 1 and up */
	u32 num_workers;
	u8 event;		/* 1 + the asynchronous event that broke the data connection */

	int stop;		/* why this endpoint was told to stop, or 0 */
	bool endless;		/* the test had begun, and only a stop could end it */
	bool nothing_done;	/* this endpoint counts the run's messages, and has none */
	bool warms_up;
	bool never_reconnected;	/* a client with reconnect= ends without having done so */
	bool moved_since_stop;	/* an endpoint still got work done well after the stop */
	bool stopped_reconnecting;	/* a user stopped it, at either end, as it reconnected */

	bool result_sent;
	bool result_received;
	bool closed;		/* a connection ended, with no request of ours to blame */
	bool client_withdrew;	/* its request was gone when we failed to accept it */
	bool rping_hung_up;	/* by an orderly disconnect */
	bool rping_may_hang_up;	/* it is a client between two pings, where it may end the run */
};

/*
 * A pure function. In KRP_STAGE_TEST it gives the result to send to the peer, and from
 * KRP_STAGE_TEARDOWN on the final verdict. A pass is a @verdict of zeros.
 */
void krp_verdict(const struct krp_evidence *evidence, struct krp_failure *verdict);

/* Whether a client's final @verdict says only that the server is lost, and may come back. */
bool krp_verdict_is_outage(const struct krp_evidence *evidence, const struct krp_failure *verdict);

/*
 * Which of the final verdicts of its two endpoints is that of a loopback run. @received: the
 * client had the server's result.
 */
const struct krp_failure *krp_verdict_loopback(const struct krp_failure *client,
					       const struct krp_failure *server, bool received);

/*
 * The verdict of a server that stops listening. @why is the errno of a stop, -ENODEV if its
 * device was removed, or -ETIMEDOUT if wait= ran out.
 */
void krp_verdict_listener(struct krp_result *result, int why);

/* These may also mean that the peer was killed: its regions are freed before its connections. */
static inline bool krp_wc_is_remote_error(unsigned int status)
{
	return status == KRP_WC_REMOTE_INVALID || status == KRP_WC_REMOTE_ACCESS ||
	       status == KRP_WC_REMOTE_OPERATION;
}

#endif
