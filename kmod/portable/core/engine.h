/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What an engine provides: the module, the tool's userspace engine, or a test's. */
#ifndef _KRP_ENGINE_H
#define _KRP_ENGINE_H

#include "../result/wire.h"
#include "queue.h"

/* How far the connection manager has got with a connection. */
enum krp_cm_stage {
	KRP_CM_PENDING,
	KRP_CM_RESOLVED,
	KRP_CM_UP,
	/* The rest are final. */
	KRP_CM_NO_DEVICE,	/* none reaches the address */
	KRP_CM_NO_ROUTE,
	KRP_CM_PORT_TAKEN,	/* see KRP_PORT_TRIES */
	KRP_CM_REFUSED,
	KRP_CM_UNREACHABLE,
	KRP_CM_DOWN,
	KRP_CM_REMOVED,		/* the device is going away */
};

struct krp_cm_state {
	enum krp_cm_stage stage;
	int detail;		/* the connection manager's status, or an errno */
	u8 event;		/* 1 + the first fatal asynchronous event */
	struct krp_hello hello;	/* from the peer's accept or reject */
};

/* The maximum for both retry counts. As an RNR retry count, it means no limit. */
#define KRP_RETRIES 7

/*
 * iWARP needs the TCP port of the same number as an id's own. The connection manager chooses that
 * at random and cannot see what TCP holds. So a client, or a listener without a port of its own,
 * tries up to this many ids.
 */
#define KRP_PORT_TRIES 32

/* From @join, in place of a recorded errno: the peer's GID has led to no MAC address yet. */
#define KRP_JOIN_UNRESOLVED 1

struct krp_ep;
struct krp_path;

/*
 * The endpoint's own thread makes every call except @wake. A call that fails records why with
 * krp_fail(), and returns that errno. A call that takes long must call krp_tick() now and then.
 */
struct krp_engine_ops {
	enum krp_engine kind;
	const struct krp_probe_ops *probe;	/* NULL if it cannot run probes */
	const int *debug;	/* if not NULL: nonzero turns on the debug option for every run */

	/* The thread. */
	u64 (*now)(void);	/* monotonic nanoseconds */
	u64 (*cpu_now)(void);	/* nanoseconds that this thread has run */
	void (*log)(struct krp_ep *ep, const char *line);
	/* 0, -ECANCELED once the user stops it, -ECONNRESET if its owner died, or -ESHUTDOWN. */
	int (*stopped)(struct krp_ep *ep);
	/* Ends early on a completion in an armed CQ, a change of krp_cm_state, a stop or @wake. */
	void (*sleep)(struct krp_ep *ep, u64 ns);
	void (*wake)(struct krp_ep *ep);
	/*
	 * Between busy polls: lets a software device's workers have the CPU. True if it offered the
	 * CPU, so that any amount of time may have passed.
	 */
	bool (*relax)(struct krp_ep *ep);
	/* Moves this thread as cpu= and numa_node= ask. Each worker takes the next CPU. */
	int (*set_affinity)(struct krp_ep *ep);
	/*
	 * Optional, after @describe, for a run with neither option: keeps this thread to those of
	 * its CPUs that are on the device's NUMA node. If those are fewer than the run's @threads,
	 * it stays as it is.
	 */
	void (*move_to_device)(struct krp_conn *conn, u32 threads);
	/* Optional: teardown begins or, with @on false, has ended. It may hang in a driver. */
	void (*watch_teardown)(struct krp_ep *ep, bool on);

	/* Tells a server's listener, if any, to give @ep the next connection with ep->token. */
	void (*expect)(struct krp_ep *ep);
	/* A server endpoint expects no more connections. Called once, even after a failure. */
	void (*connected)(struct krp_ep *ep);

	/* Makes a further endpoint for @ep's run, with a result of its own: see qp_group.h. */
	int (*worker_create)(struct krp_ep *ep, struct krp_ep **worker);
	/*
	 * Runs krp_session() on a new thread, after @expect at a server. Frees @worker on failure.
	 */
	int (*worker_start)(struct krp_ep *ep, struct krp_ep *worker);
	void (*worker_stop)(struct krp_ep *worker, int why);
	/* Waits for its thread, copies out its final verdict, and frees it. */
	void (*worker_join)(struct krp_ep *ep, struct krp_ep *worker, struct krp_failure *verdict);

	/*
	 * A connection has a CM id, PD, CQ and QP of its own, behind conn->rdma. A client calls
	 * resolve, describe, create and connect; a server adopt, describe, create and accept. None
	 * waits for the peer: the outcome shows in @cm_state. With connect=direct there is no id,
	 * both ends call attach, describe, create and join, and @cm_state shows only the device's
	 * removal and its events.
	 */
	int (*resolve)(struct krp_conn *conn, u32 timeout_ms);
	/*
	 * Takes the connection request that waits for this endpoint. False if none has come yet.
	 * conn->rdma stays NULL if one came and there was no memory for it.
	 */
	bool (*adopt)(struct krp_conn *conn);
	/* Begins a connection on the run's port. */
	int (*attach)(struct krp_conn *conn);
	/*
	 * Sets conn->caps and, if krp_describes_host(), result->local.host and, if there is an id,
	 * ->peer_addr.
	 */
	void (*describe)(struct krp_conn *conn);
	/*
	 * Makes the PD, CQ and QP, to suit the rings and, if conn->may_carry_payload, the mode. If
	 * krp_srq_owner() is not NULL, it takes the PD and the SRQ of that connection.
	 */
	int (*create)(struct krp_conn *conn);
	/* Gives @conn an SRQ for other connections, of @depth receives with two SGEs. */
	int (*create_srq)(struct krp_conn *conn, u32 depth);
	int (*connect)(struct krp_conn *conn, const struct krp_wire_hello *hello);
	/* @hello is NULL for an rping client. */
	int (*accept)(struct krp_conn *conn, const struct krp_wire_hello *hello);
	/* Moves the QP from INIT to RTS. It waits a second at most, and may be called again. */
	int (*join)(struct krp_conn *conn, const struct krp_path *path);
	void (*cm_state)(struct krp_conn *conn, struct krp_cm_state *state);
	/* From any stage: disconnects, drains, and frees everything, the buffers too. */
	void (*destroy)(struct krp_conn *conn);

	/*
	 * These post a ring's requests from ->posted to ->added as one chain, and move ->posted
	 * past those that the driver took. They return the verb's errno, and record nothing.
	 */
	int (*post_send)(struct krp_conn *conn);
	int (*post_recv)(struct krp_conn *conn);
	/* Returns the number of completions, up to KRP_POLL_BATCH, or a recorded errno. */
	int (*poll)(struct krp_conn *conn, struct krp_completion *done);
	/* Asks to be woken by the next completion. True means poll again before sleeping. */
	bool (*arm)(struct krp_conn *conn);

	/* A zeroed buffer, synced for the device and freed with @conn. @uses lists all its uses. */
	int (*buf_create)(struct krp_conn *conn, u64 size, unsigned int uses, struct krp_buf **buf);
	/* Fills in buf->keys, whose start and len are set. It may queue work requests. */
	int (*expose)(struct krp_buf *buf, enum krp_use use);
	/* Invalidates its keys once its transfers are done. The first @gone are invalid already. */
	int (*revoke)(struct krp_buf *buf, u32 gone);
	/* Optional: queues the invalidations that the memory mode has put off. */
	int (*revoke_deferred)(struct krp_conn *conn);
	/* Hands a range to the CPU, or back to the device, as DMA syncs do. */
	void (*sync)(struct krp_buf *buf, u64 offset, u64 len, bool for_cpu);
};

#endif
