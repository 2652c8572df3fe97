/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From what was observed to a failure's cause and next step. Each returns the errno. */
#ifndef _KRP_EXPLAIN_H
#define _KRP_EXPLAIN_H

#include "engine.h"

int krp_explain_completion(struct krp_link *link, const struct krp_wr *wr,
			   const struct krp_completion *done);
int krp_explain_post(struct krp_link *link, const struct krp_wr *wr, int err);
int krp_explain_loss(struct krp_link *link);
int krp_explain_connect(struct krp_link *link, const struct krp_conn_status *status);
int krp_explain_timeout(struct krp_end *end, bool silent);
int krp_explain_stall(struct krp_end *end);
int krp_explain_stop(struct krp_end *end, int why);
__printf(2, 3) int krp_explain_protocol(struct krp_end *end, const char *fmt, ...);

/* Whether the failure is only that the peer has gone, through no fault of a request. */
bool krp_peer_left(struct krp_end *end);
/* Once the peer's result is in or given up on: settles whose account stands. */
void krp_explain_verdict(struct krp_end *end);
/* Likewise once both ends of a loopback run are over. @heard: the server's result had come. */
void krp_explain_loopback(struct krp_failure *ours, const struct krp_failure *theirs, bool heard);

#endif
