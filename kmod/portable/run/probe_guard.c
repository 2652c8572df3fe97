// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A DMA key opens all of memory, so the device cannot stop a request that goes
 * astray under one. These checks look only at a request as it is about to be
 * posted, and rely on nothing that the planner concluded.
 */
#include "probe.h"

static bool lies_within(u64 addr, u32 len, u64 start, u32 size)
{
	return addr >= start && len <= size && addr - start <= size - len;
}

/* A peer's local DMA key is withheld, and its region then has no address. */
static bool has_dma_key(const struct krp_probe_region *region, u32 key, bool remote)
{
	return krp_layout_is_raw(&region->layout) && region->addr &&
	       key == (remote ? region->rkey : region->lkey);
}

/* Whether @key is the DMA key of one of @regions, and none that has it holds the range. */
static bool strays(const struct krp_probe_region *regions, bool remote, u32 key, u64 addr, u32 len)
{
	const struct krp_probe_region *region;
	bool dma_key = false;

	for (region = regions; region < regions + KRP_PROBE_REGIONS; region++) {
		if (!has_dma_key(region, key, remote))
			continue;
		if (lies_within(addr, len, region->addr, region->len))
			return false;
		dma_key = true;
	}
	return dma_key && len;
}

static bool sge_strays(const struct krp_probe *probe, const struct krp_probe_sge *sge)
{
	const struct krp_probe_sge *note = &probe->note;

	if (sge->lkey == note->lkey &&
	    lies_within(sge->addr, sge->length, note->addr, note->length))
		return false;
	return strays(probe->region, false, sge->lkey, sge->addr, sge->length);
}

static bool accesses_remote_memory(const struct krp_probe_wr *wr)
{
	return wr->opcode <= KRP_PROBE_READ_INV || wr->opcode == KRP_PROBE_ADD ||
	       wr->opcode == KRP_PROBE_CAS;
}

static bool wr_strays(const struct krp_probe *probe, const struct krp_probe_wr *wr, bool is_recv)
{
	u32 len = 0, i;

	for (i = 0; i < wr->sges; i++) {
		/* The CPU copies inline data, from an address of its own. */
		if (!(wr->flags & KRP_PROBE_INLINE) && sge_strays(probe, &wr->sge[i]))
			return true;
		len += wr->sge[i].length;
	}
	return !is_recv && accesses_remote_memory(wr) &&
	       strays(probe->theirs, true, wr->rkey, wr->remote_addr, len);
}

/* Fails the run if any of the requests would leave its region under a DMA key. */
int krp_probe_guard(struct krp_probe *probe, const struct krp_probe_wr *wr, u32 count, bool is_recv)
{
	for (; count; count--, wr++)
		if (wr_strays(probe, wr, is_recv))
			return krp_fail(probe->end, -EINVAL, "keep the request inside its region",
					"step %u of the probe would reach other memory under a DMA key",
					probe->step + 1);
	return 0;
}
