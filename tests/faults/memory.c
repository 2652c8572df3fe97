// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Wrappers for a device's memory regions. */
#include "faults.h"

#define NOWHERE_SIZE SZ_2M

/* Stands for whatever memory a wrong entry in a page list would reach. */
static void *nowhere;

int kf_memory_init(void)
{
	nowhere = alloc_pages_exact(NOWHERE_SIZE, GFP_KERNEL | __GFP_ZERO);
	return nowhere ? 0 : -ENOMEM;
}

static struct ib_mr *track(struct kf_region *region, struct ib_mr *mr, struct ib_pd *pd)
{
	if (IS_ERR(mr)) {
		kvfree(region);
	} else {
		mr->device = pd->device;	/* the core sets it too late for lookups */
		kf_region_add(region, mr);
	}
	return mr;
}

static struct ib_mr *get_dma_mr(struct ib_pd *pd, int access)
{
	int ret = kf_call(KF_GET_DMA_MR);
	struct kf_region *region;

	if (ret)
		return ERR_PTR(ret);
	access = kf_adapter_dma_rights(pd, access);
	if (access < 0)
		return ERR_PTR(access);
	region = kf_region_alloc(0);
	if (!region)
		return ERR_PTR(-ENOMEM);
	region->dma = true;
	region->access = access;
	return track(region, kf_driver(pd->device)->get_dma_mr(pd, access), pd);
}

static struct ib_mr *alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 pages)
{
	struct kf_region *region;
	struct kf_fault *fault;
	int ret = kf_call(KF_ALLOC_MR);
	u32 asked = pages;

	spin_lock_irq(&kf_lock);
	list_for_each_entry(fault, &kf_active, node)
		if (!ret && fault->alloc_mr)
			ret = fault->alloc_mr(fault, pd, pages);
	spin_unlock_irq(&kf_lock);
	if (!ret)
		ret = kf_adapter_alloc_mr(pd, type, &pages);
	if (ret)
		return ERR_PTR(ret);

	/* One more than fits, so that the driver finds its own limit. */
	region = kf_region_alloc(min_t(u32, pages, SZ_1M) + 1);
	if (!region)
		return ERR_PTR(-ENOMEM);
	region->asked_pages = asked;
	return track(region, kf_driver(pd->device)->alloc_mr(pd, type, pages), pd);
}

static int dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	kf_region_remove(mr);
	return kf_driver(mr->device)->dereg_mr(mr, udata);
}

/* Cuts what was mapped into pages. Returns how many, or 0 if they could not be mapped again. */
static int list_pages(const struct kf_region *region, struct scatterlist *pages)
{
	u64 left = region->length, skip = region->skip, size = region->mr->page_size;
	int count = 0;

	if (size < PAGE_SIZE || size > NOWHERE_SIZE)
		return 0;
	sg_init_table(pages, region->capacity);
	for (int i = 0; i < region->count && left; i++, skip = 0) {
		u64 addr = sg_dma_address(&region->pieces[i]) + skip, run;
		u64 end = addr + min(left, sg_dma_len(&region->pieces[i]) - skip);

		for (; addr < end; addr += run, left -= run) {
			run = min(end, round_down(addr, size) + size) - addr;
			if (!count || IS_ALIGNED(addr, size)) {
				if (count == region->capacity - 1)
					return 0;
				sg_dma_address(&pages[count++]) = addr;
			}
			sg_dma_len(&pages[count - 1]) += run;
		}
	}
	return left ? 0 : count;
}

/* The device no longer reaches this page of the region. */
void kf_map_lose(struct kf_map *map, int index)
{
	dma_addr_t *addr = &sg_dma_address(&map->pages[index]);

	*addr = (uintptr_t)nowhere + (*addr & (map->region->mr->page_size - 1));
	map->changed = true;
}

static int show_mapping(struct kf_map *map)
{
	struct kf_region *region = map->region;
	struct ib_mr *mr = region->mr;
	u64 iova = mr->iova, first_page;
	struct kf_fault *fault;
	unsigned long flags;

	spin_lock_irqsave(&kf_lock, flags);
	region->length = mr->length;
	kf_adapter_mapped(region);
	if (!list_empty(&kf_active)) {
		map->pages = region->pieces + region->capacity;
		map->count = list_pages(region, map->pages);
		first_page = sg_dma_address(map->pages) & PAGE_MASK;
		list_for_each_entry(fault, &kf_active, node)
			if (fault->map)
				fault->map(fault, map);
		region->first_page = first_page;
	}
	spin_unlock_irqrestore(&kf_lock, flags);

	if (map->changed) {
		WARN_ON(kf_driver(mr->device)->map_mr_sg(mr, map->pages, map->count, NULL) !=
			map->count);
		mr->iova = iova;
		mr->length = region->length;
	}
	return map->mapped;
}

static int map_mr_sg(struct ib_mr *mr, struct scatterlist *sgl, int nents, unsigned int *offset)
{
	struct kf_map map = { .nents = nents };
	u64 shift = kf_bus_shift(mr->device);
	int ret = kf_call(KF_MAP_MR_SG);
	unsigned long flags;

	if (ret)
		return ret;
	if (!kf_adapter_will_map(mr, &offset))
		return 0;
	map.offset = offset;
	spin_lock_irqsave(&kf_lock, flags);
	map.region = kf_region_find(mr->device, mr->lkey);
	if (map.region) {
		kf_region_record(map.region, sgl, nents, shift);
		map.region->skip = offset ? *offset : 0;
		map.region->length = 0;
	}
	spin_unlock_irqrestore(&kf_lock, flags);

	if (shift) {
		if (!map.region)
			return -EINVAL;
		sgl = map.region->pieces;
		nents = map.region->count;
	}
	map.mapped = kf_driver(mr->device)->map_mr_sg(mr, sgl, nents, offset);
	mr->iova -= shift;
	return map.region && map.mapped >= 0 ? show_mapping(&map) : map.mapped;
}

void kf_wrap_memory(struct ib_device *device)
{
	device->ops.dereg_mr = dereg_mr;
	device->ops.get_dma_mr = get_dma_mr;
	device->ops.alloc_mr = alloc_mr;
	device->ops.map_mr_sg = map_mr_sg;
}
