// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "../base/pattern.h"
#include "qp_group.h"

/* How often worker 0 adds up the others' counters. */
#define KRP_TALLY_NS	(50 * NSEC_PER_MSEC)

struct worker {
	struct krp_ep *ep;
	u32 reached;		/* enum krp_milestone */
	u64 tallied[KRP_NUM_COUNTERS];	/* what worker 0 has added of its counters so far */
};

struct krp_qp_group {
	u32 passed;		/* the latest milestone that all have reached */
	bool failed;
	struct krp_failure *verdict;	/* by worker; worker 0's place is scratch space */

	/* Only worker 0 writes these. */
	bool stop_passed_on;
	u64 tallied_at;
	u32 count;
	struct worker worker[];
};

static bool leads(const struct krp_ep *ep)
{
	return ep->group && !ep->worker;
}

static int add_worker(struct krp_ep *ep)
{
	struct krp_qp_group *group = ep->group;
	struct krp_ep *other;
	int ret = ep->engine->worker_create(ep, &other);

	if (ret)
		return ret;
	other->result->spec = ep->result->spec;
	other->direct = ep->direct;
	other->rounds = ep->rounds;
	other->shared = ep->shared;
	other->srq = ep->srq;
	other->group = group;
	other->worker = group->count;
	other->token = ep->token + other->worker;
	/* Data that reaches the wrong worker must fail validation. io's says whose it is. */
	other->seed = krp_test_is(krp_spec_of(ep), KRP_TEST_STORAGE) ?
		      ep->seed : krp_mix(ep->seed + other->worker);
	other->inbox.types = BIT(KRP_MSG_REQUEST) | BIT(KRP_MSG_REPLY);
	group->worker[other->worker].ep = other;

	ret = ep->engine->worker_start(ep, other);
	group->count += !ret;
	return ret;
}

int krp_qp_group_start(struct krp_ep *ep)
{
	u32 count = krp_spec_of(ep)->qps;
	struct krp_qp_group *group;
	int ret = 0;

	if (count == 1)
		return 0;
	group = krp_calloc(1, sizeof(*group) + count * sizeof(*group->worker));
	if (group)
		group->verdict = krp_calloc(count, sizeof(*group->verdict));
	if (!group || !group->verdict) {
		krp_free(group);
		return krp_fail(ep, -ENOMEM, KRP_NEXT_MEMORY, "no memory for %u queue pairs",
				count);
	}
	group->worker[group->count++].ep = ep;
	ep->group = group;
	while (!ret && group->count < count) {
		ret = add_worker(ep);
		if (!ret)
			ret = krp_tick(ep);
	}
	return ret;
}

static void reach(struct krp_ep *ep, enum krp_milestone milestone)
{
	/* Pairs with all_reached(). */
	smp_store_release(&ep->group->worker[ep->worker].reached, milestone);
	ep->engine->wake(ep->group->worker[0].ep);
}

static bool all_reached(const struct krp_qp_group *group, enum krp_milestone milestone)
{
	u32 i;

	for (i = 1; i < group->count; i++)
		/* Pairs with reach(). */
		if (smp_load_acquire(&group->worker[i].reached) < milestone)
			return false;
	return true;
}

/* The workers of a large group sleep for longer, or their idle wake-ups would fill a small host. */
u64 krp_qp_group_sleep_ns(const struct krp_ep *ep)
{
	return KRP_SLEEP_NS * (ep->worker ? 1 + krp_spec_of(ep)->qps / 32 : 1);
}

/* Waiting for a worker counts as progress: that worker has a time limit of its own. */
static int pause_briefly(struct krp_ep *ep)
{
	ep->engine->sleep(ep, krp_qp_group_sleep_ns(ep));
	return krp_tick(ep);
}

static int await_all(struct krp_ep *ep, enum krp_milestone milestone)
{
	return krp_until(all_reached(ep->group, milestone), pause_briefly(ep));
}

int krp_qp_group_connected(struct krp_ep *ep)
{
	if (leads(ep))
		return await_all(ep, KRP_WORKER_CONNECTED);
	if (ep->group)
		reach(ep, KRP_WORKER_CONNECTED);
	return 0;
}

int krp_qp_group_barrier(struct krp_ep *ep, enum krp_milestone milestone)
{
	struct krp_qp_group *group = ep->group;
	int ret;
	u32 i;

	if (!group)
		return 0;
	if (!leads(ep)) {
		reach(ep, milestone);
		return krp_until(READ_ONCE(group->passed) >= milestone, pause_briefly(ep));
	}
	ret = await_all(ep, milestone);
	if (ret)
		return ret;
	WRITE_ONCE(group->passed, milestone);
	for (i = 1; i < group->count; i++)
		ep->engine->wake(group->worker[i].ep);
	return 0;
}

