// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A probe's protection domain and queues. Its CQ is of the kind that storage drivers use. */
#include <linux/sizes.h>

#include "core/budget.h"
#include "rdma/trace.h"
#include "res.h"

void krp_res_limits(struct ib_device *dev, u32 port_num, u64 *limit)
{
	const struct ib_device_attr *attrs = &dev->attrs;
	bool fast_reg = (attrs->device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS) &&
			dev->ops.alloc_mr;
	struct ib_port_attr port;

	limit[KRP_LIMIT_CAN] = KRP_CAN_KERNEL |
		(rdma_protocol_iwarp(dev, port_num) ? KRP_CAN_IWARP : 0) |
		(fast_reg ? KRP_CAN_FAST_REG : 0) |
		(attrs->atomic_cap != IB_ATOMIC_NONE ? KRP_CAN_ATOMIC : 0) |
		(rdma_cap_read_inv(dev, port_num) ? KRP_CAN_READ_INV : 0) |
		(attrs->kernel_cap_flags & IBK_SG_GAPS_REG ? KRP_CAN_GAPS : 0) |
		(attrs->kernel_cap_flags & IBK_INTEGRITY_HANDOVER ? KRP_CAN_INTEGRITY : 0) |
		(ib_uses_virt_dma(dev) ? 0 : KRP_CAN_DMA) |
		(rdma_is_grh_required(dev, port_num) ? KRP_CAN_GRH : 0) |
		(rdma_protocol_roce(dev, port_num) ? KRP_CAN_GRH | KRP_CAN_ROCE : 0) |
		(attrs->device_cap_flags & IB_DEVICE_SRQ_RESIZE ? KRP_CAN_SRQ_RESIZE : 0) |
		(IS_ENABLED(CONFIG_FAULT_INJECTION) ? KRP_CAN_INJECT : 0);
	limit[KRP_LIMIT_SEND_SGES] = attrs->max_send_sge;
	limit[KRP_LIMIT_RECV_SGES] = attrs->max_recv_sge;
	limit[KRP_LIMIT_SRQ_SGES] = attrs->max_srq_sge;
	limit[KRP_LIMIT_READ_SGES] = attrs->max_sge_rd;
	limit[KRP_LIMIT_WRS] = attrs->max_qp_wr;
	limit[KRP_LIMIT_CQES] = attrs->max_cqe;
	limit[KRP_LIMIT_SRQ_WRS] = attrs->max_srq && dev->ops.create_srq ? attrs->max_srq_wr : 0;
	limit[KRP_LIMIT_MRS] = attrs->max_mr;
	limit[KRP_LIMIT_READS] = attrs->max_qp_init_rd_atom;
	limit[KRP_LIMIT_PAGES] = attrs->max_fast_reg_page_list_len;
	limit[KRP_LIMIT_PAGE_SIZES] = attrs->page_size_cap;
	limit[KRP_LIMIT_REGION] = attrs->max_mr_size ?: U64_MAX;
	limit[KRP_LIMIT_READS_SERVED] = attrs->max_qp_rd_atom;
	limit[KRP_LIMIT_VECTORS] = dev->num_comp_vectors;
	limit[KRP_LIMIT_GROUPS] = dev->ops.attach_mcast ? attrs->max_mcast_grp : 0;
	limit[KRP_LIMIT_QPS] = attrs->max_qp;
	limit[KRP_LIMIT_PORT] = port_num;
	limit[KRP_LIMIT_MESSAGE] = SZ_2G;
	if (ib_query_port(dev, port_num, &port))
		return;
	limit[KRP_LIMIT_MESSAGE] = port.max_msg_sz ?: SZ_2G;
	limit[KRP_LIMIT_MTU] = max(ib_mtu_enum_to_int(port.active_mtu), 0);
}

static void describe(struct krp_probe *probe)
{
	struct krp_rdma *control = probe->ep->ctrl.rdma;

	krp_res_limits(control->dev, control->port_num, probe->limit);
	if (probe->setup.flags & KRP_SETUP_SRQ)
		probe->limit[KRP_LIMIT_RECV_SGES] = probe->limit[KRP_LIMIT_SRQ_SGES];
}

