/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The parts of the rw mode that the queue pair and the posting path call. */
#ifndef _KRP_RW_H
#define _KRP_RW_H

#include "conn.h"

/* Widens @cap for rdma_rw, and sets @entries to what the send queue then holds. */
int krp_rw_plan(struct krp_conn *conn, struct ib_qp_cap *cap, u32 *entries);
/* Halves what a context moves, and so @cap. Returns the entries, or 0 if it can get no smaller. */
u32 krp_rw_shrink(struct krp_conn *conn, struct ib_qp_cap *cap);
/* Maps the request in slot @index, and gives the chain that rdma_rw made of it. */
int krp_rw_translate(struct krp_conn *conn, u32 index, struct ib_send_wr **first,
		     struct ib_send_wr **last);
/* Unmaps what has completed: before the CPU touches its data, or its slot is used again. */
void krp_rw_release(struct krp_conn *conn);
void krp_rw_release_all(struct krp_conn *conn);

#endif
