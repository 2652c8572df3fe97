// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Carries out a probe's commands at either end. At the target they come from a stranger. */
#include "../explain.h"
#include "../link.h"
#include "probe.h"

/* Changes that one scan lists, before it gives the rest as one digest. */
#define CHANGES_LISTED	320
#define INLINE_STEP	16

static bool continues(const struct krp_observation *last, const struct krp_observation *seen)
{
	return (seen->kind == KRP_SEEN_SENT || seen->kind == KRP_SEEN_RECEIVED) &&
	       last->kind == seen->kind && last->target == seen->target &&
	       last->code == seen->code && last->len == seen->len && last->value == seen->value &&
	       last->at + last->count == seen->at;
}

void krp_probe_record(struct krp_probe *probe, const struct krp_observation *seen)
{
	struct krp_probe_log *log = &probe->end->result->probe;
	struct krp_observation entry = *seen;

	entry.step = probe->step;
	entry.target |= !krp_is_client(probe->end);
	if (seen->kind == KRP_SEEN_ERRNO)
		probe->refused = true;
	if (probe->refused || seen->kind == KRP_SEEN_SILENCE ||
	    ((seen->kind == KRP_SEEN_SENT || seen->kind == KRP_SEEN_RECEIVED) && seen->code))
		probe->ended = true;

	if (log->count && continues(&log->seen[log->count - 1], &entry))
		log->seen[log->count - 1].count += entry.count;
	else if (log->count < KRP_OBSERVATIONS_MAX)
		log->seen[log->count++] = entry;
	else
		log->full = true;
	probe->ended |= log->full;
}

int krp_probe_called(struct krp_probe *probe, enum krp_call call, int ret, u32 request)
{
	if (ret <= 0)
		return ret;
	krp_probe_record(probe, &(struct krp_observation){
		.kind = KRP_SEEN_ERRNO, .code = call, .at = request, .value = ret });
	return 0;
}

int krp_probe_cannot(struct krp_probe *probe, const char *what)
{
	struct krp_end *end = probe->end;

	return krp_fail(end, -EOPNOTSUPP, "leave that out of the probe", "%s in the %s engine %s",
			end->result->local.host.device, end->result->local.host.engine, what);
}

/* A key for all of memory has no bounds but these. */
int krp_probe_check_range(struct krp_probe *probe, const struct krp_probe_region *region,
			  const struct krp_probe_series *series, bool exactly)
{
	long long slack = exactly || krp_layout_is_raw(&region->layout) ? 0 : KRP_PROBE_OVERSHOOT;
	struct krp_probe_range last;

	if (krp_series_is_sound(series) && region->len && series->offset >= -slack) {
		last = krp_series_request(series, series->count - 1);
		if (last.offset + last.len <= region->len + slack)
			return 0;
	}
	return krp_fail(probe->end, -EINVAL, "use a smaller len=, n= or offset",
			"step %u of the probe reaches more than %lld bytes out of a region of %u",
			probe->step + 1, slack, region->len);
}

/* Reports what has changed, and puts the pattern back. */
void krp_probe_scan(struct krp_probe *probe)
{
	struct krp_end *end = probe->end;
	bool target = !krp_is_client(end);
	struct krp_observation change = {};
	struct krp_conn_status status;
	u32 listed = 0;

	krp_conn_status(&end->second, &status);
	if (status.event)
		krp_probe_record(probe, &(struct krp_observation){
			.kind = KRP_SEEN_EVENT, .code = status.event - 1 });
	probe->ops->sync(probe, true);
	while (krp_probe_next_change(end->seed, target, probe->memory, probe->setup.memory,
				     change.at + change.len, listed++ == CHANGES_LISTED, &change)) {
		krp_probe_record(probe, &change);
		krp_probe_fill(end->seed, krp_probe_position(target, change.at),
			       probe->memory + change.at, change.len);
	}
	probe->ops->sync(probe, false);
}

