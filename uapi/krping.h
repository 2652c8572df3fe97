/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Numbers that the netlink family and the wire protocol share. Lists only grow. */
#ifndef _UAPI_KRPING_H
#define _UAPI_KRPING_H

#define KRP_DEFAULT_PORT	7174

/* Below the 1024 bytes at which stdio splits a write to a /proc file. */
#define KRP_OPTIONS_MAX		1000

enum krp_role {
	KRP_ROLE_NONE,
	KRP_ROLE_CLIENT,
	KRP_ROLE_SERVER,
	KRP_ROLE_LOOPBACK,
};

enum krp_test {
	KRP_TEST_PING,
	KRP_TEST_BW,
	KRP_TEST_LAT,
	KRP_TEST_REG,
	KRP_TEST_PROBE,
	KRP_NUM_TESTS
};

enum krp_op {
	KRP_OP_NONE,
	KRP_OP_WRITE,
	KRP_OP_READ,
	KRP_OP_SEND,
	KRP_NUM_OPS
};

enum krp_mode {
	KRP_MODE_NONE,
	KRP_MODE_FAST_REG,
	KRP_MODE_DMA_MR,
	KRP_MODE_FMR,
	KRP_MODE_LOCAL_DMA_LKEY,
	KRP_MODE_MR,
	KRP_MODE_RW,
	KRP_MODE_MW,
	KRP_MODE_REG_MR,
	KRP_NUM_MODES
};

enum krp_state {
	KRP_STATE_STARTING,
	KRP_STATE_LISTENING,
	KRP_STATE_CONNECTING,
	KRP_STATE_RUNNING,
	KRP_STATE_CLOSING,
	KRP_STATE_STUCK,	/* the driver has not let go; memory is kept */
	KRP_STATE_FINISHED,
};

/* What one end counted. */
enum krp_counter {
	KRP_CNT_MESSAGES,	/* pings, transfers or registrations finished */
	KRP_CNT_BYTES,		/* the sum of their sizes */
	KRP_CNT_ELAPSED_NS,
	KRP_CNT_CPU_NS,		/* of the run's thread, during that time */
	/* Work requests on the data connection, in the order of /proc/krping. */
	KRP_CNT_SEND_BYTES,
	KRP_CNT_SEND_MSGS,
	KRP_CNT_RECV_BYTES,
	KRP_CNT_RECV_MSGS,
	KRP_CNT_WRITE_BYTES,
	KRP_CNT_WRITE_MSGS,
	KRP_CNT_READ_BYTES,
	KRP_CNT_READ_MSGS,
	KRP_CNT_REGS,		/* regions registered or windows bound */
	KRP_CNT_INVS,		/* keys invalidated, in any way */
	KRP_CNT_REMOTE_INVS,	/* of those, by the peer's SEND */
	KRP_CNT_READ_INVS,	/* of those, by our own READ */
	KRP_CNT_GLOBAL_KEY_USES,	/* exposures under the dma_mr keys */
	KRP_CNT_DMA_LKEY_USES,	/* exposures under the PD's local DMA key */
	KRP_CNT_RW_CTXS,	/* rdma_rw contexts */
	KRP_CNT_FMR_BATCHES,	/* flushes of the fmr pool */
	KRP_CNT_STALE_KEYS_MAX,	/* most keys that were revoked but still live */
	KRP_CNT_DMA_FIRST,	/* lowest payload bus address; 0 without real DMA */
	KRP_CNT_DMA_LAST,	/* highest */
	KRP_CNT_CLIENTS,	/* that a persistent server has finished with */
	KRP_CNT_BAD_CLIENTS,	/* of those, the ones that did not pass */
	KRP_NUM_COUNTERS
};

enum krp_opcode {
	KRP_WR_NONE,
	KRP_WR_SEND,
	KRP_WR_SEND_INV,
	KRP_WR_RECV,
	KRP_WR_WRITE,
	KRP_WR_READ,
	KRP_WR_READ_INV,
	KRP_WR_REG,
	KRP_WR_INV,
	KRP_WR_BIND,
	KRP_NUM_OPCODES
};

/* A key's rights. The first three have the values that verbs give them. */
#define KRP_RIGHT_LOCAL_WRITE	0x01
#define KRP_RIGHT_REMOTE_WRITE	0x02
#define KRP_RIGHT_REMOTE_READ	0x04
#define KRP_RIGHT_DMA_KEY	0x40	/* addresses are raw DMA addresses */
#define KRP_RIGHT_UNKNOWN	0x80	/* rping does not say */

#endif
