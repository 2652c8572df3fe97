/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * An endpoint: one end of a run. A single thread owns it, so nothing here is locked. That thread
 * waits for its peer and its completions in krp_progress(), which also sends keepalives and
 * times out.
 */
#ifndef _KRP_EP_H
#define _KRP_EP_H

#include "../result/verdict.h"
#include "engine.h"
#include "quirks.h"

/* How long a waiting endpoint sleeps before it looks at the clock again. */
#define KRP_SLEEP_NS	(25 * NSEC_PER_MSEC)

struct krp_caps {
	u32 max_wr;		/* in a queue */
	u32 max_cqe;
	u32 max_srq_wr;		/* 0 unless it has SRQs whose receives can have two SGEs */
	u32 page_size;		/* of this host */
	unsigned int quirks;	/* enum krp_quirk */
	bool iwarp;
	bool scatters;		/* a receive can have two SGEs */
	bool send_inv;		/* it has SEND with invalidate */
	bool atomics;
	bool pointers;		/* DMA addresses are the kernel's pointers */
};

/* The protocol's own messages on a connection: see msgq.h. */
struct krp_msgq {
	struct krp_buf *out;
	struct krp_buf *in;
	u64 seq[KRP_WIRE_WINDOW];	/* of the SEND from each slot of @out */
	u32 sent;
	u32 peer_seen;		/* of those, the ones that the peer has acknowledged */
	u32 seen;		/* messages received */
	u32 acked;		/* the latest @seen that the peer was told */
	u64 kick_at;
	u8 kicks;
	bool ready;		/* we may send: a server must first hear from the client */
	bool once;		/* only one message comes; later receives are for payload */
	bool bare;		/* the peer sent no hello: no header, window or keepalive */
};

struct krp_conn {
	struct krp_ep *ep;
	struct krp_rdma *rdma;	/* the engine's CM id, PD, CQ and QP */
	struct krp_caps caps;
	u32 qp_num;		/* the engine sets it as it creates the QP */
	bool may_carry_payload;
	bool up;		/* connected or accepted, so a disconnection is a failure */
	bool broken;		/* no longer polled */
	bool leaving;		/* the peer has announced its end, which is then no failure */
	struct krp_ring sq;
	struct krp_ring rq;
	struct krp_msgq msgq;
};

/* What has come from the peer. Its result's failure is in the evidence. */
struct krp_inbox {
	unsigned int types;	/* BIT() of each enum krp_msg_type so far */
	u64 work;		/* its krp_loop.work */
	struct krp_spec asked;
	struct krp_status status;
	bool stopped;		/* its user stopped an endless run */
	u64 receives;		/* of payload, and not of messages */

	struct krp_keys keys;
	u32 segs_allocated;
	u32 segs_received;
	bool keys_ready;	/* complete, and fixed until krp_release_keys() */

	bool invalidated;	/* its latest SEND invalidated @invalidated_key */
	u32 invalidated_key;
};

/* The state of the wait loop. Times are in nanoseconds. */
struct krp_loop {
	/* A test may change these before krp_begin(). They apply while the clock runs. */
	bool spins;		/* never sleep; poll= sets it */
	bool lingers;		/* spin briefly while a request of ours is in flight */
	bool spins_on_ctrl;	/* a spin may be waiting for a control message */
	bool spares_clock;	/* a spin that finds a completion leaves @now as it was */

	u64 now;		/* read in the latest pass of the loop */
	bool has_worked;	/* a spin has found a completion since then */
	u64 events;		/* rises with completions */
	u64 work;		/* rises whenever this endpoint gets something done */
	u64 worked_at;		/* when @work last rose, here or at the peer */
	u64 heard_at;
	u64 keepalive_at;
	u64 watched_at;		/* when we last looked at the peer, the stop flag and the limits */
	u64 stop_at;		/* when we learned of a stop */
	u64 done_in_grace;	/* data->sq.done, as a stopped run's grace period ran out */
	u64 peer_failed_at;
	u64 deadline;		/* for the exchange of results */
};

/* The measured part of a run. */
struct krp_clock {
	bool started;
	bool running;
	u64 warming;		/* messages of the warm-up that are yet to be done */
	u64 started_at;
	u64 started_cpu;
};

/* What outlasts the connections of a run that makes them more than once: see reconnect.h. */
struct krp_rounds {
	u32 count;		/* of rounds before this one */
	bool planned;		/* this one follows a teardown that reconnect= asked for */
	u64 started_at;		/* the clock's, in the first round */
	u64 outage_since;	/* 0 unless the server is lost */
	u64 messages;		/* the counter, as this round began */
};

/* The code of a kind of run, for both roles. session.c has the table. */
struct krp_test_ops {
	/* Allocates, calls krp_begin(), and does the work. Returns 0 or a recorded errno. */
	int (*run)(struct krp_ep *ep);

