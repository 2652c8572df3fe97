/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Listening, admitting clients, and handing each connection to its run. */
#ifndef _KRP_LISTENER_H
#define _KRP_LISTENER_H

#include <linux/atomic.h>
#include <linux/list.h>
#include <linux/mutex.h>

struct krp_conn;
struct krp_run;
struct rdma_cm_id;

/* Embedded in its run. Only one thread at a time opens or closes it. */
struct krp_listener {
	struct rdma_cm_id *id[2];	/* without addr=, one for each IP version */
	u16 port;
	u64 secret;		/* loopback: admits only the client that knows it */
	bool removed;		/* its device is going away */
	atomic64_t memory;	/* that its clients hold */
	atomic_t lanes;		/* their queue pairs beyond the first */

	struct mutex lock;	/* for the rest; taken in the CM's handler */
	struct list_head waiting;	/* requests of new clients */
	struct list_head expected;	/* runs whose data connection is to come */
	unsigned int clients;
	struct krp_run *taker;	/* closes the listener before it ends */
};

void krp_listener_init(struct krp_listener *listener);
int krp_listener_open(struct krp_run *run);
/* Safe to repeat. Connections that were handed over go on. */
void krp_listener_close(struct krp_listener *listener);

/* The next request wakes @taker. A client holds its place from then until release. */
struct krp_conn *krp_listener_take(struct krp_listener *listener, struct krp_run *taker);
void krp_listener_release(struct krp_listener *listener);

/* For a run that serves a client. Forget undoes both assign and expect. */
void krp_listener_assign(struct krp_run *run, struct krp_conn *conn);
void krp_listener_expect(struct krp_run *run);
struct krp_conn *krp_listener_incoming(struct krp_run *run);
void krp_listener_forget(struct krp_run *run);

#endif
