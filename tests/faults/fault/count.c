// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Does no harm, but counts what is posted: this shows which path a memory mode takes. */
#include "faults.h"

enum {
	REG_MR, REG_REMOTE_READ, REG_REMOTE_WRITE, LOCAL_INV, SEND_WITH_INV, READ_WITH_INV,
	INLINE, GLOBAL_RKEY,
	/* Each of these is followed by its count under other keys. */
	WRITE_DMA, READ_DMA = WRITE_DMA + 2, SEND_DMA = READ_DMA + 2, RECV_DMA = SEND_DMA + 2,
};

static void count_key(struct kf_value *pair, struct ib_pd *pd, const struct ib_sge *sges, int n)
{
	if (n)
		pair[!kf_is_dma_lkey(pd, sges[0].lkey)].value++;
}

static void post_send(struct kf_fault *fault, struct kf_send *send)
{
	enum ib_wr_opcode opcode = send->wr.opcode;
	struct kf_value *seen = fault->values;

	if (opcode == IB_WR_REG_MR) {
		seen[REG_MR].value++;
		seen[REG_REMOTE_READ].value += !!(send->reg.access & IB_ACCESS_REMOTE_READ);
		seen[REG_REMOTE_WRITE].value += !!(send->reg.access & IB_ACCESS_REMOTE_WRITE);
	}
	seen[LOCAL_INV].value += opcode == IB_WR_LOCAL_INV;
	seen[SEND_WITH_INV].value += opcode == IB_WR_SEND_WITH_INV;
	seen[READ_WITH_INV].value += opcode == IB_WR_RDMA_READ_WITH_INV;
	if (send->op == KF_OTHER)
		return;

	if (send->op != KF_SEND)
		seen[GLOBAL_RKEY].value += kf_is_global_rkey(send->qp->device, send->rdma.rkey);
	if (send->wr.send_flags & IB_SEND_INLINE)
		seen[INLINE].value++;
	else
		count_key(&seen[WRITE_DMA + 2 * ilog2(send->op)], send->qp->pd, send->sges,
			  send->wr.num_sge);
}

static void post_recv(struct kf_fault *fault, struct kf_recv *recv)
{
	count_key(&fault->values[RECV_DMA], recv->pd, recv->sges, recv->wr.num_sge);
}

struct kf_fault kf_count = {
	.name = "count",
	.post_send = post_send,
	.post_recv = post_recv,
	.values = {
		[REG_MR] = { "reg_mr" },
		[REG_REMOTE_READ] = { "reg_remote_read" },
		[REG_REMOTE_WRITE] = { "reg_remote_write" },
		[LOCAL_INV] = { "local_inv" },
		[SEND_WITH_INV] = { "send_with_inv" },
		[READ_WITH_INV] = { "read_with_inv" },
		[INLINE] = { "inline" },
		[GLOBAL_RKEY] = { "global_rkey" },
		[WRITE_DMA] = { "write_dma_lkey" }, { "write_other_key" },
		[READ_DMA] = { "read_dma_lkey" }, { "read_other_key" },
		[SEND_DMA] = { "send_dma_lkey" }, { "send_other_key" },
		[RECV_DMA] = { "recv_dma_lkey" }, { "recv_other_key" },
	},
};
