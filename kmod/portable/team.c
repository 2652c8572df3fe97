// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine.h"
#include "pattern.h"
#include "team.h"

/* Between lane 0's looks at the others' counters. */
#define KRP_TALLY_NS	(50 * NSEC_PER_MSEC)

enum stage { STAGE_NEW, STAGE_CONNECTED, STAGE_READY, STAGE_WARM, STAGE_DECIDED };

/* Which lane's account stands. A stop may be forgiven, so it must hide no other. */
enum weight { WEIGHT_NONE, WEIGHT_STOP, WEIGHT_HEARSAY, WEIGHT_FAULT };

struct lane {
	struct krp_end *end;
	u32 stage;		/* DECIDED publishes the next two, and the end's times */
	bool gave_up;		/* only because another lane had failed */
	struct krp_failure verdict;
	u64 tallied[KRP_NUM_COUNTERS];	/* lane 0's: what it has added so far */
};

struct krp_team {
	u32 passed;		/* the latest stage that all have reached */
	bool failed;

	/* Lane 0's. */
	bool halted;
	u64 tallied_at;
	u32 count;
	struct lane *lane;
};

static bool leads(const struct krp_end *end)
{
	return end->team && !end->lane;
}

static int add_lane(struct krp_end *end)
{
	struct krp_team *team = end->team;
	struct krp_end *other;
	int ret = krp_lane_create(end, &other);

	if (ret)
		return ret;
	other->result->spec = end->result->spec;
	other->team = team;
	other->lane = team->count;
	other->token = end->token + other->lane;
	/* So that data which strays from one lane to another is wrong data. */
	other->seed = krp_mix(end->seed + other->lane);
	other->inbox.types = BIT(KRP_MSG_REQUEST) | BIT(KRP_MSG_REPLY);
	team->lane[other->lane].end = other;

	ret = krp_lane_start(end, other);
	team->count += !ret;
	return ret;
}

int krp_team_start(struct krp_end *end)
{
	u32 count = krp_spec_of(end)->qps;
	struct krp_team *team;
	struct lane *lanes;
	int ret = 0;

	if (count == 1)
		return 0;
	team = krp_calloc(1, sizeof(*team));
	lanes = krp_calloc(count, sizeof(*lanes));
	if (!team || !lanes) {
		krp_free(team);
		krp_free(lanes);
		return krp_fail(end, -ENOMEM, KRP_NEXT_MEMORY, "no memory for %u queue pairs",
				count);
	}
	lanes[0].end = end;
	*team = (struct krp_team){ .count = 1, .lane = lanes };
	end->team = team;
	while (!ret && team->count < count)
		ret = add_lane(end) ?: krp_tick(end);
	return ret;
}

static void reach(struct krp_end *end, enum stage stage)
{
	/* Pairs with all_reached(). */
	smp_store_release(&end->team->lane[end->lane].stage, stage);
	krp_engine_wake(end->team->lane[0].end);
}

static bool all_reached(const struct krp_team *team, enum stage stage)
{
	u32 i;

	for (i = 1; i < team->count; i++)
		/* Pairs with reach(). */
		if (smp_load_acquire(&team->lane[i].stage) < stage)
			return false;
	return true;
}

/* Waiting for a lane counts as progress: that lane has a time limit of its own. */
static int nap(struct krp_end *end)
{
	krp_engine_sleep(end, KRP_NAP_NS);
	return krp_tick(end);
}

static int await_all(struct krp_end *end, enum stage stage)
{
	int ret = 0;

	while (!ret && !all_reached(end->team, stage))
		ret = nap(end);
	return ret;
}

int krp_team_connected(struct krp_end *end)
{
	if (leads(end))
		return await_all(end, STAGE_CONNECTED);
	if (end->team)
		reach(end, STAGE_CONNECTED);
	return 0;
}

static int meet_at(struct krp_end *end, enum stage stage)
{
	struct krp_team *team = end->team;
	int ret = 0;
	u32 i;

	if (leads(end)) {
		ret = await_all(end, stage);
		if (ret)
			return ret;
		WRITE_ONCE(team->passed, stage);
		for (i = 1; i < team->count; i++)
			krp_engine_wake(team->lane[i].end);
	} else if (team) {
		reach(end, stage);
		while (!ret && READ_ONCE(team->passed) < stage)
			ret = nap(end);
	}
	return ret;
}

int krp_team_ready(struct krp_end *end)
{
	return meet_at(end, STAGE_READY);
}

int krp_team_warm(struct krp_end *end)
{
	return meet_at(end, STAGE_WARM);
}

static u64 combine(enum krp_counter counter, u64 ours, u64 theirs, u64 tallied)
{
	switch (counter) {
	case KRP_CNT_ELAPSED_NS:
		return ours;
	case KRP_CNT_DMA_FIRST:
		return ours && theirs ? min_t(u64, ours, theirs) : ours ?: theirs;
	case KRP_CNT_DMA_LAST:
	case KRP_CNT_STALE_KEYS_MAX:
		return max_t(u64, ours, theirs);
	default:
		return ours + theirs - tallied;
	}
}

