// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A probe's commands and answers on the control link. */
#include "../channel.h"
#include "../explain.h"
#include "probe.h"

#define WORDS (sizeof(struct krp_probe_command) / sizeof(u32))
#define SEEN_PER_MSG								\
	((KRP_WIRE_MSG_MAX - sizeof(struct krp_wire_header) -			\
	  sizeof(struct krp_wire_seen)) / sizeof(struct krp_wire_observation))

int krp_probe_ask(struct krp_probe *probe, const struct krp_probe_command *command)
{
	struct krp_end *end = probe->end;
	const u32 *word = (const u32 *)&probe->command;
	__be32 *out;
	void *body;
	size_t i;
	int ret = krp_channel_begin(&end->first, KRP_MSG_COMMAND, sizeof(*command), &body);

	if (ret)
		return ret;
	probe->command = *command;
	probe->command.step = probe->step;
	probe->commanded = true;
	for (i = 0, out = body; i < WORDS; i++)
		out[i] = cpu_to_be32(word[i]);
	return krp_channel_commit(&end->first, sizeof(*command), NULL) ?:
	       krp_await(end, !probe->commanded) ?: krp_tick(end);
}

int krp_probe_got_command(struct krp_end *end, const void *body, size_t len)
{
	struct krp_probe *probe = end->probe;
	const __be32 *in = body;
	size_t i;

	if (probe->commanded)
		return krp_explain_protocol(end, "a command before the last was answered");
	for (i = 0; i < WORDS; i++)
		((u32 *)&probe->command)[i] = be32_to_cpu(in[i]);
	probe->commanded = true;
	return 0;
}

static int send_seen(struct krp_probe *probe, u32 first, u32 count, bool last)
{
	const struct krp_probe_region *region = &probe->region[probe->command.region];
	const struct krp_observation *seen = &probe->end->result->probe.seen[first];
	size_t len = sizeof(struct krp_wire_seen) + count * sizeof(struct krp_wire_observation);
	struct krp_wire_observation *out;
	struct krp_wire_seen *head;
	void *body;
	int ret = krp_channel_begin(&probe->end->first, KRP_MSG_SEEN, len, &body);

	if (ret)
		return ret;
	head = body;
	/* The local DMA key and its addresses are no stranger's business. */
	if (!(region->layout.flags & KRP_LAYOUT_DMA) ||
	    krp_has(probe->end, KRP_F_OWN_CLIENT)) {
		head->addr = cpu_to_be64(region->addr);
		head->rkey = cpu_to_be32(region->rkey);
	}
	head->len = cpu_to_be32(region->len);
	head->count = cpu_to_be16(count);
	head->last = last;
	for (out = (struct krp_wire_observation *)(head + 1); count; count--, seen++)
		*out++ = (struct krp_wire_observation){
			.kind = seen->kind,
			.code = seen->code,
			.at = cpu_to_be32(seen->at),
			.len = cpu_to_be32(seen->len),
			.count = cpu_to_be32(seen->count),
			.value = cpu_to_be64(seen->value),
		};
	probe->commanded = !last;
	return krp_channel_commit(&probe->end->first, len, NULL);
}

/* Carries out the command that has come, and answers it. */
int krp_probe_serve(struct krp_probe *probe)
{
	struct krp_probe_log *log = &probe->end->result->probe;
	u32 first = 0, count;
	int ret;

	if (probe->command.region >= KRP_PROBE_REGIONS)
		return krp_explain_protocol(probe->end, "a command for an unknown region");
	ret = krp_probe_obey(probe, &probe->command);
	if (!ret && probe->queued)
		ret = krp_probe_post(probe) ?: krp_probe_wait(probe, false);
	while (!ret) {
		count = min_t(u32, log->count - first, SEEN_PER_MSG);
		ret = send_seen(probe, first, count, first + count == log->count);
		first += count;
		if (first == log->count)
			break;
	}
	log->count = 0;
	return ret;
}

static int take_region(struct krp_probe *probe, const struct krp_wire_seen *head)
{
	struct krp_probe_region *region = &probe->theirs[probe->command.region];

	if (probe->command.order == KRP_ORDER_MAP)
		region->layout = probe->command.layout;
	else if (probe->command.order != KRP_ORDER_RENEW)
		return 0;
	if (be32_to_cpu(head->len) > region->layout.len)
		return krp_explain_protocol(probe->end, "a region longer than was asked for");
	region->addr = be64_to_cpu(head->addr);
	region->rkey = be32_to_cpu(head->rkey);
	region->len = be32_to_cpu(head->len);
	if (!region->len) {
		probe->ended = true;
		probe->refused = true;
	}
	return 0;
}

int krp_probe_got_seen(struct krp_end *end, const void *body, size_t len)
{
	const struct krp_wire_seen *head = body;
	const struct krp_wire_observation *in = (const void *)(head + 1);
	struct krp_probe *probe = end->probe;
	u32 count = be16_to_cpu(head->count);

	if (!probe->commanded || len - sizeof(*head) < count * sizeof(*in))
		return krp_explain_protocol(end, "observations out of turn, or cut short");
	for (; count; count--, in++) {
		struct krp_observation seen = {
			.kind = in->kind,
			.target = 1,
			.code = in->code,
			.at = be32_to_cpu(in->at),
			.len = be32_to_cpu(in->len),
			.count = be32_to_cpu(in->count),
			.value = be64_to_cpu(in->value),
		};

		if (seen.kind >= KRP_SEEN_TURN)
			return krp_explain_protocol(end, "an observation of kind %u", seen.kind);
		if (seen.kind == KRP_SEEN_LIMIT && seen.code == KRP_LIMIT_CAN)
			probe->their_can = seen.value;
		krp_probe_record(probe, &seen);
	}
	if (!head->last)
		return 0;
	probe->commanded = false;
	return take_region(probe, head);
}
