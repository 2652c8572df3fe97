// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* An endpoint's failures, its log and the clock of its measured part. */
#include "qp_group.h"

struct krp_failure *krp_next_failure(struct krp_ep *ep, enum krp_certainty certainty)
{
	struct krp_failure *failure = &ep->evidence.own[ep->evidence.stage];

	if (failure->certainty >= certainty)
		return failure;
	memset(failure, 0, sizeof(*failure));
	failure->end = krp_spec_of(ep)->role;
	snprintf(failure->step, sizeof(failure->step), "%s", ep->phase);
	return failure;
}

int krp_fail(struct krp_ep *ep, int err, const char *next, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	err = krp_failure_vset(krp_next_failure(ep, KRP_CERTAIN_CAUSE), krp_reason_of_errno(err),
			       err, next, fmt, args);
	va_end(args);
	return err;
}

int krp_fail_as(struct krp_ep *ep, enum krp_reason reason, const char *next, const char *fmt, ...)
{
	va_list args;
	int err;

	va_start(args, fmt);
	err = krp_failure_vset(krp_next_failure(ep, krp_reason_certainty(reason)), reason, 0, next,
			       fmt, args);
	va_end(args);
	return err;
}

void krp_set_phase(struct krp_ep *ep, const char *phase)
{
	char line[80];

	ep->phase = phase;
	if (!krp_has(ep, KRP_F_DEBUG) && !(ep->engine->debug && READ_ONCE(*ep->engine->debug)))
		return;
	snprintf(line, sizeof(line), "%s: %s", krp_role_name(krp_spec_of(ep)->role), phase);
	ep->engine->log(ep, line);
}

int krp_begin(struct krp_ep *ep)
{
	int ret = krp_qp_group_barrier(ep, KRP_WORKER_READY);

	if (ret)
		return ret;
	ep->clock.warming = krp_spec_of(ep)->warmup << krp_has(ep, KRP_REQ_DUPLEX);
	krp_clock_start(ep);
	return 0;
}

int krp_resume(struct krp_ep *ep, u64 done)
{
	int ret;

	if (done != krp_spec_of(ep)->warmup)
		return 0;
	ret = krp_qp_group_barrier(ep, KRP_WORKER_WARM);
	krp_clock_start(ep);
	return ret;
}

void krp_clock_start(struct krp_ep *ep)
{
	ep->clock.started = true;
	ep->clock.running = true;
	ep->clock.started_cpu = ep->engine->cpu_now();
	ep->loop.now = krp_now(ep);
	ep->clock.started_at = ep->rounds.started_at ?: ep->loop.now;
	krp_set_count(ep, KRP_CNT_ELAPSED_NS, ep->loop.now - ep->clock.started_at);
}

void krp_clock_stop(struct krp_ep *ep)
{
	if (!ep->clock.running)
		return;
	ep->clock.running = false;
	krp_set_count(ep, KRP_CNT_ELAPSED_NS, krp_now(ep) - ep->clock.started_at);
	krp_count(ep, KRP_CNT_CPU_NS, ep->engine->cpu_now() - ep->clock.started_cpu);
}

int krp_why_stop(struct krp_ep *ep)
{
	int why = ep->engine->stopped(ep);

	return !why && ep->inbox.stopped ? -ECANCELED : why;
}

u64 krp_more(const struct krp_ep *ep, u64 begun)
{
	const struct krp_spec *spec = krp_spec_of(ep);

	if (krp_spec_is_endless(spec) && (ep->loop.stop_at || ep->inbox.status.last))
		return 0;
	if (begun < spec->warmup)
		return spec->warmup - begun;
	if (spec->duration_ms &&
	    ep->loop.now - ep->clock.started_at >= spec->duration_ms * NSEC_PER_MSEC)
		return 0;
	return spec->count ? spec->count - min_t(u64, begun - spec->warmup, spec->count) : U64_MAX;
}
