// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A buffer's pages, and their mappings for the device and the CPU. */
#include <linux/highmem.h>
#include <linux/sizes.h>
#include <linux/vmalloc.h>

#include "budget.h"
#include "mem.h"
#include "rw.h"

/* The most that a bounce buffer maps at once. */
#define KRP_CHUNK_MAX	SZ_256K
/* Chunks between heartbeats. */
#define KRP_CHUNK_TICK	256

static u32 chunk_len(const struct krp_buffer *buffer, u32 index)
{
	u64 offset = (u64)index << buffer->chunk_shift;

	return krp_piece_len(offset, buffer->buf.size - offset, buffer->chunk_shift);
}

static unsigned int chunk_order(const struct krp_buffer *buffer)
{
	return buffer->chunk_shift - PAGE_SHIFT;
}

static int tick(struct krp_buffer *buffer, u32 index)
{
	bool due = index % KRP_CHUNK_TICK == KRP_CHUNK_TICK - 1;

	return due ? krp_tick(buffer->buf.link->end) : 0;
}

static struct page *alloc_chunk(const struct krp_buffer *buffer)
{
	/* Compound, since siw lends the pages of a chunk to TCP one by one. */
	gfp_t gfp = GFP_KERNEL | __GFP_ZERO | __GFP_COMP | __GFP_NOWARN;
	bool control = buffer->buf.uses & KRP_USE_CONTROL;
	bool low = krp_spec_of(buffer->buf.link->end)->place == KRP_PLACE_LOW;
	unsigned int order = chunk_order(buffer);
	struct page *page = NULL;

	gfp |= order ? __GFP_NORETRY : __GFP_RETRY_MAYFAIL;
	if (control || low)
		page = alloc_pages(gfp | GFP_DMA32, order);
	return page ?: alloc_pages(gfp, order);
}

static void free_chunks(struct krp_buffer *buffer)
{
	while (buffer->allocated) {
		__free_pages(sg_page(&buffer->chunk[--buffer->allocated]), chunk_order(buffer));
		krp_run_alive(buffer->conn->run);
		cond_resched();
	}
	krp_free(buffer->chunk);
	buffer->chunk = NULL;
}

/* Returns 1 if chunks of this size are not to be had. */
static int alloc_chunks(struct krp_buffer *buffer)
{
	int ret = 0;

	buffer->chunks = krp_pieces(buffer->buf.size, buffer->chunk_shift);
	buffer->chunk = krp_calloc(buffer->chunks, sizeof(*buffer->chunk));
	if (!buffer->chunk)
		return 1;
	sg_init_table(buffer->chunk, buffer->chunks);

	while (!ret && buffer->allocated < buffer->chunks) {
		struct page *page = alloc_chunk(buffer);
		u32 index = buffer->allocated;

		if (!page)
			return 1;
		sg_set_page(&buffer->chunk[index], page, chunk_len(buffer, index), 0);
		buffer->allocated++;
		krp_budget_arrived(buffer->conn->run, BIT(buffer->chunk_shift));
		ret = tick(buffer, index);
	}
	return ret;
}

static unsigned int largest_chunk_shift(const struct krp_buffer *buffer)
{
	struct ib_device *dev = buffer->conn->id->device;
	u64 most = min_t(u64, roundup_pow_of_two(buffer->buf.size), KRP_CHUNK_MAX);

	if (!(buffer->buf.uses & KRP_USE_CONTROL))
		most = min_t(u64, most, BIT_ULL(buffer->conn->region_shift));
	if (!ib_uses_virt_dma(dev))
		most = min_t(u64, most, dma_max_mapping_size(dev->dma_device));
	return max_t(int, ilog2(most), PAGE_SHIFT);
}

/* Registered memory is single pages, as storage has it. Raw addresses want fewer pieces. */
static int alloc_memory(struct krp_buffer *buffer, bool raw)
{
	struct krp_conn *conn = buffer->conn;
	u64 bytes;
	int ret;

	buffer->chunk_shift = raw ? largest_chunk_shift(buffer) : PAGE_SHIFT;
	bytes = round_up(buffer->buf.size, BIT_ULL(buffer->chunk_shift));
	ret = buffer->buf.uses & KRP_USE_CONTROL ? 0 : krp_budget_take(conn->run, bytes);
	if (ret)
		return ret;
	buffer->charged = buffer->buf.uses & KRP_USE_CONTROL ? 0 : bytes;

	while ((ret = alloc_chunks(buffer)) > 0) {
		free_chunks(buffer);
		if (buffer->chunk_shift == PAGE_SHIFT)
			return krp_conn_cannot(conn, "allocate a buffer", -ENOMEM);
		buffer->chunk_shift = max_t(int, buffer->chunk_shift - 2, PAGE_SHIFT);
	}
	return ret;
}

