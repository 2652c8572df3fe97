/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * An io run may have several rounds. Each has its own connections, workers and evidence, and a
 * verdict. Worker 0 begins another after a teardown that reconnect= asked for or, with max_outage=,
 * after losing its server. Only the counters, the times and ep->shared are carried over.
 */
#ifndef _KRP_RECONNECT_H
#define _KRP_RECONNECT_H

#include "core/ep.h"

/* Whether another round follows the one whose verdict is in result->failure. */
bool krp_rounds_go_on(struct krp_ep *ep);
/* After the teardown of that round. The new one may begin with a failure in its evidence. */
void krp_rounds_next(struct krp_ep *ep);
/* Once a round has all its connections. Fails if that has taken too long. */
int krp_rounds_connected(struct krp_ep *ep);
/* Whether a stop would end a test that works: one that has begun, and has its server. */
bool krp_rounds_may_stop(const struct krp_ep *ep);
/* Whether a client's round that passes is followed by another, as planned or after an outage. */
bool krp_rounds_may_follow(const struct krp_ep *ep);

#endif
