// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* local_dma_lkey: the PD's own key, for all that needs no remote right. */
#include "mem.h"

static bool lkey_serves(const struct krp_conn *conn, enum krp_use use)
{
	return !(krp_rights_for(use, conn->link->caps.iwarp) & ~KRP_RIGHT_LOCAL_WRITE);
}

static int lkey_expose(struct krp_buffer *buffer, enum krp_use use)
{
	krp_buffer_raw_keys(buffer, buffer->conn->pd->local_dma_lkey, 0, KRP_RIGHT_LOCAL_WRITE);
	if (!(buffer->buf.uses & KRP_USE_CONTROL))
		krp_count(buffer->buf.link->end, KRP_CNT_DMA_LKEY_USES, 1);
	return 0;
}

const struct krp_mem_ops krp_mem_local_dma_lkey = {
	.lacks = krp_regions_lack,
	.serves = lkey_serves,
	.raw = true,
	.expose = lkey_expose,
};