static void completed(struct ib_cq *cq, struct ib_wc *wc)
{
	struct krp_probe_res *res = cq->cq_context;
	u32 slot = wc->wr_cqe - res->cqe;
	struct krp_probe_wc done = {
		.id = slot % KRP_PROBE_IDS,
		.is_recv = slot >= KRP_PROBE_IDS,
		.status = min_t(u32, wc->status, U8_MAX),
		.flags = (wc->opcode & KRP_WC_OPCODE) | (wc->qp != res->qp ? KRP_WC_OTHER_QP : 0) |
			 (wc->wc_flags & IB_WC_WITH_IMM ? KRP_WC_IMM : 0) |
			 (wc->wc_flags & IB_WC_WITH_INVALIDATE ? KRP_WC_INV : 0),
		.len = wc->byte_len,
		.key = wc->wc_flags & IB_WC_WITH_IMM ? be32_to_cpu(wc->ex.imm_data) :
						       wc->ex.invalidate_rkey,
	};

	trace_krping_completion(res->run->id, res->qp_num, wc);
	/* The FIFO holds twice what can be posted. If it is full, the fault already shows. */
	kfifo_put(&res->done, done);
	krp_run_wake(res->run);
}

static bool poll(struct krp_probe *probe, struct krp_probe_wc *wc)
{
	struct krp_probe_res *res = probe->res;

	if (probe->must_spin && kfifo_is_empty(&res->done))
		ib_process_cq_direct(res->cq, KRP_POLL_BATCH);
	return kfifo_get(&res->done, wc);
}

static int create_queues(struct krp_probe *probe)
{
	static const enum ib_poll_context contexts[] = {
		[KRP_POLL_SOFTIRQ] = IB_POLL_SOFTIRQ,
		[KRP_POLL_WORKQUEUE] = IB_POLL_WORKQUEUE,
		[KRP_POLL_UNBOUND] = IB_POLL_UNBOUND_WORKQUEUE,
		[KRP_POLL_DIRECT] = IB_POLL_DIRECT,
	};
	const struct krp_probe_setup *setup = &probe->setup;
	struct ib_srq_init_attr attr = {
		.attr = { .max_wr = setup->depth, .max_sge = setup->sges },
	};
	size_t bytes = roundup_pow_of_two(2 * (setup->depth + 2)) * sizeof(struct krp_probe_wc);
	struct krp_rdma *control = probe->ep->ctrl.rdma;
	struct krp_probe_res *res = probe->res;
	struct ib_srq *srq;
	struct ib_cq *cq;
	int ret;

	ret = krp_budget_take_queues(res->run, krp_probe_queue_bytes(setup));
	if (ret)
		return ret;
	res->queue_bytes = krp_probe_queue_bytes(setup);
	res->done_buf = krp_calloc(1, bytes);
	res->sends = krp_calloc(setup->depth, sizeof(*res->sends));
	res->receives = krp_calloc(setup->depth, sizeof(*res->receives));
	if (!res->done_buf || !res->sends || !res->receives ||
	    kfifo_init(&res->done, res->done_buf, bytes))
		return krp_verb_failed(control, "allocate the queues", -ENOMEM);
	cq = ib_alloc_cq(res->dev, res, setup->depth + 2, res->run->id % res->dev->num_comp_vectors,
			 contexts[setup->poll]);
	if (IS_ERR(cq))
		return krp_verb_failed(control, "create a completion queue", PTR_ERR(cq));
	res->cq = cq;
	probe->must_spin = setup->poll == KRP_POLL_DIRECT;

	srq = setup->flags & KRP_SETUP_SRQ ? ib_create_srq(res->pd, &attr) : NULL;
	if (IS_ERR(srq))
		return krp_verb_failed(control, "create a shared receive queue", PTR_ERR(srq));
	res->srq = srq;
	return 0;
}

