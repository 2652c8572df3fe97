/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Numbers that the netlink family and the wire protocol share. Values are only ever appended. */
#ifndef _UAPI_KRPING_H
#define _UAPI_KRPING_H

#define KRP_DEFAULT_PORT	7174
/* Where a client with connect=direct looks for the server's TCP port. iWARP has the other. */
#define KRP_DEFAULT_DIRECT_PORT	7184

/* Below the 1024 bytes at which stdio splits a write to a /proc file. */
#define KRP_OPTIONS_MAX		1000

/* Of the module and the tool. The packaging reads this line. */
#define KRP_VERSION "1.0.0"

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
	KRP_TEST_IO,
	KRP_NUM_TESTS
};

enum krp_op {
	KRP_OP_NONE,
	KRP_OP_WRITE,
	KRP_OP_READ,
	KRP_OP_SEND,
	KRP_OP_ADD,		/* atomic fetch and add */
	KRP_OP_CAS,		/* atomic compare and swap */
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
	KRP_STATE_STUCK,	/* teardown hangs in the driver; memory is kept */
	KRP_STATE_FINISHED,
};

/* What one endpoint counted. */
enum krp_counter {
	KRP_CNT_MESSAGES,	/* pings, transfers, registrations or I/Os finished */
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
	KRP_CNT_STALE_KEYS_MAX,	/* peak of keys that were revoked but still valid */
	KRP_CNT_DMA_FIRST,	/* lowest payload bus address; 0 without real DMA */
	KRP_CNT_DMA_LAST,	/* highest */
	KRP_CNT_CLIENTS,	/* that a persistent server has finished with */
	KRP_CNT_BAD_CLIENTS,	/* of those, the ones that did not pass */
	KRP_CNT_IN_CAPSULE,	/* I/Os whose data was in the command or the reply */
	KRP_CNT_REISSUED,	/* I/Os that were interrupted and issued again */
	KRP_CNT_RECONNECTS,	/* that reconnect= asked for */
	KRP_CNT_OUTAGES,	/* times that the server was lost */
	KRP_CNT_OUTAGE_MAX_NS,	/* the longest of those */
	KRP_NUM_COUNTERS
};

/*
 * Why a run failed, for programs to branch on. /proc and JSON give the name in
 * lower case. An endpoint that reports its peer's failure keeps the reason, but
 * turns ECANCELED, ESHUTDOWN and ENODEV into ECONNRESET.
 */
enum krp_reason {
	KRP_REASON_NONE,		/* a pass */
	KRP_REASON_OTHER,		/* none of those below; the errno says more */
	/* The run was refused, or could not be set up. */
	KRP_REASON_INVALID,		/* EINVAL: the options are wrong */
	KRP_REASON_NOT_PERMITTED,	/* EPERM */
	KRP_REASON_UNSUPPORTED,		/* EOPNOTSUPP: by the device, the engine or the peer */
	KRP_REASON_NO_MEMORY,		/* ENOMEM */
	KRP_REASON_QUEUE_MEMORY,	/* ENOMEM: userspace could not make a verbs object */
	KRP_REASON_LIMIT,		/* EBUSY: on runs or queue pairs */
	KRP_REASON_NO_DEVICE,		/* ENODEV: none has or reaches the address */
	KRP_REASON_NO_CM,		/* userspace cannot open the connection manager */
	KRP_REASON_NO_MODULE,		/* the tool cannot load the module */
	KRP_REASON_PORT_IN_USE,		/* EADDRINUSE */
	/* No connection was made. */
	KRP_REASON_NO_SERVER,		/* ECONNREFUSED: nothing listens there */
	KRP_REASON_SERVER_BUSY,		/* ECONNREFUSED */
	KRP_REASON_NOT_ALLOWED,		/* ECONNREFUSED: by the server's allow= */
	KRP_REASON_UNREACHABLE,		/* ETIMEDOUT */
	KRP_REASON_NO_CLIENT,		/* ETIMEDOUT: a server's wait= ran out */
	/* A driver or a device failed. */
	KRP_REASON_DRIVER,		/* EIO: a verb failed, or broke its contract */
	KRP_REASON_POST_REFUSED,	/* EIO */
	KRP_REASON_COMPLETION_ERROR,	/* EIO: a request completed with an error */
	KRP_REASON_REQUEST_FLUSHED,	/* EIO: the queue pair failed with this request in flight */
	KRP_REASON_QP_ERROR,		/* EIO: the queue pair failed with no request to blame */
	KRP_REASON_BAD_DATA,		/* EBADMSG */
	KRP_REASON_NO_COMPLETION,	/* ETIMEDOUT: of a request that was posted */
	KRP_REASON_NO_PROGRESS,		/* ETIMEDOUT: with no request to blame */
	KRP_REASON_NO_FLUSH,		/* ETIMEDOUT: the queue pair did not drain */
	KRP_REASON_DEVICE_REMOVED,	/* ENODEV */
	/* The peer failed. */
	KRP_REASON_PROTOCOL,		/* EPROTO */
	KRP_REASON_CONN_LOST,		/* ECONNRESET */
	KRP_REASON_RETRIES_EXCEEDED,	/* ECONNRESET: the transport gave up */
	KRP_REASON_PEER_SILENT,		/* ETIMEDOUT */
	KRP_REASON_WORKER_FAILED,	/* ECONNRESET: another queue pair of the run failed */
	/* The run was cut short. */
	KRP_REASON_STOPPED,		/* ECANCELED */
	KRP_REASON_NOTHING_DONE,	/* ECANCELED: ended before its first message or reconnect */
	KRP_REASON_OWNER_DIED,		/* ECONNRESET: the process that started it has died */
	KRP_REASON_UNLOADING,		/* ESHUTDOWN */
	KRP_REASON_OUTAGE,		/* ETIMEDOUT: the server was lost for over max_outage= */
	KRP_NUM_REASONS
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
	KRP_WR_WRITE_IMM,
	KRP_WR_SEND_IMM,
	KRP_WR_FETCH_ADD,
	KRP_WR_CMP_SWAP,
	KRP_NUM_OPCODES
};

/* A key's access rights. The first four have the values that verbs give them. */
#define KRP_RIGHT_LOCAL_WRITE	0x01
#define KRP_RIGHT_REMOTE_WRITE	0x02
#define KRP_RIGHT_REMOTE_READ	0x04
#define KRP_RIGHT_ATOMIC	0x08
#define KRP_RIGHT_DMA_KEY	0x40	/* addresses are raw DMA addresses */
#define KRP_RIGHT_UNKNOWN	0x80	/* rping does not say */

#endif