static int map_for_cpu(struct krp_buffer *buffer)
{
	unsigned int order = chunk_order(buffer), count = buffer->chunks << order, i;
	struct page **pages;

	if (buffer->chunks == 1) {
		buffer->buf.data = sg_virt(buffer->chunk);
		return 0;
	}
	pages = krp_calloc(count, sizeof(*pages));
	if (pages) {
		for (i = 0; i < count; i++)
			pages[i] = pfn_to_page(page_to_pfn(sg_page(&buffer->chunk[i >> order])) +
					       (i & (BIT(order) - 1)));
		buffer->buf.data = vmap(pages, count, VM_MAP, PAGE_KERNEL);
		krp_free(pages);
	}
	return buffer->buf.data ? 0 : krp_conn_cannot(buffer->conn, "map a buffer", -ENOMEM);
}

int krp_buffer_placed(struct krp_conn *conn, u64 addr, u32 len)
{
	struct krp_end *end = conn->link->end;
	const u64 *counter = end->result->local.counter;
	enum krp_place place = krp_spec_of(end)->place;
	u64 last = addr + len - 1;

	if (conn->link->caps.pointers)
		return 0;
	if (!counter[KRP_CNT_DMA_LAST] || addr < counter[KRP_CNT_DMA_FIRST])
		krp_set_count(end, KRP_CNT_DMA_FIRST, addr);
	if (last > counter[KRP_CNT_DMA_LAST])
		krp_set_count(end, KRP_CNT_DMA_LAST, last);

	if (!place || (place == KRP_PLACE_LOW ? last <= U32_MAX : addr > U32_MAX))
		return 0;
	return krp_fail(end, -EOPNOTSUPP,
			"it needs free memory on that side of 4 GiB, and no IOMMU translation or bounce buffers",
			"place=%s did not come true: the device sees the buffer at 0x%llx",
			place == KRP_PLACE_LOW ? "low" : "high", addr);
}

/*
 * Chunk by chunk, and not by ib_dma_map_sg(): an IOMMU would merge the entries,
 * and then no part of the buffer could be synced by itself.
 */
static int map_for_device(struct krp_buffer *buffer)
{
	struct krp_conn *conn = buffer->conn;
	struct ib_device *dev = conn->id->device;
	int ret = 0;

	while (!ret && buffer->mapped < buffer->chunks) {
		struct scatterlist *sg = &buffer->chunk[buffer->mapped];
		/* Whole pages, or a bounce buffer could start mid-page and leave a gap. */
		u64 addr = ib_dma_map_page(dev, sg_page(sg), 0, PAGE_ALIGN(sg->length),
					   buffer->dir);

		if (ib_dma_mapping_error(dev, addr))
			return krp_fail(conn->link->end, -ENOMEM,
					"use a smaller size=, or give swiotlb= more room if it is in use",
					"cannot map %llu bytes for DMA on %s", buffer->buf.size,
					dev_name(&dev->dev));
		sg_dma_address(sg) = addr;
		sg_dma_len(sg) = sg->length;
		if (!(buffer->buf.uses & KRP_USE_CONTROL))
			ret = krp_buffer_placed(conn, addr, sg->length);
		buffer->mapped++;
		ret = ret ?: tick(buffer, buffer->mapped);
	}
	return ret;
}

static int make_keys(struct krp_buffer *buffer, bool raw, bool late)
{
	struct krp_conn *conn = buffer->conn;
	struct krp_buf *buf = &buffer->buf;

	buf->min_shift = raw ? buffer->chunk_shift : late ? conn->rw_shift : conn->region_shift;
	buf->keys.piece = krp_calloc(krp_pieces(buf->size, buf->min_shift),
				     sizeof(struct krp_piece));
	return buf->keys.piece ? 0 : krp_conn_cannot(conn, "allocate a buffer", -ENOMEM);
}