	/* The rest are optional. Worker 0 calls this before it starts the others. */
	int (*prepare)(struct krp_ep *ep);
	/* Makes the data connection, in place of the session. */
	int (*connect)(struct krp_ep *ep);
	/* Gives the data connection a queue pair, in place of the rings and the engine's. */
	int (*create_qp)(struct krp_conn *conn);
	/* Takes a message of a type that messages.c does not know. A bare one has type 0. */
	int (*receive)(struct krp_ep *ep, u8 type, const void *body, size_t len);
	/* Takes any completion of a receive whose ring is by_id. It must not wait. */
	int (*arrived)(struct krp_ep *ep, const struct krp_completion *done);
	/* Frees what outlasts @run, before the connections are closed. */
	void (*release)(struct krp_ep *ep);
};

struct krp_ep {
	/* The engine sets these, and result->spec. The rest starts as zeros. */
	const struct krp_engine_ops *engine;
	struct krp_result *result;
	struct krp_hello hello;	/* a server's: what came. A client's: the token to send */
	struct krp_direct *direct;	/* with connect=direct: see direct.h */

	const struct krp_test_ops *test;	/* once the run is agreed on */
	void *test_data;
	const char *phase;	/* completes "while ..." */
	u64 seed;		/* of the payload */
	u64 token;		/* in the hello of the data connection */
	struct krp_qp_group *group;	/* with qps= */
	u32 worker;		/* its index there */
	/* Worker 0 owns these three, and the others get copies. */
	struct krp_rounds rounds;
	void *shared;		/* the test's, for all rounds; freed with krp_free() */
	struct krp_buf *srq;	/* with srq: its receives, on worker 0's control connection */

	struct krp_conn ctrl;
	struct krp_conn data_conn;
	struct krp_conn *data;	/* &data_conn; or &ctrl with rping, which has one connection */

	struct krp_inbox inbox;
	struct krp_status status;	/* ours, for the peer */
	struct krp_loop loop;
	struct krp_clock clock;
	struct krp_evidence evidence;
};

static inline const struct krp_spec *krp_spec_of(const struct krp_ep *ep)
{
	return &ep->result->spec;
}

static inline bool krp_has(const struct krp_ep *ep, u32 flag)
{
	return (ep->result->spec.flags & flag) != 0;
}

static inline bool krp_is_client(const struct krp_ep *ep)
{
	return ep->result->spec.role == KRP_ROLE_CLIENT;
}

static inline bool krp_is_ctrl(const struct krp_conn *conn)
{
	return conn == &conn->ep->ctrl;
}

/* Other threads may read the host once the run has begun, so a later round leaves it alone. */
static inline bool krp_describes_host(const struct krp_conn *conn)
{
	return krp_is_ctrl(conn) && conn->ep->result->state < KRP_STATE_RUNNING;
}

/* The connection whose PD and SRQ @conn uses, or NULL. It is closed after @conn. */
static inline struct krp_conn *krp_srq_owner(const struct krp_conn *conn)
{
	return conn->ep->srq && !krp_is_ctrl(conn) ? conn->ep->srq->conn : NULL;
}

/* The SGEs that a request on @conn may have. */
static inline u32 krp_send_sges(const struct krp_conn *conn)
{
	return conn->rq.by_id ? 2 : 1;
}

static inline u32 krp_recv_sges(const struct krp_conn *conn)
{
	return conn->caps.scatters ? krp_send_sges(conn) : 1;
}

static inline bool krp_heard(const struct krp_ep *ep, enum krp_msg_type type)
{
	return (ep->inbox.types & BIT(type)) != 0;
}

/* Other threads read the counters as they go. */
static inline void krp_set_count(struct krp_ep *ep, enum krp_counter counter, u64 value)
{
	WRITE_ONCE(ep->result->local.counter[counter], value);
}

static inline void krp_count(struct krp_ep *ep, enum krp_counter counter, u64 n)
{
	krp_set_count(ep, counter, ep->result->local.counter[counter] + n);
}

/* The engine's calls that tests make most. */
#define krp_now(ep)			((ep)->engine->now())
#define krp_engine_of(conn)		((conn)->ep->engine)

/* Posts the @count requests that krp_queue_stage() has laid out. Nothing may have been added. */
static inline int krp_queue_post_staged(struct krp_conn *conn, u32 count)
{
	int ret;

	conn->sq.added += count;
	ret = krp_engine_of(conn)->post_send(conn);
	return ret ? krp_queue_refused(conn, &conn->sq, ret) : 0;
}

static inline void krp_watch_teardown(struct krp_ep *ep, bool on)
{
	if (ep->engine->watch_teardown)
		ep->engine->watch_teardown(ep, on);
}