static int check_setup(struct krp_probe *probe)
{
	const struct krp_probe_setup *setup = &probe->setup;
	bool client = krp_is_client(probe->end);
	const u64 *limit = probe->limit;

	if (setup->sges > limit[client ? KRP_LIMIT_SEND_SGES : KRP_LIMIT_RECV_SGES])
		return krp_probe_cannot(probe, "has fewer SGEs");
	if (setup->depth > limit[KRP_LIMIT_WRS] || setup->depth + 2 > limit[KRP_LIMIT_CQES])
		return krp_probe_cannot(probe, "has shorter queues");
	if ((setup->flags & KRP_SETUP_SRQ) && setup->depth > limit[KRP_LIMIT_SRQ_WRS])
		return krp_probe_cannot(probe, "has no shared receive queue of that depth");
	if (setup->place && !krp_probe_can(probe, KRP_CAN_DMA))
		return krp_probe_cannot(probe, "has no DMA addresses to place memory by");
	if (setup->poll && !krp_probe_can(probe, KRP_CAN_KERNEL))
		return krp_probe_cannot(probe, "has no polling contexts");
	return 0;
}

static void record_limit(struct krp_probe *probe, enum krp_limit limit)
{
	krp_probe_record(probe, &(struct krp_observation){
		.kind = KRP_SEEN_LIMIT, .code = limit, .value = probe->limit[limit] });
}

static int set_up(struct krp_probe *probe, const struct krp_probe_setup *setup)
{
	struct krp_end *end = probe->end;
	unsigned int i;
	int ret;

	probe->setup = *setup;
	probe->ops->describe(probe);
	probe->limit[KRP_LIMIT_SEED] = end->seed;
	ret = check_setup(probe);
	if (ret)
		return ret;
	probe->wr = krp_calloc(setup->depth, sizeof(*probe->wr));
	probe->sge = krp_calloc(setup->depth, setup->sges * sizeof(*probe->sge));
	probe->inlined = krp_calloc(setup->depth, setup->inline_bytes + 1);
	if (!probe->wr || !probe->sge || !probe->inlined)
		return krp_fail(end, -ENOMEM, "free some memory", "no memory for a probe");
	ret = probe->ops->create(probe);
	if (ret)
		return ret;

	krp_probe_fill(end->seed, krp_probe_position(!krp_is_client(end), 0), probe->memory,
		       setup->memory);
	probe->ops->sync(probe, false);
	for (i = 0; i < KRP_NUM_LIMITS; i++)
		if (probe->limit[i])
			record_limit(probe, i);
	return krp_tick(end);
}

/* No attribute tells how much can go inline, so this asks for less until it is granted. */
int krp_probe_build(struct krp_link *link)
{
	struct krp_probe *probe = link->end->probe;
	u32 bytes = probe->setup.inline_bytes;
	int ret;

	krp_conn_describe(link);
	/* Its completions are the probe's to poll. */
	link->broken = true;
	while ((ret = probe->ops->create_qp(probe, bytes)) > 0 && bytes)
		bytes = (bytes - 1) / INLINE_STEP * INLINE_STEP;
	if (ret > 0)
		return krp_fail(link->end, ret == ENOMEM ? -ENOMEM : -EIO, KRP_NEXT_REPORT,
				"%s refuses a queue pair of %u requests with %u SGEs, within its limits: %s",
				link->end->result->local.host.device, probe->setup.depth,
				probe->setup.sges, krp_errno_name(-ret));
	probe->limit[KRP_LIMIT_INLINE] = min_t(u64, probe->limit[KRP_LIMIT_INLINE],
					       probe->setup.inline_bytes);
	if (probe->limit[KRP_LIMIT_INLINE])
		record_limit(probe, KRP_LIMIT_INLINE);
	return ret;
}

void krp_probe_close(struct krp_end *end)
{
	struct krp_probe *probe = end->probe;

	if (!probe)
		return;
	if (probe->rig)
		probe->ops->disconnect(probe);
	krp_link_close(&end->second);
	if (probe->rig)
		probe->ops->destroy(probe);
	krp_free(probe->inlined);
	krp_free(probe->sge);
	krp_free(probe->wr);
	krp_free(probe->program);
	krp_free(probe);
	end->probe = NULL;
}

