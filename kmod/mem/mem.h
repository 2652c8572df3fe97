/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Buffers, and the memory modes that give them keys. */
#ifndef _KRP_MEM_H
#define _KRP_MEM_H

#include <linux/scatterlist.h>
#include <linux/sizes.h>

#include "conn.h"

/* A list of equal chunks, each mapped for DMA by itself, and one view of them for the CPU. */
struct krp_buffer {
	struct krp_buf buf;
	struct krp_conn *conn;
	struct list_head node;

	struct scatterlist *chunk;
	u32 chunks;
	u32 allocated;
	u32 mapped;		/* 0 if the mode maps for each transfer */
	u8 chunk_shift;
	enum dma_data_direction dir;
	u64 charged;		/* to the budget */

	const struct krp_mem_ops *exposed_by;
	struct krp_region **region;	/* one for each piece */
	bool registered;	/* mr mode: for good */
};

struct krp_mem_ops {
	/* Why @dev cannot run the mode, or NULL. */
	const char *(*lacks)(struct ib_device *dev, u32 port);
	/* If set, uses that it declines go to fast_reg. */
	bool (*serves)(const struct krp_conn *conn, enum krp_use use);
	bool raw;		/* uses DMA addresses, so large chunks mean few pieces */
	bool late;		/* maps for each transfer, and under the local DMA key */

	/* Once for each buffer. Optional, as are the last two. */
	int (*prepare)(struct krp_buffer *buffer);
	/* Fills in buffer->buf.keys, whose len is set. */
	int (*expose)(struct krp_buffer *buffer, enum krp_use use);
	int (*revoke)(struct krp_buffer *buffer, u32 gone);
	int (*revoke_deferred)(struct krp_conn *conn);
};

extern const struct krp_mem_ops krp_mem_fast_reg, krp_mem_dma_mr, krp_mem_fmr;
extern const struct krp_mem_ops krp_mem_local_dma_lkey, krp_mem_mr, krp_mem_rw;

/* Why @dev cannot run @mode at both ends of a ping, or NULL. */
const char *krp_mem_lacks(enum krp_mode mode, struct ib_device *dev, u32 port);
/* Whether the connection's device can do what the run asks of its memory. */
int krp_mem_check(struct krp_conn *conn);
/* Whether it can invalidate @buffer's keys, if @ops is to. */
int krp_mem_check_revoke(const struct krp_buffer *buffer, const struct krp_mem_ops *ops);
/* Fails the run because of @why, naming a mode that works in place of its own. */
int krp_mem_refuse(struct krp_conn *conn, const char *why);
/* The mode that serves one @use of a buffer made for @uses. */
const struct krp_mem_ops *krp_mem_ops_for(const struct krp_conn *conn, unsigned int uses,
					  enum krp_use use);

/* buffer.c */
void krp_buffer_raw_keys(struct krp_buffer *buffer, u32 lkey, u32 rkey, u8 rights);
/* Records a payload range as the device sees it, and holds it to place=. */
int krp_buffer_placed(struct krp_conn *conn, u64 addr, u32 len);
void krp_buffers_destroy(struct krp_conn *conn);

/* region.c: a fast-registration MR, which lives as long as its connection. */
struct krp_region {
	struct ib_mr *mr;
	struct list_head node;
	struct list_head pool;
	u64 ticket;		/* of the latest request that names it */
	u8 rights;
	u8 pool_shift;		/* fmr: it holds 2^this bytes */
};

const char *krp_regions_lack(struct ib_device *dev, u32 port);
struct krp_region *krp_region_create(struct krp_conn *conn, u64 bytes);
/* Gives each piece of @buffer a region of its own. */
int krp_regions_prepare(struct krp_buffer *buffer);
/* Registers the first @len bytes, piece by piece in buffer->region[], under new keys. */
int krp_regions_register(struct krp_buffer *buffer, u64 len, u8 rights);
void krp_regions_keys(struct krp_buffer *buffer);
int krp_region_invalidate(struct krp_conn *conn, struct krp_region *region);
void krp_regions_destroy(struct krp_conn *conn);

/* The default is a DMA address, which on rxe and siw is a kernel pointer. */
static inline void krp_make_up_iova(struct ib_mr *mr, u64 offset)
{
	mr->iova = SZ_256M + offset + (mr->iova & (mr->page_size - 1));
}

static inline struct krp_buffer *krp_buffer_of(struct krp_buf *buf)
{
	return container_of(buf, struct krp_buffer, buf);
}

#endif
