// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The table of memory modes, and which of them serves each use of a buffer. */
#include "mem.h"

static const struct krp_mem_ops * const modes[KRP_NUM_MODES] = {
	[KRP_MODE_FAST_REG] = &krp_mem_fast_reg,
	[KRP_MODE_DMA_MR] = &krp_mem_dma_mr,
	[KRP_MODE_FMR] = &krp_mem_fmr,
	[KRP_MODE_LOCAL_DMA_LKEY] = &krp_mem_local_dma_lkey,
	[KRP_MODE_MR] = &krp_mem_mr,
	[KRP_MODE_RW] = &krp_mem_rw,
};

const char *krp_mem_lacks(enum krp_mode mode, struct ib_device *dev, u32 port)
{
	return modes[mode] ? modes[mode]->lacks(dev, port) : krp_modes[mode].elsewhere;
}

int krp_mem_check(struct krp_conn *conn)
{
	struct krp_end *end = conn->link->end;
	const struct krp_spec *spec = krp_spec_of(end);
	struct ib_device *dev = conn->id->device;
	const char *name = dev_name(&dev->dev);
	const char *why = krp_mem_lacks(spec->mode, dev, conn->id->port_num);

	if (why)
		return krp_fail(end, -EOPNOTSUPP, "krpingctl devices lists the modes that it can run",
				"%s cannot run mem_mode=%s: %s", name, krp_modes[spec->mode].name,
				why);
	if (krp_has(end, KRP_REQ_READ_INV) && !rdma_cap_read_inv(dev, conn->id->port_num))
		return krp_fail(end, -EOPNOTSUPP, "drop read_inv, or use an iWARP device",
				"%s cannot run read_inv: only iWARP has READ with invalidate",
				name);
	if (krp_has(end, KRP_REQ_SERVER_INV) &&
	    !(dev->attrs.device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS))
		return krp_fail(end, -EOPNOTSUPP, "drop server_inv",
				"%s cannot run server_inv: it has no SEND with invalidate", name);
	if (spec->place && ib_uses_virt_dma(dev))
		return krp_fail(end, -EOPNOTSUPP, "drop place=, or use a hardware device",
				"place= cannot come true on %s: a software device does no DMA",
				name);
	return 0;
}

static bool serves(const struct krp_mem_ops *ops, const struct krp_conn *conn, enum krp_use use)
{
	return !ops->serves || ops->serves(conn, use);
}

const struct krp_mem_ops *krp_mem_ops_for(const struct krp_conn *conn, unsigned int uses,
					  enum krp_use use)
{
	const struct krp_end *end = conn->link->end;
	const struct krp_mem_ops *mode;

	if (uses & KRP_USE_CONTROL)
		return &krp_mem_local_dma_lkey;
	mode = modes[krp_spec_of(end)->mode];
	if (!serves(mode, conn, use))
		mode = &krp_mem_fast_reg;
	if (krp_has(end, KRP_REQ_LOCAL_DMA_LKEY) && !mode->late &&
	    serves(&krp_mem_local_dma_lkey, conn, use))
		return &krp_mem_local_dma_lkey;
	return mode;
}

int krp_buf_expose(struct krp_buf *buf, u64 len, enum krp_use use)
{
	struct krp_buffer *buffer = krp_buffer_of(buf);

	buffer->exposed_by = krp_mem_ops_for(buffer->conn, buf->uses, use);
	buf->keys.len = len;
	buf->keys.late = buffer->exposed_by->late;
	return buffer->exposed_by->expose(buffer, use);
}

int krp_buf_revoke(struct krp_buf *buf, u32 gone)
{
	struct krp_buffer *buffer = krp_buffer_of(buf);

	return buffer->exposed_by->revoke ? buffer->exposed_by->revoke(buffer, gone) : 0;
}

int krp_conn_revoke_deferred(struct krp_link *link)
{
	const struct krp_mem_ops *mode = modes[krp_spec_of(link->end)->mode];

	return mode->revoke_deferred ? mode->revoke_deferred(link->conn) : 0;
}