static u32 possible_rights(const struct krp_probe *probe, u32 rights)
{
	if (!krp_probe_can(probe, KRP_CAN_ATOMIC))
		rights &= ~KRP_RIGHT_ATOMIC;
	return rights & KRP_PROBE_RIGHTS;
}

static void queue_registration(struct krp_probe *probe, const struct krp_probe_command *command)
{
	struct krp_probe_wr *wr = krp_probe_queue(probe, KRP_PROBE_REG);

	wr->region = command->region;
	wr->rights = possible_rights(probe, command->rights);
	wr->key = probe->region[command->region].rkey;
	probe->region[command->region].live = true;
}

static int check_layout(struct krp_probe *probe, const struct krp_probe_layout *layout)
{
	if ((layout->flags & KRP_LAYOUT_GLOBAL) && krp_spec_of(probe->end)->mode != KRP_MODE_DMA_MR)
		return krp_fail(probe->end, -EPERM, "start that end itself with mem_mode=dma_mr",
				"a probe cannot turn on the global key, which opens all memory");
	if (!krp_probe_can(probe, KRP_CAN_KERNEL))
		return (layout->flags & ~(KRP_LAYOUT_FOREIGN | KRP_LAYOUT_IOVA)) ||
		       layout->hole || layout->skip || layout->page != 4096 ||
		       layout->pages < krp_layout_pages(layout) ?
		       krp_probe_cannot(probe, "has no page lists or DMA keys") : 0;
	if (krp_layout_is_raw(layout))
		return 0;
	if (!krp_probe_can(probe, KRP_CAN_FAST_REG))
		return krp_probe_cannot(probe, "has no fast registration");
	if (!(probe->limit[KRP_LIMIT_PAGE_SIZES] & layout->page))
		return krp_probe_cannot(probe, "lacks that page size");
	if ((layout->flags & KRP_LAYOUT_GAPS) && !krp_probe_can(probe, KRP_CAN_GAPS))
		return krp_probe_cannot(probe, "has no regions with gaps");
	return 0;
}

static int map(struct krp_probe *probe, const struct krp_probe_command *command)
{
	struct krp_probe_region *region = &probe->region[command->region];
	const struct krp_probe_layout *layout = &command->layout;
	struct krp_observation seen = { .kind = KRP_SEEN_MAPPED };
	u32 elsewhere = layout->flags & (KRP_LAYOUT_FOREIGN | KRP_LAYOUT_MISPOST);
	int ret = check_layout(probe, layout);

	if (ret)
		return ret;
	/* A peer could be writing to it, and a driver may free the page list. */
	if (region->live && !krp_is_client(probe->end))
		return krp_fail(probe->end, -EINVAL, "invalidate the region first",
				"step %u of the probe maps a valid region of the target anew",
				probe->step + 1);
	region->layout = *layout;
	region->exists = false;
	region->len = 0;
	ret = probe->ops->map(probe, command->region, possible_rights(probe, command->rights),
			      &seen);
	if (ret)
		return krp_probe_called(probe, seen.code, ret, 0);
	krp_probe_record(probe, &seen);
	/* Nothing sensible can be posted for such a region. */
	if (!seen.len || seen.len > layout->len) {
		probe->ended = true;
		probe->refused = true;
		return 0;
	}
	region->len = seen.len;
	region->exists = !krp_layout_is_raw(layout);
	if (!region->exists || !krp_probe_can(probe, KRP_CAN_KERNEL))
		return 0;
	if (elsewhere == KRP_LAYOUT_FOREIGN)
		region->live = true;
	else
		queue_registration(probe, command);
	return 0;
}

