// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The table of memory modes, and which of them serves each use of a buffer. */
#include "device.h"
#include "mem.h"

#define NO_LOCAL_INV "its driver has no LOCAL_INV to invalidate a key with"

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
	const struct krp_mem_ops *ops = modes[mode];
	const char *why;

	if (!ops)
		return krp_modes[mode].elsewhere;
	if (!krp_device_has_rc(dev))
		return "its driver has no RC queue pairs for the kernel";
	why = ops->lacks(dev, port);
	/* A mode that serves only some uses leaves the rest to fast_reg. */
	if (!why && (ops->revoke || ops->serves) &&
	    (krp_quirks_of(krp_device_driver(dev)) & KRP_QUIRK_NO_LOCAL_INV))
		why = NO_LOCAL_INV;
	return why;
}

/* The safest of the kernel's modes that can do this run here, or KRP_MODE_NONE. */
static enum krp_mode other_mode(const struct krp_conn *conn)
{
	static const enum krp_mode choices[] = { KRP_MODE_FAST_REG, KRP_MODE_MR, KRP_MODE_DMA_MR };
	const struct krp_end *end = conn->link->end;
	const struct krp_spec *spec = krp_spec_of(end);
	bool repeats = spec->test == KRP_TEST_REG || krp_has(end, KRP_REQ_REG_PER_IO);
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(choices); i++) {
		enum krp_mode mode = choices[i];

		if (mode != spec->mode && (!repeats || krp_mode_is(mode, KRP_MODE_REREGISTERS)) &&
		    !krp_mem_lacks(mode, conn->id->device, conn->id->port_num))
			return mode;
	}
	return KRP_MODE_NONE;
}

int krp_mem_refuse(struct krp_conn *conn, const char *why)
{
	struct krp_end *end = conn->link->end;
	enum krp_mode other = other_mode(conn);
	char next[160];
	struct krp_text text = krp_text_on(next, sizeof(next));

	if (other)
		krp_text_add(&text, "use mem_mode=%s on this device", krp_modes[other].name);
	else
		krp_text_add(&text, KRP_NEXT_USER_ENGINE);
	if (other && krp_has(end, KRP_REQ_SERVER_INV) && !krp_mode_is(other, KRP_MODE_SERVER_INV))
		krp_text_add(&text, ", without server_inv");
	if (other == KRP_MODE_DMA_MR)
		krp_text_add(&text, ", if the peer may reach all of this host's memory; or else %s",
			     KRP_NEXT_USER_ENGINE);
	return krp_fail(end, -EOPNOTSUPP, next, "%s cannot run mem_mode=%s: %s",
			dev_name(&conn->id->device->dev), krp_modes[krp_spec_of(end)->mode].name,
			why);
}

/* By buffer and not by mode, so that an end whose part in the run invalidates nothing can run. */
int krp_mem_check_revoke(const struct krp_buffer *buffer, const struct krp_mem_ops *ops)
{
	struct krp_conn *conn = buffer->conn;

	if (!ops->revoke || !(conn->link->caps.quirks & KRP_QUIRK_NO_LOCAL_INV))
		return 0;
	/* The server's SEND invalidates one key. */
	if (krp_has(conn->link->end, KRP_REQ_SERVER_INV) && (buffer->buf.uses & KRP_USE_REMOTE) &&
	    krp_pieces(buffer->buf.size, conn->region_shift) == 1)
		return 0;
	return krp_mem_refuse(conn, NO_LOCAL_INV);
}

int krp_mem_check(struct krp_conn *conn)
{
	struct krp_end *end = conn->link->end;
	const struct krp_spec *spec = krp_spec_of(end);
	struct ib_device *dev = conn->id->device;
	const char *name = dev_name(&dev->dev);
	const char *why = modes[spec->mode]->lacks(dev, conn->id->port_num);

	if (why)
		return krp_mem_refuse(conn, why);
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
