// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* From a probe's requests to the driver's. */
#include "rig.h"

static_assert(sizeof(struct krp_probe_sge) == sizeof(struct ib_sge) &&
	      offsetof(struct krp_probe_sge, lkey) == offsetof(struct ib_sge, lkey));
static_assert(KRP_PROBE_FENCE == IB_SEND_FENCE && KRP_PROBE_SIGNALED == IB_SEND_SIGNALED &&
	      KRP_PROBE_SOLICITED == IB_SEND_SOLICITED && KRP_PROBE_INLINE == IB_SEND_INLINE);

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

static void translate(struct krp_rig *rig, const struct krp_probe_wr *from, union krp_any_wr *to)
{
	to->send = (struct ib_send_wr){
		.wr_cqe = &rig->cqe[from->id],
		.opcode = opcodes[from->opcode],
		.send_flags = from->flags,
		.sg_list = (struct ib_sge *)from->sge,
		.num_sge = from->sges,
	};
	krp_set_operands(to, &(struct krp_operands){
		.remote_addr = from->remote_addr,
		.rkey = from->rkey,
		.key = from->key,
		.mr = rig->region[from->region].mr,
		.access = from->rights,
		.compare_add = from->compare_add,
		.swap = from->swap,
	});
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
	struct krp_rig *rig = probe->rig;
	union krp_any_wr *chain = rig->sends;
	const struct ib_send_wr *bad;
	int ret;
	u32 i;

	for (i = 0; i < count; i++) {
		translate(rig, &wr[i], &chain[i]);
		chain[i].send.next = i + 1 < count ? &chain[i + 1].send : NULL;
	}
	ret = krp_post_send(probe->end->second.conn, &chain->send, &bad);
	if (ret)
		*posted = index_of(bad, chain, sizeof(*chain), count);
	return -ret;
}

int krp_rig_post_recv(struct krp_probe *probe, const struct krp_probe_wr *wr, u32 count,
		      u32 *posted)
{
	struct krp_rig *rig = probe->rig;
	struct ib_recv_wr *chain = rig->receives;
	const struct ib_recv_wr *bad;
	int ret;
	u32 i;

	for (i = 0; i < count; i++)
		chain[i] = (struct ib_recv_wr){
			.next = i + 1 < count ? &chain[i + 1] : NULL,
			.wr_cqe = &rig->cqe[KRP_PROBE_IDS + wr[i].id],
			.sg_list = (struct ib_sge *)wr[i].sge,
			.num_sge = wr[i].sges,
		};
	ret = krp_post_recv(probe->end->second.conn, chain, &bad);
	if (ret)
		*posted = index_of(bad, chain, sizeof(*chain), count);
	return -ret;
}