static inline int krp_buf_create(struct krp_conn *conn, u64 size, unsigned int uses,
				 struct krp_buf **buf)
{
	return krp_engine_of(conn)->buf_create(conn, size, uses, buf);
}

static inline int krp_buf_expose_at(struct krp_buf *buf, u64 start, u64 len, enum krp_use use)
{
	buf->keys.start = start;
	buf->keys.len = len;
	return krp_engine_of(buf->conn)->expose(buf, use);
}

static inline int krp_buf_expose(struct krp_buf *buf, u64 len, enum krp_use use)
{
	return krp_buf_expose_at(buf, 0, len, use);
}

static inline int krp_buf_revoke(struct krp_buf *buf, u32 gone)
{
	return krp_engine_of(buf->conn)->revoke(buf, gone);
}

static inline void krp_buf_to_cpu(struct krp_buf *buf, u64 offset, u64 len)
{
	krp_engine_of(buf->conn)->sync(buf, offset, len, true);
}

static inline void krp_buf_to_device(struct krp_buf *buf, u64 offset, u64 len)
{
	krp_engine_of(buf->conn)->sync(buf, offset, len, false);
}

/*
 * ep.c. These record a failure in the evidence, unless this stage already has one that is at least
 * as certain. They return the errno of the one that is kept. See krp_failure_set() for reasons.
 */
__printf(4, 5) int krp_fail(struct krp_ep *ep, int err, const char *next, const char *fmt, ...);
__printf(4, 5) int krp_fail_as(struct krp_ep *ep, enum krp_reason reason, const char *next,
			       const char *fmt, ...);
/* This stage's failure, which is first emptied if it is less certain than @certainty. */
struct krp_failure *krp_next_failure(struct krp_ep *ep, enum krp_certainty certainty);
/* To pass to a function that may fill in a failure. It keeps any that this stage has. */
#define krp_failure_of(ep)	krp_next_failure(ep, KRP_CERTAIN_LOST)

/* Names what the endpoint does next, for its failures and for the debug log. */
void krp_set_phase(struct krp_ep *ep, const char *phase);

/* Call this once the buffers exist. It waits for the other workers, and starts the clock. */
int krp_begin(struct krp_ep *ep);
/* Call this after each message. If @done ends the warm-up, it acts as krp_begin() does. */
int krp_resume(struct krp_ep *ep, u64 done);
void krp_clock_start(struct krp_ep *ep);
void krp_clock_stop(struct krp_ep *ep);
/*
 * How many messages may follow the @begun ones before the warm-up or the run ends, or U64_MAX if
 * there is no count. It reads no clock.
 */
u64 krp_more(const struct krp_ep *ep, u64 begun);
/* Returns why the run is to stop, or 0. A stop of an endless run at the peer counts too. */
int krp_why_stop(struct krp_ep *ep);

/*
 * progress.c. Each makes one pass of the wait loop, and returns 0 or the errno that ends the run.
 * If nothing has completed, krp_progress() sleeps or, if ep->loop says so, spins for a few
 * microseconds.
 */
int krp_progress(struct krp_ep *ep);
/* For a caller that polls something else: it neither sleeps nor spins. */
int krp_spin(struct krp_ep *ep);
/* Spins on the CQ while a request is in flight, and else while the byte at @offset is @old. */
int krp_spin_on(struct krp_buf *buf, u64 offset, u8 old);
/* Never waits. Slow work calls it to send keepalives, and each call counts as progress. */
int krp_tick(struct krp_ep *ep);
/* Whether the run was stopped, and either endpoint still got work done well after that. */
bool krp_moved_since_stop(const struct krp_ep *ep);

/* Repeats @step until @cond holds. Evaluates to 0, or to the errno with which @step failed. */
#define krp_until(cond, step) ({				\
	int err_ = 0;						\
								\
	while (!err_ && !(cond))				\
		err_ = (step);					\
	err_;							\
})
#define krp_await(ep, cond)	krp_until(cond, krp_progress(ep))

/* conn.c. A client tries again for wait= seconds while the server refuses. */
int krp_conn_connect(struct krp_conn *conn);
int krp_conn_accept(struct krp_conn *conn);
/* Whether this is the connection that asks a server for a run. The others bring its token. */
bool krp_conn_opens_run(const struct krp_conn *conn);
/* These fail the run: @conn's device has no SRQs, or is not that of its krp_srq_owner(). */
int krp_srq_lacking(struct krp_conn *conn);
int krp_srq_elsewhere(struct krp_conn *conn);
/* Works at any stage of connecting, and is safe to repeat. */
void krp_conn_close(struct krp_conn *conn);
struct krp_cm_state krp_conn_state(struct krp_conn *conn);
/* Sleeps up to @ns for the connection manager to report the end of @conn, which may lag. */
struct krp_cm_state krp_conn_await_end(struct krp_conn *conn, u64 ns);

#endif