int krp_buf_create(struct krp_link *link, u64 size, unsigned int uses, struct krp_buf **buf)
{
	struct krp_buffer *buffer = krp_calloc(1, sizeof(*buffer));
	unsigned long each = uses & ~KRP_USE_CONTROL;
	int (*prepare)(struct krp_buffer *buffer) = NULL;
	bool raw = false, late = false;
	unsigned int bit;
	int ret;

	if (!buffer)
		return krp_conn_cannot(link->conn, "allocate a buffer", -ENOMEM);
	buffer->buf = (struct krp_buf){ .link = link, .size = size, .uses = uses };
	buffer->conn = link->conn;
	/* The CPU also writes what the device writes, to spoil it beforehand. */
	buffer->dir = uses & KRP_USE_WRITTEN ? DMA_BIDIRECTIONAL : DMA_TO_DEVICE;
	list_add(&buffer->node, &link->conn->buffers);
	*buf = &buffer->buf;

	/* Of the modes that share a buffer, at most one registers it. */
	for_each_set_bit(bit, &each, BITS_PER_LONG) {
		const struct krp_mem_ops *ops = krp_mem_ops_for(link->conn, uses, BIT(bit));

		ret = krp_mem_check_revoke(buffer, ops);
		if (ret)
			return ret;
		raw |= ops->raw;
		late |= ops->late;
		prepare = prepare ?: ops->prepare;
	}
	ret = alloc_memory(buffer, raw) ?: map_for_cpu(buffer) ?: make_keys(buffer, raw, late);
	if (!ret && !late)
		ret = map_for_device(buffer);
	if (!ret && prepare)
		ret = prepare(buffer);
	/* Thousands of small buffers take as long as a large one. */
	return ret || (uses & KRP_USE_CONTROL) ? ret : krp_tick(link->end);
}

void krp_buffer_raw_keys(struct krp_buffer *buffer, u32 lkey, u32 rkey, u8 rights)
{
	struct krp_keys *keys = &buffer->buf.keys;
	u32 count = krp_pieces(keys->len, buffer->chunk_shift), i;

	keys->shift = buffer->chunk_shift;
	keys->rights = rights | KRP_RIGHT_DMA_KEY;
	for (i = 0; i < count; i++)
		keys->piece[i] = (struct krp_piece){
			sg_dma_address(&buffer->chunk[i]), lkey, rkey
		};
}

static void sync(struct krp_buffer *buffer, u64 offset, u64 len, bool for_cpu)
{
	struct ib_device *dev = buffer->conn->id->device;

	while (len && buffer->mapped) {
		u32 n = krp_piece_len(offset, len, buffer->chunk_shift);
		u64 addr = sg_dma_address(&buffer->chunk[offset >> buffer->chunk_shift]) +
			   (offset & (BIT(buffer->chunk_shift) - 1));

		if (for_cpu)
			ib_dma_sync_single_for_cpu(dev, addr, n, buffer->dir);
		else
			ib_dma_sync_single_for_device(dev, addr, n, buffer->dir);
		offset += n;
		len -= n;
	}
}

void krp_buf_to_cpu(struct krp_buf *buf, u64 offset, u64 len)
{
	struct krp_buffer *buffer = krp_buffer_of(buf);

	krp_rw_release(buffer->conn);
	sync(buffer, offset, len, true);
	if (buffer->chunks > 1)
		invalidate_kernel_vmap_range(buf->data + offset, len);
}

void krp_buf_to_device(struct krp_buf *buf, u64 offset, u64 len)
{
	struct krp_buffer *buffer = krp_buffer_of(buf);

	if (buffer->chunks > 1)
		flush_kernel_vmap_range(buf->data + offset, len);
	sync(buffer, offset, len, false);
}

static void buffer_destroy(struct krp_buffer *buffer)
{
	struct krp_conn *conn = buffer->conn;

	while (buffer->mapped) {
		struct scatterlist *sg = &buffer->chunk[--buffer->mapped];

		ib_dma_unmap_page(conn->id->device, sg_dma_address(sg), PAGE_ALIGN(sg->length),
				  buffer->dir);
		krp_run_alive(conn->run);
		cond_resched();
	}
	if (buffer->chunks > 1)
		vunmap(buffer->buf.data);
	free_chunks(buffer);
	krp_budget_return(conn->run, buffer->charged);
	krp_free(buffer->region);
	krp_free(buffer->buf.keys.piece);
	krp_free(buffer);
}

void krp_buffers_destroy(struct krp_conn *conn)
{
	struct krp_buffer *buffer, *next;

	list_for_each_entry_safe(buffer, next, &conn->buffers, node)
		buffer_destroy(buffer);
}