static int create(struct krp_probe *probe)
{
	bool global = krp_spec_of(probe->ep)->mode == KRP_MODE_DMA_MR;
	struct krp_rdma *control = probe->ep->ctrl.rdma;
	struct krp_probe_res *res = krp_calloc(1, sizeof(*res));
	struct ib_pd *pd;
	unsigned int i;
	int ret;

	if (!res)
		return krp_verb_failed(control, "set up a probe", -ENOMEM);
	probe->res = res;
	res->run = control->run;
	res->dev = control->dev;
	for (i = 0; i < ARRAY_SIZE(res->cqe); i++)
		res->cqe[i].done = completed;

	if (global && !res->dev->ops.get_dma_mr)
		return krp_probe_unsupported(probe, "has no region for all of memory");
	pd = ib_alloc_pd(res->dev, global ? IB_PD_UNSAFE_GLOBAL_RKEY : 0);
	if (IS_ERR(pd))
		return krp_verb_failed(control, "make a protection domain", PTR_ERR(pd));
	res->pd = pd;
	ret = create_queues(probe);
	if (ret)
		return ret;
	return krp_res_memory_create(probe);
}

static int create_qp(struct krp_probe *probe, u32 inline_bytes)
{
	const struct krp_probe_setup *setup = &probe->setup;
	struct krp_rdma *rdma = probe->ep->data_conn.rdma;
	bool client = krp_is_client(probe->ep);
	struct krp_probe_res *res = probe->res;
	struct ib_qp_init_attr attr = {
		.send_cq = res->cq,
		.recv_cq = res->cq,
		.srq = res->srq,
		.sq_sig_type = setup->flags & KRP_SETUP_SIGNAL_ALL ? IB_SIGNAL_ALL_WR :
								     IB_SIGNAL_REQ_WR,
		.cap.max_send_wr = client ? setup->depth : 2,
		.cap.max_send_sge = client ? setup->sges : 1,
		.cap.max_recv_wr = res->srq ? 0 : client ? 2 : setup->depth,
		.cap.max_recv_sge = res->srq ? 0 : client ? 1 : setup->sges,
		.cap.max_inline_data = inline_bytes,
	};
	int ret;

	if (rdma->dev != res->dev)
		return krp_probe_unsupported(probe, "does not carry the probe's second connection");
	ret = krp_create_qp(rdma, res->pd, &attr);
	if (ret)
		return abs(ret);
	krp_budget_arrived(res->run, res->queue_bytes);
	res->qp = rdma->qp;
	res->qp_num = res->qp->qp_num;
	probe->limit[KRP_LIMIT_INLINE] = attr.cap.max_inline_data;
	return 0;
}

static int to_error(struct krp_probe *probe)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	struct krp_probe_res *res = probe->res;

	return abs(ib_modify_qp(res->qp, &attr, IB_QP_STATE));
}

static void destroy(struct krp_probe *probe)
{
	struct krp_probe_res *res = probe->res;
	unsigned int i;

	/* The control QP can reach the memory through a borrowed region, so it must go first. */
	if (res->borrowed) {
		krp_disconnect_qp(probe->ep->ctrl.rdma);
		krp_destroy_qp(probe->ep->ctrl.rdma);
	}
	for (i = 0; i < KRP_PROBE_REGIONS; i++)
		krp_res_release(probe, i);
	if (res->srq)
		ib_destroy_srq(res->srq);
	if (res->cq) {
		krp_quiesce_cq(res->cq);
		ib_free_cq(res->cq);
	}
	krp_res_memory_destroy(probe);
	if (res->pd)
		ib_dealloc_pd(res->pd);
	krp_free(res->receives);
	krp_free(res->sends);
	krp_free(res->done_buf);
	krp_budget_return_queues(res->run, res->queue_bytes);
	krp_free(res);
}

const struct krp_probe_ops krp_kernel_probe_ops = {
	.describe = describe,
	.create = create,
	.create_qp = create_qp,
	.destroy = destroy,
	.map = krp_res_map,
	.renew = krp_res_renew,
	.release = krp_res_release,
	.post_send = krp_res_post_send,
	.post_recv = krp_res_post_recv,
	.poll = poll,
	.to_error = to_error,
	.make = krp_res_make,
	.sync = krp_res_sync,
};
