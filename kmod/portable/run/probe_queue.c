// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A probe's requests on their way to the device, and its completions on their way to the log. */
#include "probe.h"

struct krp_probe_wr *krp_probe_queue(struct krp_probe *probe, enum krp_probe_opcode opcode)
{
	u32 index = probe->queued++;

	probe->wr[index] = (struct krp_probe_wr){
		.id = (probe->first_id + index) % KRP_PROBE_IDS,
		.opcode = opcode,
		.flags = KRP_PROBE_SIGNALED,
		.sge = &probe->sge[index * probe->setup.sges],
	};
	return &probe->wr[index];
}

int krp_probe_post(struct krp_probe *probe)
{
	u32 count = probe->queued - probe->posted, posted = count;
	int ret;

	if (!count || probe->refused)
		return 0;
	ret = krp_probe_guard(probe, &probe->wr[probe->posted], count, false);
	if (ret)
		return ret;
	ret = probe->ops->post_send(probe, &probe->wr[probe->posted], count, &posted);
	/* Inline data is the caller's again at once, so a driver that reads it late shows. */
	memset(probe->inlined, 0, probe->queued * probe->setup.inline_bytes);
	for (; posted; posted--)
		probe->awaited += !!(probe->wr[probe->posted++].flags & KRP_PROBE_SIGNALED);
	return krp_probe_called(probe, KRP_CALL_POST_SEND, ret, probe->posted);
}

/* Without a @region, one receive into the note. */
int krp_probe_receive(struct krp_probe *probe, const struct krp_probe_region *region,
		      const struct krp_probe_series *series, u32 age)
{
	u32 count = region ? series->count : 1, posted = count, i, k;
	int ret;

	for (i = 0; i < count; i++) {
		struct krp_probe_sge *sge = &probe->sge[i * probe->setup.sges];

		probe->wr[i] = (struct krp_probe_wr){
			.id = (probe->first_recv_id + probe->receives + i) % KRP_PROBE_IDS,
			.sges = region ? series->sges : 1,
			.sge = sge,
		};
		*sge = probe->note;
		for (k = 0; region && k < series->sges; k++) {
			struct krp_probe_range range = krp_series_sge(series, i, k);

			sge[k] = (struct krp_probe_sge){ region->local_addr + range.offset,
							 range.len,
							 krp_key_aged(region->lkey, age) };
		}
	}
	ret = krp_probe_guard(probe, probe->wr, count, true);
	if (ret)
		return ret;
	ret = probe->ops->post_recv(probe, probe->wr, count, &posted);
	probe->receives += posted;
	return krp_probe_called(probe, KRP_CALL_POST_RECV, ret, probe->receives);
}

/* Returns 1 + the region whose key it is, or 0. */
static u32 invalidated(struct krp_probe *probe, u32 key)
{
	u32 i;

	for (i = 0; i < KRP_PROBE_REGIONS; i++) {
		if (probe->region[i].exists && probe->region[i].rkey == key) {
			probe->region[i].live = false;
			return i + 1;
		}
	}
	return 0;
}

static void take(struct krp_probe *probe, const struct krp_probe_wc *wc)
{
	u32 first = wc->is_recv ? probe->first_recv_id : probe->first_id;
	u32 index = (wc->id - first) % KRP_PROBE_IDS;
	struct krp_probe_wr *wr = !wc->is_recv && index < probe->posted ? &probe->wr[index] : NULL;
	struct krp_observation seen = {
		.kind = wc->is_recv ? KRP_SEEN_RECEIVED : KRP_SEEN_SENT,
		.code = wc->status,
		.at = index,
		.count = 1,
		.value = wc->flags & (KRP_WC_OPCODE | KRP_WC_OTHER_QP),
	};

	if (!wc->status && wc->is_recv) {
		seen.len = wc->len;
		seen.value = wc->flags;
		if (wc->flags & KRP_WC_INV)
			seen.value |= (u64)invalidated(probe, wc->key) << 32;
		else if (wc->flags & KRP_WC_IMM)
			seen.value |= (u64)wc->key << 32;
	} else if (!wc->status && wr) {
		if (wr->opcode == KRP_PROBE_READ || wr->opcode == KRP_PROBE_READ_INV)
			seen.len = wc->len;
		if (wr->opcode == KRP_PROBE_INV)
			invalidated(probe, wr->key);
	}
	if (wr && !wr->completed) {
		wr->completed = true;
		probe->awaited -= !!(wr->flags & KRP_PROBE_SIGNALED);
	}
	probe->received += wc->is_recv;
	krp_probe_record(probe, &seen);
}

static bool take_some(struct krp_probe *probe)
{
	struct krp_probe_wc wc;
	u32 count;

	for (count = 0; count < KRP_PROBE_IDS && probe->ops->poll(probe, &wc); count++)
		take(probe, &wc);
	return count;
}

static bool is_due(const struct krp_probe *probe, bool receives)
{
	/* The error state flushes nothing from a shared queue. */
	if (probe->ended && (probe->setup.flags & KRP_SETUP_SRQ))
		receives = false;
	return !probe->end->result->probe.full &&
	       (probe->awaited || (receives && probe->received < probe->receives));
}

int krp_probe_wait(struct krp_probe *probe, bool receives)
{
	static const struct krp_observation silence = { .kind = KRP_SEEN_SILENCE };
	struct krp_end *end = probe->end;
	u64 patience = krp_spec_timeout_ms(krp_spec_of(end)) * NSEC_PER_MSEC / 2;
	u64 since = krp_now();
	bool hang_up = krp_probe_can(probe, KRP_CAN_IWARP) && !probe->ended;
	int ret = 0;

	while (!ret) {
		/* Read first: however long we then lose the CPU, there is one more poll. */
		u64 now = krp_now();
		bool some = take_some(probe);

		if (!is_due(probe, receives))
			break;
		/*
		 * After an error iWARP may leave it to the consumer to close, and flush. A driver
		 * that is closing by itself may refuse, as cxgb4 does, and must still flush.
		 */
		if (hang_up && probe->ended) {
			hang_up = false;
			probe->ops->to_error(probe);
		} else if (some) {
			since = now;
			ret = krp_tick(end);
		} else if (now - since <= patience) {
			ret = probe->must_spin ? krp_spin(end) : krp_step(end);
		} else {
			krp_probe_record(probe, &silence);
			break;
		}
	}

	probe->first_id += probe->queued;
	probe->queued = 0;
	probe->posted = 0;
	probe->awaited = 0;
	if (receives) {
		probe->first_recv_id += probe->receives;
		probe->receives = 0;
		probe->received = 0;
	}
	return ret ?: krp_tick(end);
}
