// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Runs a probe's program, turn by turn, until it ends or something fails. */
#include "../explain.h"
#include "../link.h"
#include "probe.h"
#include "runs.h"

struct loop {
	u32 first_step;
	u32 rounds_left;
	u32 round_at;		/* where this round's observations begin */
	u32 kept_at;		/* and those of the latest round that was kept */
	u32 kept_len;
};

static int order(struct krp_probe *probe, enum krp_probe_order what)
{
	return krp_probe_ask(probe, &(struct krp_probe_command){ .order = what });
}

static int change_region(struct krp_probe *probe, const struct krp_probe_step *step)
{
	struct krp_probe_command command = {
		.order = krp_step_maps(step) ? KRP_ORDER_MAP :
			 step->verb == KRP_DO_REG ? KRP_ORDER_RENEW :
			 step->verb == KRP_DO_INV ? KRP_ORDER_INVALIDATE : KRP_ORDER_FREE,
		.step = probe->step,
		.region = step->region % KRP_PROBE_REGIONS,
		.rights = step->arg[KRP_ARG_RIGHTS],
		.age = step->arg[KRP_ARG_AGE],
		.layout = step->layout,
	};
	u32 index = probe->queued;
	int ret;

	if (step->region >= KRP_PROBE_REGIONS)
		return krp_probe_ask(probe, &command);
	ret = krp_probe_obey(probe, &command);
	if (probe->queued > index)
		probe->wr[index].flags = (step->arg[KRP_ARG_QUIET] ? 0 : KRP_PROBE_SIGNALED) |
					 (step->arg[KRP_ARG_FENCE] ? KRP_PROBE_FENCE : 0);
	return ret;
}

