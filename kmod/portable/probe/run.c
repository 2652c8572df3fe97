// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Runs a probe's program, batch by batch, until it ends or something fails. */
#include "probe.h"

static int command_target(struct krp_probe *probe, enum krp_probe_cmd what)
{
	return krp_probe_command_target(probe, &(struct krp_probe_command){ .cmd = what });
}

static int change_region(struct krp_probe *probe, const struct krp_probe_step *step)
{
	struct krp_probe_command command = {
		.cmd = krp_step_maps(step) ? KRP_PROBE_CMD_MAP :
		       step->verb == KRP_DO_REG ? KRP_PROBE_CMD_RENEW :
		       step->verb == KRP_DO_INV ? KRP_PROBE_CMD_INVALIDATE : KRP_PROBE_CMD_FREE,
		.step = probe->step,
		.region = step->region % KRP_PROBE_REGIONS,
		.access = step->arg[KRP_ARG_RIGHTS],
		.age = step->arg[KRP_ARG_AGE],
		.layout = step->layout,
	};
	u32 index = probe->queued;
	int ret;

	if (step->region >= KRP_PROBE_REGIONS)
		return krp_probe_command_target(probe, &command);
	ret = krp_probe_execute(probe, &command);
	if (probe->queued > index)
		probe->wr[index].flags = (step->arg[KRP_ARG_QUIET] ? 0 : KRP_PROBE_SIGNALED) |
					 (step->arg[KRP_ARG_FENCE] ? KRP_PROBE_FENCE : 0);
	return ret;
}

static int post_receives(struct krp_probe *probe, const struct krp_probe_step *step)
{
	u32 region = step->region - KRP_PROBE_REGIONS, len = probe->theirs[region].len;

	return krp_probe_command_target(probe, &(struct krp_probe_command){
		.cmd = KRP_PROBE_CMD_RECEIVE,
		.region = region,
		.series = krp_step_series(step, true, len, len),
	});
}

static int make(struct krp_probe *probe, const struct krp_probe_step *step)
{
	enum krp_make what = step->arg[KRP_ARG_WHAT];

	if ((what == KRP_MAKE_SRQ && !probe->limit[KRP_LIMIT_SRQ_WRS]) ||
	    (what == KRP_MAKE_MRS && !krp_probe_can(probe, KRP_CAN_FAST_REG)) ||
	    (what == KRP_MAKE_INTEGRITY && !krp_probe_can(probe, KRP_CAN_INTEGRITY)))
		return krp_probe_unsupported(probe, "does not offer those");
	return krp_probe_called(probe, KRP_CALL_MAKE,
				probe->ops->make(probe, what, step->arg[KRP_ARG_N],
						 step->arg[KRP_ARG_PAGES]), 0);
}

static int begin_step(struct krp_probe *probe, const struct krp_probe_step *step)
{
	switch (step->verb) {
	case KRP_DO_SETUP:
	case KRP_DO_DRAIN:
		return 0;
	case KRP_DO_RECV:
		return post_receives(probe, step);
	case KRP_DO_MAKE:
		return make(probe, step);
	default:
		return krp_step_transfers(step) ? krp_probe_transfer(probe, step) :
						  change_region(probe, step);
	}
}

static int queue_barrier(struct krp_probe *probe)
{
	struct krp_probe_wr *wr = krp_probe_queue(probe, KRP_WR_SEND), *before;

	wr->sges = 1;
	*wr->sge = probe->barrier;
	/*
	 * Fence the barrier behind READs, so that it tests no ordering that the probe did not ask
	 * for.
	 */
	for (before = probe->wr; before < wr; before++)
		if (before->opcode == KRP_WR_READ || before->opcode == KRP_WR_READ_INV)
			wr->flags |= KRP_PROBE_FENCE;
	return command_target(probe, KRP_PROBE_CMD_EXPECT);
}

/* Posts a marker as ib_drain_sq() does, which we avoid since it hangs if the marker is lost. */
static int post_marker(struct krp_probe *probe)
{
	int ret = krp_probe_called(probe, KRP_CALL_MODIFY, probe->ops->to_error(probe), 0);

	krp_probe_queue(probe, KRP_WR_WRITE);
	if (ret)
		return ret;
	return krp_probe_post(probe);
}

static int end_batch(struct krp_probe *probe, const struct krp_probe_step *last, bool transfers)
{
	bool drains = last->verb == KRP_DO_DRAIN;
	int ret = last->barrier && !probe->refused ? queue_barrier(probe) : 0;

	if (!ret)
		ret = krp_probe_post(probe);
	if (!ret && drains)
		ret = post_marker(probe);
	if (!ret && !probe->refused)
		ret = krp_probe_wait(probe, false);
	if (!ret && !probe->refused && (transfers || drains || last->barrier)) {
		ret = command_target(probe, drains ? KRP_PROBE_CMD_DRAIN :
				     probe->ended ? KRP_PROBE_CMD_ABORT : KRP_PROBE_CMD_SETTLE);
		if (!ret)
			krp_probe_scan(probe);
	}
	if (!ret)
		krp_probe_record(probe, &(struct krp_observation){ .kind = KRP_SEEN_TURN });
	return ret;
}

