// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A probe's memory: large chunks, so that what a device misplaces stays inside and is seen. */
#include <linux/highmem.h>
#include <linux/vmalloc.h>

#include "budget.h"
#include "rig.h"

#define NOTE_BYTES 8

static int chunk_create(struct krp_probe *probe, struct krp_rig_chunk *chunk, u32 size, bool low)
{
	/* Compound, since siw lends the pages of a chunk to TCP one by one. */
	gfp_t gfp = KRP_GFP | __GFP_COMP | __GFP_ZERO;
	struct krp_rig *rig = probe->rig;

	if (low)
		chunk->page = alloc_pages(gfp | GFP_DMA32, get_order(size));
	if (!chunk->page)
		chunk->page = alloc_pages(gfp, get_order(size));
	if (chunk->page) {
		chunk->addr = ib_dma_map_page(rig->dev, chunk->page, 0, size, DMA_BIDIRECTIONAL);
		chunk->mapped = !ib_dma_mapping_error(rig->dev, chunk->addr);
	}
	if (!chunk->mapped)
		return krp_fail(probe->end, -ENOMEM, "free some memory",
				"cannot get and map %u contiguous bytes", size);
	return 0;
}

static void chunk_destroy(struct krp_rig *rig, struct krp_rig_chunk *chunk, u32 size)
{
	if (chunk->mapped)
		ib_dma_unmap_page(rig->dev, chunk->addr, size, DMA_BIDIRECTIONAL);
	if (chunk->page)
		__free_pages(chunk->page, get_order(size));
	krp_run_alive(rig->run);
	cond_resched();
}

static int add_chunk(struct krp_probe *probe, u32 index)
{
	u32 place = probe->setup.place, size = probe->setup.chunk;
	bool high = place == KRP_PROBE_HIGH || (place == KRP_PROBE_MIXED && index % 2);
	struct krp_rig_chunk *chunk = &((struct krp_rig *)probe->rig)->chunk[index];
	u64 *limit = probe->limit;
	int ret = chunk_create(probe, chunk, size, !high);

	if (ret || !krp_probe_can(probe, KRP_CAN_DMA))
		return ret;
	limit[KRP_LIMIT_DMA_FIRST] = min_not_zero(limit[KRP_LIMIT_DMA_FIRST], chunk->addr);
	limit[KRP_LIMIT_DMA_LAST] = max(limit[KRP_LIMIT_DMA_LAST], chunk->addr + size - 1);
	if (place && (high ? chunk->addr <= U32_MAX : chunk->addr + size - 1 > U32_MAX))
		return krp_probe_cannot(probe, high ? "gets no DMA address above 4 GiB here" :
					"gets no DMA address below 4 GiB here");
	return 0;
}

static int map_for_cpu(struct krp_probe *probe)
{
	u32 each = probe->setup.chunk >> PAGE_SHIFT, count = probe->setup.memory >> PAGE_SHIFT, i;
	struct krp_rig *rig = probe->rig;
	struct page **pages;

	if (rig->chunks == 1) {
		probe->memory = page_address(rig->chunk->page);
		return 0;
	}
	if (!each)
		return krp_probe_cannot(probe, "has pages larger than the probe's chunks");
	pages = krp_calloc(count, sizeof(*pages));
	if (pages) {
		for (i = 0; i < count; i++)
			pages[i] = pfn_to_page(page_to_pfn(rig->chunk[i / each].page) + i % each);
		probe->memory = vmap(pages, count, VM_MAP, PAGE_KERNEL);
		krp_free(pages);
	}
	return probe->memory ? 0 : krp_conn_cannot(probe->end->first.conn, "map a buffer", -ENOMEM);
}

int krp_rig_memory_create(struct krp_probe *probe)
{
	const struct krp_probe_setup *setup = &probe->setup;
	u32 chunks = setup->memory / setup->chunk;
	struct krp_rig *rig = probe->rig;
	int ret;

	if (!ib_uses_virt_dma(rig->dev) &&
	    setup->chunk > dma_max_mapping_size(rig->dev->dma_device))
		return krp_probe_cannot(probe, "cannot map a page of that size for DMA here");
	ret = krp_budget_take(rig->run, setup->memory);
	if (ret)
		return ret;
	rig->charged = setup->memory;
	rig->chunk = krp_calloc(chunks, sizeof(*rig->chunk));
	if (!rig->chunk)
		return krp_conn_cannot(probe->end->first.conn, "allocate a buffer", -ENOMEM);

	ret = chunk_create(probe, &rig->note, NOTE_BYTES, true);
	probe->note = (struct krp_probe_sge){ rig->note.addr, NOTE_BYTES, rig->pd->local_dma_lkey };
	while (!ret && rig->chunks < chunks)
		ret = add_chunk(probe, rig->chunks++) ?: krp_tick(probe->end);
	krp_budget_arrived(rig->run, rig->charged);
	ret = ret ?: map_for_cpu(probe);
	if (!ret)
		krp_rig_sync(probe, true);
	return ret;
}

void krp_rig_memory_destroy(struct krp_probe *probe)
{
	struct krp_rig *rig = probe->rig;

	if (rig->chunks > 1)
		vunmap(probe->memory);
	while (rig->chunks)
		chunk_destroy(rig, &rig->chunk[--rig->chunks], probe->setup.chunk);
	chunk_destroy(rig, &rig->note, NOTE_BYTES);
	krp_free(rig->chunk);
	krp_budget_return(rig->run, rig->charged);
}

void krp_rig_sync(struct krp_probe *probe, bool for_cpu)
{
	struct krp_rig *rig = probe->rig;
	u32 size = probe->setup.chunk, i;

	if (!for_cpu && rig->chunks > 1)
		flush_kernel_vmap_range(probe->memory, probe->setup.memory);
	for (i = 0; i < rig->chunks; i++) {
		if (for_cpu)
			ib_dma_sync_single_for_cpu(rig->dev, rig->chunk[i].addr, size,
						   DMA_BIDIRECTIONAL);
		else
			ib_dma_sync_single_for_device(rig->dev, rig->chunk[i].addr, size,
						      DMA_BIDIRECTIONAL);
		cond_resched();
	}
	if (for_cpu && rig->chunks > 1)
		invalidate_kernel_vmap_range(probe->memory, probe->setup.memory);
}