static int change_key(struct krp_probe *probe, const struct krp_probe_command *command)
{
	struct krp_probe_region *region = &probe->region[command->region];
	int ret;

	if (!region->exists)
		return krp_explain_protocol(probe->end, "a command for a region that has no key");
	if (command->order == KRP_ORDER_FREE) {
		region->exists = false;
		region->live = false;
		return krp_probe_called(probe, KRP_CALL_FREE,
					probe->ops->release(probe, command->region), 0);
	}
	if (!krp_probe_can(probe, KRP_CAN_KERNEL))
		return krp_probe_cannot(probe, "has no keys that a request can change");
	if (command->order == KRP_ORDER_RENEW) {
		ret = probe->ops->renew(probe, command->region);
		if (!ret)
			queue_registration(probe, command);
		return krp_probe_called(probe, KRP_CALL_MAP, ret, 0);
	}
	if (probe->end->first.caps.quirks & KRP_QUIRK_NO_LOCAL_INV)
		return krp_probe_cannot(probe, "has no LOCAL_INV");
	krp_probe_queue(probe, KRP_PROBE_INV)->key = krp_key_aged(region->rkey, command->age);
	return 0;
}

static int receive(struct krp_probe *probe, const struct krp_probe_command *command)
{
	const struct krp_probe_region *region = &probe->region[command->region];
	const struct krp_probe_series *series = &command->series;
	bool note = command->order != KRP_ORDER_RECEIVE;
	int ret = note ? 0 : krp_probe_check_range(probe, region, series, false);

	if (ret)
		return ret;
	if (probe->receives + (note ? 1 : series->count) > probe->setup.depth ||
	    series->sges > probe->setup.sges ||
	    (command->age && krp_layout_is_raw(&region->layout)))
		return krp_explain_protocol(probe->end, "receives that its setup has no room for");
	return krp_probe_receive(probe, note ? NULL : region, series, command->age);
}

static int settle(struct krp_probe *probe, const struct krp_probe_command *command)
{
	int ret = 0;

	probe->ended |= command->order != KRP_ORDER_SETTLE;
	/* After an error a driver may be closing by itself, and refuse. It must still flush. */
	if (command->order == KRP_ORDER_ABORT)
		probe->ops->to_error(probe);
	if (command->order == KRP_ORDER_DRAIN)
		ret = krp_probe_called(probe, KRP_CALL_MODIFY, probe->ops->to_error(probe), 0);
	if (!ret && command->order == KRP_ORDER_DRAIN && !(probe->setup.flags & KRP_SETUP_SRQ))
		ret = receive(probe, command);
	ret = ret ?: krp_probe_wait(probe, true);
	if (!ret)
		krp_probe_scan(probe);
	return ret;
}

static bool changes_region(const struct krp_probe_command *command)
{
	return command->order == KRP_ORDER_MAP || command->order == KRP_ORDER_RENEW ||
	       command->order == KRP_ORDER_INVALIDATE || command->order == KRP_ORDER_FREE;
}

static bool is_sound(const struct krp_probe *probe, const struct krp_probe_command *command)
{
	if (command->order == KRP_ORDER_SETUP)
		return !probe->setup.memory && krp_setup_is_sound(&command->setup);
	/* A registration may then still be on its way, and the driver has yet to read its MR. */
	if (probe->ended && changes_region(command))
		return false;
	return probe->memory && command->order < KRP_NUM_ORDERS &&
	       command->region < KRP_PROBE_REGIONS && command->step < KRP_PROBE_STEPS &&
	       (command->order != KRP_ORDER_MAP ||
		krp_layout_is_sound(&command->layout, &probe->setup));
}

/* Requests for the send queue are left queued. */
int krp_probe_obey(struct krp_probe *probe, const struct krp_probe_command *command)
{
	if (!is_sound(probe, command))
		return krp_explain_protocol(probe->end, "a probe command that is out of range");
	probe->step = command->step;
	switch (command->order) {
	case KRP_ORDER_SETUP:
		return set_up(probe, &command->setup);
	case KRP_ORDER_MAP:
		return map(probe, command);
	case KRP_ORDER_RENEW:
	case KRP_ORDER_INVALIDATE:
	case KRP_ORDER_FREE:
		return change_key(probe, command);
	case KRP_ORDER_RECEIVE:
	case KRP_ORDER_EXPECT:
		return receive(probe, command);
	default:
		return settle(probe, command);
	}
}
