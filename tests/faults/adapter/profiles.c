// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The adapters. Each fact was read in Linux 7.3, in the function named beside it, and none was
 * seen on hardware. "Firmware" marks a value that the driver only passes on, and that we chose.
 * lab/adapters.py lists the same names.
 */
#include <linux/sizes.h>

#include "adapter.h"

/*
 * mlx5_ib_query_device(), with max_qp_wr as 6.1 has it: a count of 64-byte blocks (firmware).
 * calc_sq_size() has the size of the send queue, and __mlx5_ib_alloc_mr() that of an MR.
 */
#define MLX5_LIMITS \
	.driver = "mlx5_ib", .send_sges = 30, .read_sges = 30, .wrs = 32768, .sq_bytes = SZ_2M, \
	.reads_issued = 16, .reads_served = 16, .inline_bytes = 376, .sgl_rd = 3, \
	.mr_pages_multiple = 4
#define MLX5_HABITS (KF_REFUSES_ATOMICS |	/* handle_qpt_rc() */ \
		     KF_SKIPS_EMPTY_SGES |	/* mlx5_ib_post_send() */ \
		     KF_KEEPS_ATOMIC_RIGHT |	/* frwr_mkey_mask() */ \
		     KF_INVALIDATES_BY_INDEX |	/* likely: set_linv_umr_seg() asks no check */ \
		     KF_STALE_ERROR_FIELDS)	/* mlx5_handle_error_cqe() */

/* irdma_query_device(), for generations 1 and 2 */
#define IRDMA_HABITS (KF_NO_ATOMICS | KF_NO_SRQ | \
		      KF_BLAMES_OLDEST |	/* irdma_uk_cq_poll_cmpl() */ \
		      KF_LOGS_ERRORS)		/* irdma_process_aeq() */
/* icrdma_init_hw(). irdma_create_cq() allocates 64 contiguous bytes for each entry. */
#define IRDMA_GEN2 \
	.driver = "irdma", .habits = IRDMA_HABITS, .send_sges = 13, .recv_sges = 13, \
	.read_sges = 13, .wrs = 4063, .cqes = 1048574, .reads_served = 127, .inline_bytes = 101, \
	.page_sizes = SZ_4K | SZ_2M | SZ_1G, .cq_warns_from = 65535

