/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The connection manager's side of a connection. */
#ifndef _KRP_CM_H
#define _KRP_CM_H

#include "conn.h"

int krp_cm_address(struct krp_run *run, const struct krp_addr *addr, u16 port,
		   struct sockaddr_storage *ss);

/* In a listener's handler: takes over @id, unless it returns NULL. */
struct krp_conn *krp_cm_from_request(struct krp_run *run, struct rdma_cm_id *id,
				     const struct rdma_conn_param *param,
				     const struct krp_hello *hello);
void krp_cm_reject(struct rdma_cm_id *id, enum krp_hello_kind why);
void krp_cm_destroy_id(struct rdma_cm_id *id);
void krp_cm_hand_over(struct krp_conn *conn, struct krp_run *run);

/* Both free @conn. */
void krp_cm_turn_away(struct krp_conn *conn);
void krp_cm_destroy(struct krp_conn *conn);

#endif
