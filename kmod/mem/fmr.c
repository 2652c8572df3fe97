// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * fmr: a pool whose invalidations are put off and done in batches, so old keys
 * stay live for a while. The FMR verbs are gone, so this is fast registration.
 */
#include "mem.h"

#define KRP_FMR_BATCH 32

void krp_fmr_pool_init(struct krp_fmr_pool *pool)
{
	INIT_LIST_HEAD(&pool->clean);
	INIT_LIST_HEAD(&pool->stale);
}

/* No larger than the buffer needs: a driver's page lists are memory that a peer can ask for. */
static unsigned int pool_shift(const struct krp_buffer *buffer)
{
	return min_t(u32, order_base_2(buffer->buf.size), buffer->conn->region_shift);
}

/* With a batch to spare beyond what its buffers can hold, no size ever runs out. */
static int fmr_prepare(struct krp_buffer *buffer)
{
	struct krp_conn *conn = buffer->conn;
	u32 count = krp_pieces(buffer->buf.size, conn->region_shift);
	unsigned int shift = pool_shift(buffer);
	int ret = 0;

	buffer->region = krp_calloc(count, sizeof(struct krp_region *));
	if (!buffer->region)
		return krp_conn_cannot(conn, "allocate memory regions", -ENOMEM);
	if (!(conn->fmr.stocked & BIT(shift)))
		count += KRP_FMR_BATCH;
	conn->fmr.stocked |= BIT(shift);

	while (count-- && !ret) {
		struct krp_region *region = krp_region_create(conn, BIT_ULL(shift));

		if (IS_ERR(region))
			return PTR_ERR(region);
		region->pool_shift = shift;
		list_add_tail(&region->pool, &conn->fmr.clean);
		ret = krp_tick(conn->link->end);
	}
	return ret;
}

static int fmr_expose(struct krp_buffer *buffer, enum krp_use use)
{
	u32 count = krp_pieces(buffer->buf.keys.len, buffer->conn->region_shift), taken = 0;
	struct krp_region *region, *next;

	list_for_each_entry_safe(region, next, &buffer->conn->fmr.clean, pool) {
		if (region->pool_shift != pool_shift(buffer))
			continue;
		list_del(&region->pool);
		buffer->region[taken++] = region;
		if (taken == count)
			break;
	}
	return krp_mem_fast_reg.expose(buffer, use);
}

static int fmr_flush(struct krp_conn *conn)
{
	struct krp_fmr_pool *pool = &conn->fmr;
	struct krp_region *region;
	int ret = 0;

	if (!pool->num_stale)
		return 0;
	list_for_each_entry(region, &pool->stale, pool)
		ret = ret ?: krp_region_invalidate(conn, region);
	list_splice_tail_init(&pool->stale, &pool->clean);
	pool->num_stale = 0;
	krp_count(conn->link->end, KRP_CNT_FMR_BATCHES, 1);
	return ret;
}

static int fmr_revoke(struct krp_buffer *buffer, u32 gone)
{
	u32 count = krp_pieces(buffer->buf.keys.len, buffer->buf.keys.shift), i;
	struct krp_fmr_pool *pool = &buffer->conn->fmr;
	struct krp_end *end = buffer->buf.link->end;

	for (i = 0; i < count; i++)
		list_add_tail(&buffer->region[i]->pool, &pool->stale);
	pool->num_stale += count;
	if (pool->num_stale > end->result->local.counter[KRP_CNT_STALE_KEYS_MAX])
		krp_set_count(end, KRP_CNT_STALE_KEYS_MAX, pool->num_stale);
	return pool->num_stale < KRP_FMR_BATCH ? 0 : fmr_flush(buffer->conn);
}

const struct krp_mem_ops krp_mem_fmr = {
	.lacks = krp_regions_lack,
	.prepare = fmr_prepare,
	.expose = fmr_expose,
	.revoke = fmr_revoke,
	.revoke_deferred = fmr_flush,
};
