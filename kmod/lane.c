// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The further ends of a run with qps=. Each is a run that nobody else sees. */
#include <linux/sched.h>

#include "portable/session.h"
#include "run.h"

/* So that a few peers cannot take all of the module's threads. */
#define KRP_SERVER_LANES 256

static atomic_t *lanes_of(struct krp_end *end)
{
	return &krp_run_server(krp_run_of(end))->listener.lanes;
}

static void work(struct krp_run *run)
{
	krp_session(&run->end);
}

int krp_lane_create(struct krp_end *end, struct krp_end **lane)
{
	struct krp_run *run = krp_run_of(end);
	struct krp_run *child = krp_run_create(run->net, krp_run_server(run));

	if (!child)
		return krp_fail(end, -ENOMEM, KRP_NEXT_MEMORY, "no memory for another queue pair");
	child->hidden = true;
	child->spec = run->spec;
	*lane = &child->end;
	return 0;
}

int krp_lane_start(struct krp_end *end, struct krp_end *lane)
{
	struct krp_failure *failure = &lane->result->failure;
	struct krp_run *child = krp_run_of(lane);
	int ret;

	if (!krp_is_client(end))
		krp_listener_expect(child);
	if (atomic_inc_return(lanes_of(end)) > KRP_SERVER_LANES)
		krp_failure_set(failure, -EBUSY, "use a smaller qps=, or try later",
				"the server's clients have reached its limit of %u further queue pairs",
				KRP_SERVER_LANES);
	else if (!krp_run_enter(child) && !krp_run_start(child, work))
		return 0;
	atomic_dec(lanes_of(end));
	ret = krp_fail(end, failure->err, failure->next, "%s", failure->cause);
	krp_listener_forget(child);
	krp_run_finish(child);
	krp_run_put(child);
	return ret;
}

void krp_lane_stop(struct krp_end *lane, int why)
{
	krp_run_stop(krp_run_of(lane), why);
}

void krp_lane_join(struct krp_end *end, struct krp_end *lane, struct krp_failure *failure)
{
	struct krp_run *child = krp_run_of(lane);

	while (!wait_event_idle_timeout(child->settled,
					krp_run_state(child) == KRP_STATE_FINISHED, HZ))
		if (!READ_ONCE(child->stuck))
			krp_run_alive(krp_run_of(end));
	krp_run_alive(krp_run_of(end));
	*failure = child->result.failure;
	atomic_dec(lanes_of(end));
	krp_run_put(child);
}