static int post_receives(struct krp_probe *probe, const struct krp_probe_step *step)
{
	u32 region = step->region - KRP_PROBE_REGIONS, len = probe->theirs[region].len;

	return krp_probe_ask(probe, &(struct krp_probe_command){
		.order = KRP_ORDER_RECEIVE,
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
		return krp_probe_cannot(probe, "does not offer those");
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
	struct krp_probe_wr *wr = krp_probe_queue(probe, KRP_PROBE_SEND), *before;

	wr->sges = 1;
	*wr->sge = probe->note;
	/* So that it tests nothing which the string does not ask for. */
	for (before = probe->wr; before < wr; before++)
		if (before->opcode == KRP_PROBE_READ || before->opcode == KRP_PROBE_READ_INV)
			wr->flags |= KRP_PROBE_FENCE;
	return order(probe, KRP_ORDER_EXPECT);
}

/* As ib_drain_sq() does, which would wait for ever for a lost marker. */
static int post_marker(struct krp_probe *probe)
{
	int ret = krp_probe_called(probe, KRP_CALL_MODIFY, probe->ops->to_error(probe), 0);

	krp_probe_queue(probe, KRP_PROBE_WRITE);
	return ret ?: krp_probe_post(probe);
}

static int end_turn(struct krp_probe *probe, const struct krp_probe_step *last, bool transfers)
{
	bool drains = last->verb == KRP_DO_DRAIN;
	int ret = last->barrier && !probe->refused ? queue_barrier(probe) : 0;

	ret = ret ?: krp_probe_post(probe);
	if (!ret && drains)
		ret = post_marker(probe);
	if (!ret && !probe->refused)
		ret = krp_probe_wait(probe, false);
	if (!ret && !probe->refused && (transfers || drains || last->barrier)) {
		ret = order(probe, drains ? KRP_ORDER_DRAIN :
			    probe->ended ? KRP_ORDER_ABORT : KRP_ORDER_SETTLE);
		if (!ret)
			krp_probe_scan(probe);
	}
	if (!ret)
		krp_probe_record(probe, &(struct krp_observation){ .kind = KRP_SEEN_TURN });
	return ret;
}

/* A round that went just as the one before is only counted. */
static void end_round(struct krp_probe *probe, struct loop *loop)
{
	struct krp_probe_log *log = &probe->end->result->probe;
	u32 len = log->count - loop->round_at;

	if (!len || len != loop->kept_len ||
	    memcmp(&log->seen[loop->kept_at], &log->seen[loop->round_at],
		   len * sizeof(*log->seen))) {
		loop->kept_at = loop->round_at;
		loop->kept_len = len;
	} else {
		log->count = loop->round_at;
		if (log->count == loop->kept_at + len)
			krp_probe_record(probe, &(struct krp_observation){
				.kind = KRP_SEEN_AGAIN, .len = len });
		log->seen[log->count - 1].count++;
	}
	loop->round_at = log->count;
	if (--loop->rounds_left)
		probe->step = loop->first_step;
}

static int direct(struct krp_probe *probe)
{
	const struct krp_probe_program *program = probe->program;
	struct loop loop = {};
	bool transfers = false;
	int ret = 0;

	for (; probe->step < program->steps && !ret && !probe->ended; probe->step++) {
		const struct krp_probe_step *step = &program->step[probe->step];

		if (step->verb == KRP_DO_LOOP) {
			loop = (struct loop){ probe->step, step->arg[KRP_ARG_N],
					      probe->end->result->probe.count };
		} else if (step->verb == KRP_DO_END) {
			end_round(probe, &loop);
			ret = krp_tick(probe->end);
		} else {
			ret = begin_step(probe, step);
			transfers |= krp_step_transfers(step);
			if (ret || (step->chained && !probe->ended))
				continue;
			ret = end_turn(probe, step, transfers);
			transfers = false;
		}
	}
	return ret;
}

static int await_command(struct krp_probe *probe)
{
	return krp_await(probe->end, probe->commanded || krp_heard(probe->end, KRP_MSG_RESULT));
}

int krp_run_probe(struct krp_end *end)
{
	struct krp_probe *probe = end->probe;
	int ret;

	krp_enter(end, "probing");
	krp_clock_start(end);
	if (krp_is_client(end))
		return direct(probe);
	while (!(ret = await_command(probe)) && probe->commanded) {
		ret = krp_tick(end) ?: krp_probe_serve(probe);
		if (ret)
			break;
	}
	return ret;
}

static int begin(struct krp_end *end)
{
	if (!end->probe_ops)
		return krp_fail(end, -EOPNOTSUPP, "use the kernel engine",
				"this engine has no probes");
	end->probe = krp_calloc(1, sizeof(*end->probe));
	if (!end->probe)
		return krp_fail(end, -ENOMEM, "free some memory", "no memory for a probe");
	end->probe->end = end;
	end->probe->ops = end->probe_ops;
	return 0;
}

int krp_probe_connect(struct krp_end *end)
{
	struct krp_probe_command command = { .order = KRP_ORDER_SETUP };
	struct krp_probe *probe;
	int ret = begin(end);

	if (ret)
		return ret;
	probe = end->probe;
	probe->program = krp_calloc(1, sizeof(*probe->program));
	if (!probe->program)
		return krp_fail(end, -ENOMEM, "free some memory", "no memory for a probe");
	ret = krp_probe_parse(probe->program, krp_spec_of(end)->probe, &end->result->failure);
	if (ret)
		return ret;
	command.setup = probe->program->setup[0];
	ret = krp_probe_obey(probe, &command);
	command.setup = probe->program->setup[1];
	return ret ?: krp_probe_ask(probe, &command) ?: krp_link_connect(end->data);
}

static bool is_established(struct krp_link *link)
{
	struct krp_conn_status status;

	krp_conn_status(link, &status);
	return status.phase >= KRP_PHASE_UP;
}

int krp_probe_accept(struct krp_end *end)
{
	int ret = begin(end) ?: krp_await(end, end->probe->commanded);

	return ret ?: krp_probe_serve(end->probe) ?: krp_link_accept(end->data) ?:
	       krp_await(end, is_established(end->data));
}
