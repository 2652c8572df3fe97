// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Page lists that are not what was mapped. Transfers through them complete without error. */
#include "faults.h"

#define CHUNK_ENTRIES 64

static void lose_from(struct kf_fault *fault, struct kf_map *map, int first)
{
	if (first < map->count && kf_strikes(fault))
		for (int i = first; i < map->count; i++)
			kf_map_lose(map, i);
}

/* Only the first page of a region is filled. */
static void first_page(struct kf_fault *fault, struct kf_map *map)
{
	lose_from(fault, map, 1);
}

/* Pages are counted from the length alone, though the first byte's offset may need one more. */
static void short_list(struct kf_fault *fault, struct kf_map *map)
{
	lose_from(fault, map, DIV_ROUND_UP_ULL(map->region->length, map->region->mr->page_size));
}

/* A long list comes in chunks, and the link between two takes the place of an entry. */
static void list_chunk(struct kf_fault *fault, struct kf_map *map)
{
	if (map->count > CHUNK_ENTRIES && kf_strikes(fault))
		kf_map_lose(map, CHUNK_ENTRIES - 1);
}

/* Two entries share a word, in the wrong order. Between like regions the error cancels. */
static void swap_pages(struct kf_fault *fault, struct kf_map *map)
{
	for (struct scatterlist *sg = map->pages; sg + 1 < map->pages + map->count; sg += 2)
		if (sg_dma_len(sg) + sg_dma_len(sg + 1) == 2 * map->region->mr->page_size &&
		    kf_strikes(fault)) {
			swap(sg_dma_address(sg), sg_dma_address(sg + 1));
			map->changed = true;
		}
}

/* Pages are taken to follow the first, as they often do on a machine that has just booted. */
static void assume_contiguous(struct kf_fault *fault, struct kf_map *map)
{
	for (int i = 1; i < map->count; i++)
		if (sg_dma_address(&map->pages[i]) !=
		    sg_dma_address(&map->pages[i - 1]) + sg_dma_len(&map->pages[i - 1])) {
			lose_from(fault, map, i);
			return;
		}
}

/* The list is indexed by the CPU's page size, whatever the region's. */
static void big_pages(struct kf_fault *fault, struct kf_map *map)
{
	if (map->region->mr->page_size > PAGE_SIZE)
		lose_from(fault, map, 1);
}

/* The first entry is made without the caller's offset into the scatterlist. */
static void sg_offset(struct kf_fault *fault, struct kf_map *map)
{
	if (map->count && map->region->skip && kf_strikes(fault))
		kf_map_lose(map, 0);
}

/* A region's first translation stays cached when it is mapped to other memory. */
static void stale_page(struct kf_fault *fault, struct kf_map *map)
{
	u64 before = map->region->first_page;

	if (map->count && before && before != (sg_dma_address(map->pages) & PAGE_MASK) &&
	    kf_strikes(fault))
		kf_map_lose(map, 0);
}

/* A mapping that stops at a gap or a full list is reported as whole. */
static void claims_all(struct kf_fault *fault, struct kf_map *map)
{
	if (map->mapped < map->nents && kf_strikes(fault))
		map->mapped = map->nents;
}

/* A mapping that stops inside an entry does not say where. */
static void lost_resume(struct kf_fault *fault, struct kf_map *map)
{
	if (map->mapped < map->nents && map->offset && *map->offset && kf_strikes(fault))
		*map->offset = 0;
}

struct kf_fault kf_layout_bugs[] = {
	{ .name = "first_page", .map = first_page },
	{ .name = "short_list", .map = short_list },
	{ .name = "list_chunk", .map = list_chunk },
	{ .name = "swap_pages", .map = swap_pages },
	{ .name = "assume_contiguous", .map = assume_contiguous },
	{ .name = "big_pages", .map = big_pages },
	{ .name = "sg_offset", .map = sg_offset },
	{ .name = "stale_page", .map = stale_page },
	{ .name = "claims_all", .map = claims_all },
	{ .name = "lost_resume", .map = lost_resume },
	{}
};
