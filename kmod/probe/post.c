// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* From a probe's requests to the driver's. */
#include "rig.h"

static_assert(sizeof(struct krp_probe_sge) == sizeof(struct ib_sge) &&
	      offsetof(struct krp_probe_sge, lkey) == offsetof(struct ib_sge, lkey));
static_assert(KRP_PROBE_FENCE == IB_SEND_FENCE && KRP_PROBE_SIGNALED == IB_SEND_SIGNALED &&
	      KRP_PROBE_SOLICITED == IB_SEND_SOLICITED && KRP_PROBE_INLINE == IB_SEND_INLINE);

union send_wr {
	struct ib_send_wr wr;
	struct ib_rdma_wr rdma;
	struct ib_atomic_wr atomic;
	struct ib_reg_wr reg;
};

static const enum ib_wr_opcode opcodes[KRP_PROBE_NUM_OPCODES] = {
	[KRP_PROBE_WRITE] = IB_WR_RDMA_WRITE,
	[KRP_PROBE_WRITE_IMM] = IB_WR_RDMA_WRITE_WITH_IMM,
	[KRP_PROBE_READ] = IB_WR_RDMA_READ,
	[KRP_PROBE_READ_INV] = IB_WR_RDMA_READ_WITH_INV,
	[KRP_PROBE_SEND] = IB_WR_SEND,
	[KRP_PROBE_SEND_IMM] = IB_WR_SEND_WITH_IMM,
	[KRP_PROBE_SEND_INV] = IB_WR_SEND_WITH_INV,
	[KRP_PROBE_ADD] = IB_WR_ATOMIC_FETCH_AND_ADD,
	[KRP_PROBE_CAS] = IB_WR_ATOMIC_CMP_AND_SWP,
	[KRP_PROBE_REG] = IB_WR_REG_MR,
	[KRP_PROBE_INV] = IB_WR_LOCAL_INV,
};

static void translate(struct krp_rig *rig, const struct krp_probe_wr *from, union send_wr *to)
{
	to->wr.wr_cqe = &rig->cqe[from->id];
	to->wr.opcode = opcodes[from->opcode];
	to->wr.send_flags = from->flags;
	to->wr.sg_list = (struct ib_sge *)from->sge;
	to->wr.num_sge = from->sges;

	switch (from->opcode) {
	case KRP_PROBE_REG:
		to->reg.mr = rig->region[from->region].mr;
		to->reg.key = from->key;
		to->reg.access = from->rights;
		return;
	case KRP_PROBE_ADD:
	case KRP_PROBE_CAS:
		to->atomic.remote_addr = from->remote_addr;
		to->atomic.rkey = from->rkey;
		to->atomic.compare_add = from->compare_add;
		to->atomic.swap = from->swap;
		return;
	case KRP_PROBE_WRITE_IMM:
	case KRP_PROBE_SEND_IMM:
		to->wr.ex.imm_data = cpu_to_be32(from->key);
		break;
	case KRP_PROBE_READ_INV:
	case KRP_PROBE_SEND_INV:
	case KRP_PROBE_INV:
		to->wr.ex.invalidate_rkey = from->key;
		break;
	}
	to->rdma.remote_addr = from->remote_addr;
	to->rdma.rkey = from->rkey;
}

/* A driver that names no request, or none of ours, is taken to have posted none. */
static u32 index_of(const void *bad, const void *chain, size_t size, u32 count)
{
	uintptr_t index = ((uintptr_t)bad - (uintptr_t)chain) / size;

	return index < count ? index : 0;
}

int krp_rig_post_send(struct krp_probe *probe, const struct krp_probe_wr *wr, u32 count,
		      u32 *posted)
{
	union send_wr *chain = krp_calloc(count, sizeof(*chain));
	const struct ib_send_wr *bad = NULL;
	struct krp_rig *rig = probe->rig;
	int ret;
	u32 i;

	if (!chain)
		return krp_conn_cannot(probe->end->first.conn, "allocate requests", -ENOMEM);
	for (i = 0; i < count; i++) {
		translate(rig, &wr[i], &chain[i]);
		chain[i].wr.next = i + 1 < count ? &chain[i + 1].wr : NULL;
	}
	ret = ib_post_send(rig->qp, &chain->wr, &bad);
	if (ret)
		*posted = index_of(bad, chain, sizeof(*chain), count);
	krp_free(chain);
	return krp_rig_errno(ret);
}

int krp_rig_post_recv(struct krp_probe *probe, const struct krp_probe_wr *wr, u32 count,
		      u32 *posted)
{
	struct ib_recv_wr *chain = krp_calloc(count, sizeof(*chain));
	const struct ib_recv_wr *bad = NULL;
	struct krp_rig *rig = probe->rig;
	int ret;
	u32 i;

	if (!chain)
		return krp_conn_cannot(probe->end->first.conn, "allocate requests", -ENOMEM);
	for (i = 0; i < count; i++)
		chain[i] = (struct ib_recv_wr){
			.next = i + 1 < count ? &chain[i + 1] : NULL,
			.wr_cqe = &rig->cqe[KRP_PROBE_IDS + wr[i].id],
			.sg_list = (struct ib_sge *)wr[i].sge,
			.num_sge = wr[i].sges,
		};
	if (rig->srq)
		ret = ib_post_srq_recv(rig->srq, chain, &bad);
	else
		ret = ib_post_recv(rig->qp, chain, &bad);
	if (ret)
		*posted = index_of(bad, chain, sizeof(*chain), count);
	krp_free(chain);
	return krp_rig_errno(ret);
}