static int run_program(struct krp_probe *probe)
{
	const struct krp_probe_program *program = probe->program;
	struct krp_probe_loop loop = {};
	bool transfers = false;
	int ret = 0;

	for (; probe->step < program->steps && !ret && !probe->ended; probe->step++) {
		const struct krp_probe_step *step = &program->step[probe->step];

		if (step->verb == KRP_DO_LOOP) {
			loop = krp_loop_begin(probe->log, probe->step, step->arg[KRP_ARG_N]);
		} else if (step->verb == KRP_DO_END) {
			probe->step = krp_loop_end_round(probe->log, &loop, probe->step);
			probe->ended = probe->log->full;
			ret = krp_tick(probe->ep);
		} else {
			ret = begin_step(probe, step);
			transfers |= krp_step_transfers(step);
			if (ret || (step->chained && !probe->ended))
				continue;
			ret = end_batch(probe, step, transfers);
			transfers = false;
		}
	}
	return ret;
}

static int run(struct krp_ep *ep)
{
	struct krp_probe *probe = ep->test_data;
	int ret;

	krp_set_phase(ep, "probing");
	krp_clock_start(ep);
	if (krp_is_client(ep))
		return run_program(probe);
	do {
		ret = krp_await(ep, probe->commanded || krp_heard(ep, KRP_MSG_RESULT));
		if (ret || !probe->commanded)
			return ret;
		ret = krp_tick(ep);
		if (!ret)
			ret = krp_probe_serve(probe);
	} while (!ret);
	return ret;
}

/* Both endpoints set up their memory and queues first, as the queue pair needs them. */
static int connect_client(struct krp_probe *probe)
{
	struct krp_probe_command command = { .cmd = KRP_PROBE_CMD_SETUP };
	struct krp_ep *ep = probe->ep;
	int ret;

	probe->program = krp_calloc(1, sizeof(*probe->program));
	if (!probe->program)
		return krp_fail(ep, -ENOMEM, "free some memory", "no memory for a probe");
	ret = krp_probe_parse(probe->program, krp_spec_of(ep)->probe, krp_failure_of(ep));
	if (ret)
		return ret;
	command.setup = probe->program->setup[0];
	ret = krp_probe_execute(probe, &command);
	if (ret)
		return ret;
	command.setup = probe->program->setup[1];
	ret = krp_probe_command_target(probe, &command);
	if (ret)
		return ret;
	return krp_conn_connect(ep->data);
}

static int connect_target(struct krp_probe *probe)
{
	struct krp_ep *ep = probe->ep;
	int ret = krp_await(ep, probe->commanded);

	if (ret)
		return ret;
	ret = krp_probe_serve(probe);
	if (ret)
		return ret;
	ret = krp_conn_accept(ep->data);
	if (ret)
		return ret;
	return krp_await(ep, krp_conn_state(ep->data).stage >= KRP_CM_UP);
}

static int connect_data(struct krp_ep *ep)
{
	struct krp_probe *probe;

	if (!ep->engine->probe)
		return krp_fail(ep, -EOPNOTSUPP, "use the kernel engine",
				"this engine has no probes");
	ep->result->probe = krp_calloc(1, sizeof(*ep->result->probe));
	probe = ep->result->probe ? krp_calloc(1, sizeof(*probe)) : NULL;
	if (!probe)
		return krp_fail(ep, -ENOMEM, "free some memory", "no memory for a probe");
	probe->ep = ep;
	probe->ops = ep->engine->probe;
	probe->log = ep->result->probe;
	ep->test_data = probe;
	return krp_is_client(ep) ? connect_client(probe) : connect_target(probe);
}

static void release(struct krp_ep *ep)
{
	struct krp_probe *probe = ep->test_data;

	if (!probe)
		return;
	krp_conn_close(&ep->data_conn);
	if (probe->res)
		probe->ops->destroy(probe);
	krp_free(probe->inlined);
	krp_free(probe->sge);
	krp_free(probe->wr);
	krp_free(probe->program);
	krp_free(probe);
	ep->test_data = NULL;
}

const struct krp_test_ops krp_test_probe = {
	.run = run,
	.connect = connect_data,
	.create_qp = krp_probe_create_qp,
	.receive = krp_probe_receive_message,
	.release = release,
};