static void tally(struct krp_end *end)
{
	struct krp_team *team = end->team;
	struct lane *lane;
	unsigned int i;

	team->tallied_at = end->now;
	for (lane = team->lane + 1; lane < team->lane + team->count; lane++) {
		for (i = 0; i < KRP_NUM_COUNTERS; i++) {
			u64 theirs = READ_ONCE(lane->end->result->local.counter[i]);

			krp_set_count(end, i, combine(i, end->result->local.counter[i], theirs,
						      lane->tallied[i]));
			lane->tallied[i] = theirs;
		}
	}
}

static void pass_stop_on(struct krp_end *end)
{
	struct krp_team *team = end->team;
	int why = krp_engine_stopped(end);
	u32 i;

	if (!why || team->halted)
		return;
	team->halted = true;
	for (i = 1; i < team->count; i++)
		krp_lane_stop(team->lane[i].end, why);
}

int krp_team_watch(struct krp_end *end)
{
	struct krp_team *team = end->team;

	if (!team || end->closing)
		return 0;
	if (leads(end)) {
		pass_stop_on(end);
		if (end->now - team->tallied_at > KRP_TALLY_NS)
			tally(end);
	}
	/* Lanes that were stopped together each end for that reason. */
	if (!READ_ONCE(team->failed) || krp_engine_stopped(end))
		return 0;
	if (!end->result->failure.err)
		team->lane[end->lane].gave_up = true;
	return krp_fail_as(end, KRP_CERTAIN_LOST, -ECONNRESET, "repeat the run with qps=1",
			   "another queue pair of the run failed");
}

void krp_team_report(struct krp_end *end)
{
	if (!end->lane)
		return;
	end->team->lane[end->lane].verdict = end->result->failure;
	if (end->result->failure.err)
		WRITE_ONCE(end->team->failed, true);
	reach(end, STAGE_DECIDED);
}

static unsigned int weigh(const struct krp_end *end, const struct krp_failure *failure,
			  bool gave_up)
{
	if (!failure->err)
		return WEIGHT_NONE;
	if (failure->err == -ECANCELED)
		return WEIGHT_STOP;
	if (failure->certainty == KRP_CERTAIN_LOST &&
	    (gave_up || failure->end != krp_spec_of(end)->role))
		return WEIGHT_HEARSAY;
	return WEIGHT_FAULT + failure->certainty;
}

static void adopt(struct krp_end *end, const struct krp_failure *theirs, u32 lane)
{
	struct krp_failure *ours = &end->result->failure;
	struct krp_text text;

	krp_forget_failure(end);
	*ours = *theirs;
	text = krp_text_on(ours->step, sizeof(ours->step));
	krp_text_add(&text, "%s (QP %u)", theirs->step, lane + 1);
}

void krp_team_gather(struct krp_end *end)
{
	struct krp_result *result = end->result;
	struct krp_team *team = end->team;
	u64 first = end->started_at, last = first + result->local.counter[KRP_CNT_ELAPSED_NS];
	unsigned int heaviest, weight;
	u32 i;

	if (!leads(end))
		return;
	if (!result->failure.err && !end->inbox.failure.err)
		await_all(end, STAGE_DECIDED);
	while (!all_reached(team, STAGE_DECIDED)) {
		WRITE_ONCE(team->failed, true);
		pass_stop_on(end);
		krp_engine_sleep(end, KRP_NAP_NS);
	}

	tally(end);
	heaviest = weigh(end, &result->failure, team->lane[0].gave_up);
	for (i = 1; i < team->count; i++) {
		const struct lane *lane = &team->lane[i];
		const struct krp_end *other = lane->end;

		weight = weigh(end, &lane->verdict, lane->gave_up);
		if (weight > heaviest) {
			heaviest = weight;
			adopt(end, &lane->verdict, i);
			/* Only we hear whether the peer hung up because it had timed out. */
			end->collapsed = other->collapsed && lane->verdict.err == -EIO &&
					 lane->verdict.certainty <= KRP_CERTAIN_SUSPECT;
		}
		if (!other->running)
			continue;
		krp_histogram_merge(&result->latency, &other->result->latency);
		first = min_t(u64, first, other->started_at);
		last = max_t(u64, last,
			     other->started_at + other->result->local.counter[KRP_CNT_ELAPSED_NS]);
	}
	end->hearsay = heaviest == WEIGHT_HEARSAY;
	if (end->running)
		krp_set_count(end, KRP_CNT_ELAPSED_NS, last - first);
}

void krp_team_disband(struct krp_end *end)
{
	struct krp_team *team = end->team;
	struct krp_failure late;
	u32 i;

	if (!leads(end))
		return;
	for (i = 1; i < team->count; i++) {
		bool passed = !team->lane[i].verdict.err;

		krp_lane_join(end, team->lane[i].end, &late);
		if (passed && late.err && !end->result->failure.err)
			adopt(end, &late, i);
	}
	end->team = NULL;
	krp_free(team->lane);
	krp_free(team);
}
