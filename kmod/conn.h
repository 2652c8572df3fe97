/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One connection: cm.c makes it, conn.c gives it queues, and post.c drives them. */
#ifndef _KRP_CONN_H
#define _KRP_CONN_H

#include <rdma/rdma_cm.h>

#include "mem/fmr.h"
#include "run.h"
#include "verbs.h"

/* A wr_id is a slot of its ring, with these above it. */
#define KRP_ID_RECV	BIT_ULL(32)
#define KRP_ID_MARKER	BIT_ULL(33)

#define KRP_NEXT_USER_ENGINE "use krpingctl --engine user"

struct krp_send_slot {
	union krp_any_wr wr;
	struct ib_sge sge;
	struct krp_rw_io *io;
};

struct krp_recv_slot {
	struct ib_recv_wr wr;
	struct ib_sge sge;
};

/* The run's thread owns it. Callbacks set @status and @armed, and wake that thread. */
struct krp_conn {
	struct krp_run *run;	/* changes only under the id's handler lock */
	struct krp_link *link;
	struct list_head waiting;	/* in a listener */

	struct rdma_cm_id *id;
	struct krp_conn_status status;	/* .phase publishes .detail and .hello */
	u8 peer_reads;		/* from its request: READs that it issues at once */
	u8 peer_serves;		/* and serves */

	struct ib_pd *pd;
	struct ib_cq *cq;
	bool armed;		/* a notification is asked for, and has not come */
	struct krp_send_slot *send;
	struct krp_recv_slot *recv;
	u64 charged;		/* to the budget, for the queues */
	struct ib_wc wc[KRP_POLL_BATCH];

	u8 region_shift;	/* a region holds up to 2^this bytes */
	u8 rw_shift;		/* and an rdma_rw context; 0 if there are none */
	u64 rw_done;		/* contexts before this ticket are destroyed */
	struct list_head buffers;
	struct list_head regions;
	struct krp_fmr_pool fmr;
};

/* A verb or an allocation for @what has failed with @err. */
int krp_conn_cannot(struct krp_conn *conn, const char *what, int err);

#endif