static u64 combine(enum krp_counter counter, u64 ours, u64 theirs, u64 tallied)
{
	switch (counter) {
	case KRP_CNT_ELAPSED_NS:
		return ours;
	case KRP_CNT_DMA_FIRST:
		return !ours || (theirs && theirs < ours) ? theirs : ours;
	case KRP_CNT_DMA_LAST:
	case KRP_CNT_STALE_KEYS_MAX:
		return max_t(u64, ours, theirs);
	default:
		return ours + theirs - tallied;
	}
}

static void tally(struct krp_ep *ep)
{
	struct krp_qp_group *group = ep->group;
	struct worker *worker;
	unsigned int i;

	group->tallied_at = ep->loop.now;
	for (worker = group->worker + 1; worker < group->worker + group->count; worker++) {
		for (i = 0; i < KRP_NUM_COUNTERS; i++) {
			u64 theirs = READ_ONCE(worker->ep->result->local.counter[i]);

			krp_set_count(ep, i, combine(i, ep->result->local.counter[i], theirs,
						     worker->tallied[i]));
			worker->tallied[i] = theirs;
		}
	}
}

static void pass_stop_on(struct krp_ep *ep)
{
	struct krp_qp_group *group = ep->group;
	int why = krp_why_stop(ep);
	u32 i;

	if (!why || group->stop_passed_on)
		return;
	group->stop_passed_on = true;
	for (i = 1; i < group->count; i++)
		ep->engine->worker_stop(group->worker[i].ep, why);
}

int krp_qp_group_watch(struct krp_ep *ep)
{
	struct krp_qp_group *group = ep->group;

	if (leads(ep)) {
		pass_stop_on(ep);
		if (ep->loop.now - group->tallied_at > KRP_TALLY_NS)
			tally(ep);
	}
	/*
	 * A worker that was told to stop reports that, and not another worker's failure. The
	 * acquire pairs with krp_qp_group_gather().
	 */
	if (!smp_load_acquire(&group->failed) || krp_why_stop(ep))
		return 0;
	return krp_fail_as(ep, KRP_REASON_WORKER_FAILED, "repeat the run with qps=1",
			   "another queue pair of the run failed");
}

void krp_qp_group_report(struct krp_ep *ep)
{
	if (!ep->worker)
		return;
	ep->group->verdict[ep->worker] = ep->result->failure;
	/* A stop is no failure, and each of the other workers is told of it anyway. */
	if (ep->result->failure.err && ep->result->failure.err != -ECANCELED)
		WRITE_ONCE(ep->group->failed, true);
	reach(ep, KRP_WORKER_DECIDED);
}

/* The run's time is from the first worker's start to the last one's end. */
static void merge_times(struct krp_ep *ep)
{
	struct krp_result *result = ep->result;
	u64 first = ep->clock.started_at, last = first + result->local.counter[KRP_CNT_ELAPSED_NS];
	u32 i;

	for (i = 1; i < ep->group->count; i++) {
		const struct krp_ep *other = ep->group->worker[i].ep;
		u64 elapsed = other->result->local.counter[KRP_CNT_ELAPSED_NS];

		if (!other->clock.started)
			continue;
		krp_histogram_merge(&result->latency, &other->result->latency);
		krp_histogram_merge(&result->read_latency, &other->result->read_latency);
		krp_histogram_merge(&result->write_latency, &other->result->write_latency);
		first = min_t(u64, first, other->clock.started_at);
		last = max_t(u64, last, other->clock.started_at + elapsed);
	}
	if (ep->clock.started)
		krp_set_count(ep, KRP_CNT_ELAPSED_NS, last - first);
}

void krp_qp_group_gather(struct krp_ep *ep)
{
	struct krp_qp_group *group = ep->group;
	u32 i;

	if (!leads(ep))
		return;
	if (!ep->evidence.own[KRP_STAGE_TEST].err && !ep->evidence.peer.err)
		await_all(ep, KRP_WORKER_DECIDED);
	while (!all_reached(group, KRP_WORKER_DECIDED)) {
		pass_stop_on(ep);
		/* A worker that sees this must see the stop too. */
		smp_store_release(&group->failed, true);
		ep->engine->sleep(ep, KRP_SLEEP_NS);
	}
	tally(ep);
	merge_times(ep);
	for (i = 1; i < group->count; i++)
		ep->status.leaving |= group->worker[i].ep->status.leaving;
	ep->evidence.workers = &group->verdict[1];
	ep->evidence.num_workers = group->count - 1;
}

void krp_qp_group_join(struct krp_ep *ep)
{
	struct krp_qp_group *group = ep->group;
	u32 i;

	for (i = 1; leads(ep) && i < group->count; i++) {
		struct krp_failure *late = &group->verdict[0];

		/* A worker that had passed can still fail in its teardown. */
		ep->engine->worker_join(ep, group->worker[i].ep, late);
		if (late->err && !group->verdict[i].err)
			group->verdict[i] = *late;
	}
}

void krp_qp_group_free(struct krp_ep *ep)
{
	if (!leads(ep))
		return;
	ep->evidence.num_workers = 0;
	krp_free(ep->group->verdict);
	krp_free(ep->group);
	ep->group = NULL;
}