const struct kf_profile kf_profiles[] = {
	{
		.name = "mlx5",
		MLX5_LIMITS,
		.habits = MLX5_HABITS,
	}, {
		/* Firmware with umr_modify_atomic_disabled: mlx5r_umr_can_reconfig() */
		.name = "mlx5_no_atomic_right",
		MLX5_LIMITS,
		.habits = MLX5_HABITS | KF_REFUSES_ATOMIC_RIGHT,
	}, {
		.name = "mlx4",
		.driver = "mlx4_ib",
		/* mlx4_ib_query_device(); the depth and the READs are firmware's */
		.read_sges = 30, .wrs = 16351, .reads_served = 16, .mr_pages = 511,
		.habits = KF_NO_INLINE,			/* set_kernel_sq_size() */
	}, {
		.name = "bnxt_re",
		.driver = "bnxt_re",
		/* bnxt_re_query_device(), with fixed WQEs; the depth is firmware's */
		.send_sges = 6, .recv_sges = 6, .read_sges = 6, .wrs = 65407, .mr_pages = 512,
		.reads_issued = 126, .reads_served = 126, .page_sizes = GENMASK(30, 12),
		.inline_bytes = 96,			/* bnxt_re_copy_inline_data() */
		.cq_warns_from = 52429,			/* bnxt_re_create_cq(); beyond rxe */
		.habits = KF_MISSED_EVENT_UNARMED |	/* bnxt_re_req_notify_cq() */
			  KF_NO_SEND_BYTE_LEN |		/* bnxt_re_process_req_wc() */
			  KF_ALWAYS_LOCAL_WRITE |	/* bnxt_qplib_post_send() */
			  KF_OVERRUNS_PAGE_ARRAY |	/* bnxt_re_set_page() */
			  KF_NO_FENCE_ON_KEYS |		/* bnxt_re_build_inv_wqe() */
			  KF_SENDS_INLINE_EMPTY |	/* bnxt_re_copy_wr_payload() */
			  KF_LOGS_ERRORS,		/* bnxt_qplib_cq_process_req() */
		/* __req_to_ib_wc_status() */
		.status = { [KF_BAD_KEY_OP] = IB_WC_GENERAL_ERR },
	}, {
		.name = "irdma",
		IRDMA_GEN2,
	}, {
		.name = "irdma_iwarp",
		.iwarp = true,
		IRDMA_GEN2,
	}, {
		.name = "irdma_gen1",
		.driver = "irdma",
		.iwarp = true,
		/* i40iw_init_hw() */
		.send_sges = 3, .recv_sges = 3, .read_sges = 1, .wrs = 895, .cqes = 1048574,
		.reads_issued = 127, .reads_served = 63, .inline_bytes = 48,
		.habits = IRDMA_HABITS,
	}, {
		.name = "irdma_gen3",
		.driver = "irdma",
		/* ig3rdma_init_hw() */
		.send_sges = 14, .recv_sges = 14, .read_sges = 14, .reads_issued = 64,
		.reads_served = 64, .inline_bytes = 216, .page_sizes = SZ_4K | SZ_2M | SZ_1G,
		.habits = KF_BLAMES_OLDEST | KF_LOGS_ERRORS |
			  KF_DROPS_ATOMIC_RIGHT,	/* irdma_post_send() */
	}, {
		.name = "cxgb4",
		.driver = "iw_cxgb4",
		.iwarp = true,
		/* c4iw_query_device() */
		.send_sges = 17, .recv_sges = 4, .read_sges = 1, .wrs = 8189, .cqes = 65518,
		.reads_issued = 32, .reads_served = 32, .mr_pages = 128,
		.inline_bytes = 280, .depth_errno = E2BIG,	/* c4iw_create_qp() */
		.swaps_list_above = 32,			/* build_memreg() */
		.habits = KF_FENCES_ONLY_SENDS |	/* c4iw_post_send() */
			  KF_TERMINATES |		/* c4iw_modify_qp() */
			  KF_LOSES_SOLICITED |		/* __c4iw_poll_cq_one() */
			  KF_LOGS_ERRORS,		/* post_qp_event() */
		.status = {				/* __c4iw_poll_cq_one() */
			[KF_BAD_KEY] = IB_WC_LOC_ACCESS_ERR,
			[KF_BAD_PD] = IB_WC_LOC_PROT_ERR,
			[KF_BAD_BOUNDS] = IB_WC_LOC_LEN_ERR,
		},
	}, {
		.name = "qedr",
		.driver = "qedr",
		/* qedr_query_device(); the depth and the READs are firmware's */
		.send_sges = 4, .recv_sges = 4, .read_sges = 4, .wrs = 32767,
		.reads_issued = 32, .reads_served = 32, .inline_bytes = 256,
		.sges_errno = ENOMEM,			/* __qedr_post_send() */
		.habits = KF_IGNORES_SG_OFFSET |	/* qedr_map_mr_sg() */
			  KF_LOGS_ERRORS,		/* qedr_poll_cq_req() */
		.status = { [KF_BAD_KEY_OP] = IB_WC_MW_BIND_ERR },	/* likewise */
	}, {
		.name = "hns",
		.driver = "hns_roce_hw_v2",
		/* hns_roce_query_device(), on HIP09; the depth is firmware's */
		.wrs = 32768, .mr_pages = 512, .page_sizes = GENMASK(27, 12),
		.sg_offset_multiple = 128,		/* hns_roce_map_mr_sg() */
		.habits = KF_WARNS_ON_LOCAL_INV |	/* set_rc_opcode(), set_rc_wqe() */
			  KF_NO_EMPTY_QUEUE |		/* set_kernel_sq_size() */
			  KF_SKIPS_EMPTY_SGES |		/* calc_wr_sge_num() */
			  KF_LOGS_ERRORS,		/* get_cqe_status() */
	}, {
		.name = "hns_hip08",
		.driver = "hns_roce_hw_v2",
		.wrs = 32768,
		.habits = KF_NO_FAST_REG |		/* hns_roce_query_device() */
			  KF_WARNS_ON_LOCAL_INV | KF_NO_EMPTY_QUEUE | KF_SKIPS_EMPTY_SGES |
			  KF_LOGS_ERRORS,
	}, {
		.name = "erdma",
		.driver = "erdma",
		.iwarp = true,
		/* erdma_query_device() */
		.send_sges = 6, .recv_sges = 1, .read_sges = 1, .wrs = 8192, .mr_pages = 512,
		.inline_bytes = 96,			/* erdma_qp_validate_cap() */
		.habits = KF_NO_SRQ | KF_NO_EMPTY_QUEUE,	/* likewise */
		.opcode_errno = EOPNOTSUPP,		/* erdma_push_one_sqe() */
		.mr_type_errno = EOPNOTSUPP,		/* erdma_ib_alloc_mr() */
		.status = {				/* map_cqe_status[] */
			[KF_BAD_KEY] = IB_WC_LOC_ACCESS_ERR,
			[KF_BAD_PD] = IB_WC_LOC_ACCESS_ERR,
			[KF_BAD_BOUNDS] = IB_WC_LOC_ACCESS_ERR,
			[KF_BAD_RECV_KEY] = IB_WC_REM_ACCESS_ERR,
		},
	}, {
		.name = "hfi1",
		.driver = "hfi1",
		/* hfi1_fill_device_attr() */
		.wrs = 16383, .reads_served = 16, .page_sizes = PAGE_SIZE,
		.habits = KF_LOCAL_IOVA_FROM_MAP |	/* rvt_map_mr_sg(), rvt_lkey_ok() */
			  KF_CHECKS_KEYS_AT_POST |	/* rvt_post_one_wr() */
			  KF_SKIPS_EMPTY_SGES |		/* likewise */
			  KF_NO_INLINE |		/* rvt_create_qp() */
			  KF_REGISTERS_VALID_MR |	/* rvt_fast_reg_mr() */
			  KF_DMA_LKEY_IS_RKEY,		/* rvt_rkey_ok() */
	}, {
		.name = "mana",
		.driver = "mana_ib",
		.habits = KF_NO_KERNEL_RC |		/* mana_ib_create_rc_qp() */
			  KF_NO_GLOBAL_RKEY |		/* mana_ib_get_dma_mr() */
			  KF_NO_FAST_REG | KF_NO_ATOMICS | KF_NO_SRQ,	/* mana_ib_query_device() */
	}, {
		.name = "vmw_pvrdma",
		.driver = "vmw_pvrdma",
		.mr_pages = 128, .page_sizes = PAGE_SIZE,	/* pvrdma_query_device() */
		.habits = KF_NO_KERNEL_SRQ |		/* pvrdma_create_srq() */
			  KF_NO_GLOBAL_RKEY |		/* pvrdma_get_dma_mr() */
			  KF_NO_INLINE,			/* pvrdma_create_qp() */
	},
	{}
};
