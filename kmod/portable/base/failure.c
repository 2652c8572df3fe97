// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "../../../uapi/krping_wire.h"
#include "failure.h"

#define KRP_ERRNO(name, wire) { #name, name, wire }

/* Numbers differ between architectures, so the wire has its own. */
static const struct krp_errno {
	const char *name;
	int err;
	u32 wire;
} krp_errnos[] = {
	KRP_ERRNO(EIO, 5),		/* stands in for any that is not listed */
	KRP_ERRNO(EPERM, 1),
	KRP_ERRNO(ENOENT, 2),
	KRP_ERRNO(EINTR, 4),
	KRP_ERRNO(EAGAIN, 11),
	KRP_ERRNO(ENOMEM, 12),
	KRP_ERRNO(EACCES, 13),
	KRP_ERRNO(EFAULT, 14),
	KRP_ERRNO(EBUSY, 16),
	KRP_ERRNO(ENODEV, 19),
	KRP_ERRNO(EINVAL, 22),
	KRP_ERRNO(ENOSPC, 28),
	KRP_ERRNO(EPROTO, 71),
	KRP_ERRNO(EBADMSG, 74),
	KRP_ERRNO(EOPNOTSUPP, 95),
	KRP_ERRNO(EAFNOSUPPORT, 97),
	KRP_ERRNO(EADDRINUSE, 98),
	KRP_ERRNO(EADDRNOTAVAIL, 99),
	KRP_ERRNO(ENETDOWN, 100),
	KRP_ERRNO(ENETUNREACH, 101),
	KRP_ERRNO(ECONNRESET, 104),
	KRP_ERRNO(ENOTCONN, 107),
	KRP_ERRNO(ESHUTDOWN, 108),
	KRP_ERRNO(ETIMEDOUT, 110),
	KRP_ERRNO(ECONNREFUSED, 111),
	KRP_ERRNO(EHOSTUNREACH, 113),
	KRP_ERRNO(ECANCELED, 125),
	/* Drivers and sockets also return these, and a message names them. */
	KRP_ERRNO(ENXIO, 6),
	KRP_ERRNO(E2BIG, 7),
	KRP_ERRNO(EBADF, 9),
	KRP_ERRNO(EEXIST, 17),
	KRP_ERRNO(ENFILE, 23),
	KRP_ERRNO(EMFILE, 24),
	KRP_ERRNO(ERANGE, 34),
	KRP_ERRNO(EBADRQC, 56),
	KRP_ERRNO(ENODATA, 61),
	KRP_ERRNO(ETIME, 62),
	KRP_ERRNO(ECOMM, 70),
	KRP_ERRNO(EOVERFLOW, 75),
	KRP_ERRNO(EMSGSIZE, 90),
	KRP_ERRNO(EPROTONOSUPPORT, 93),
	KRP_ERRNO(ECONNABORTED, 103),
	KRP_ERRNO(ENOBUFS, 105),
	KRP_ERRNO(EALREADY, 114),
	KRP_ERRNO(EREMOTEIO, 121),
};

static const struct krp_errno *find_errno(int err)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(krp_errnos); i++)
		if (krp_errnos[i].err == -err)
			return &krp_errnos[i];
	return NULL;
}

const char *krp_errno_name(int err)
{
	const struct krp_errno *e = find_errno(err);

	return e ? e->name : "an unusual errno";
}

u32 krp_errno_to_wire(int err)
{
	const struct krp_errno *e = find_errno(err);

	if (!err)
		return 0;
	return e ? e->wire : krp_errnos[0].wire;
}

int krp_errno_from_wire(u32 code)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(krp_errnos); i++)
		if (krp_errnos[i].wire == code)
			return -krp_errnos[i].err;
	return code ? -EIO : 0;
}

static const struct {
	const char *name;
	int err;
	enum krp_certainty certainty;	/* 0 means KRP_CERTAIN_CAUSE */
	bool usual;			/* the reason of a failure that gives only this errno */
} reasons[KRP_NUM_REASONS] = {
	[KRP_REASON_NONE] = { "none" },
	[KRP_REASON_OTHER] = { "other", EIO },
	[KRP_REASON_INVALID] = { "invalid", EINVAL, .usual = true },
	[KRP_REASON_NOT_PERMITTED] = { "not_permitted", EPERM, .usual = true },
	[KRP_REASON_UNSUPPORTED] = { "unsupported", EOPNOTSUPP, .usual = true },
	[KRP_REASON_NO_MEMORY] = { "no_memory", ENOMEM, .usual = true },
	[KRP_REASON_QUEUE_MEMORY] = { "queue_memory", ENOMEM },
	[KRP_REASON_LIMIT] = { "limit", EBUSY, .usual = true },
	[KRP_REASON_NO_DEVICE] = { "no_device", ENODEV, .usual = true },
	[KRP_REASON_NO_CM] = { "no_cm", ENODEV },
	[KRP_REASON_NO_MODULE] = { "no_module", ENOENT },
	[KRP_REASON_PORT_IN_USE] = { "port_in_use", EADDRINUSE, .usual = true },
	[KRP_REASON_NO_SERVER] = { "no_server", ECONNREFUSED },
	[KRP_REASON_SERVER_BUSY] = { "server_busy", ECONNREFUSED },
	[KRP_REASON_NOT_ALLOWED] = { "not_allowed", ECONNREFUSED },
	[KRP_REASON_UNREACHABLE] = { "unreachable", ETIMEDOUT },
	[KRP_REASON_NO_CLIENT] = { "no_client", ETIMEDOUT },
	[KRP_REASON_DRIVER] = { "driver", EIO, .usual = true },
	[KRP_REASON_POST_REFUSED] = { "post_refused", EIO },
	[KRP_REASON_COMPLETION_ERROR] = { "completion_error", EIO },
	[KRP_REASON_REQUEST_FLUSHED] = { "request_flushed", EIO, KRP_CERTAIN_SUSPECT },
	[KRP_REASON_QP_ERROR] = { "qp_error", EIO, KRP_CERTAIN_LOST },
	[KRP_REASON_BAD_DATA] = { "bad_data", EBADMSG, .usual = true },
	[KRP_REASON_NO_COMPLETION] = { "no_completion", ETIMEDOUT, KRP_CERTAIN_SUSPECT },
	[KRP_REASON_NO_PROGRESS] = { "no_progress", ETIMEDOUT, KRP_CERTAIN_LOST },
	[KRP_REASON_NO_FLUSH] = { "no_flush", ETIMEDOUT },
	[KRP_REASON_DEVICE_REMOVED] = { "device_removed", ENODEV },
	[KRP_REASON_PROTOCOL] = { "protocol", EPROTO, .usual = true },
	[KRP_REASON_CONN_LOST] = { "conn_lost", ECONNRESET, KRP_CERTAIN_LOST },
	[KRP_REASON_RETRIES_EXCEEDED] = { "retries_exceeded", ECONNRESET, KRP_CERTAIN_SUSPECT },
	[KRP_REASON_PEER_SILENT] = { "peer_silent", ETIMEDOUT, KRP_CERTAIN_LOST },
	[KRP_REASON_WORKER_FAILED] = { "worker_failed", ECONNRESET, KRP_CERTAIN_LOST },
	[KRP_REASON_STOPPED] = { "stopped", ECANCELED, .usual = true },
	[KRP_REASON_NOTHING_DONE] = { "nothing_done", ECANCELED, KRP_CERTAIN_LOST },
	[KRP_REASON_OWNER_DIED] = { "owner_died", ECONNRESET },
	[KRP_REASON_UNLOADING] = { "unloading", ESHUTDOWN, .usual = true },
	[KRP_REASON_OUTAGE] = { "outage", ETIMEDOUT },
};

enum krp_reason krp_reason_of_errno(int err)
{
	unsigned int i;

	for (i = 0; i < KRP_NUM_REASONS; i++)
		if (reasons[i].usual && reasons[i].err == -err)
			return i;
	return KRP_REASON_OTHER;
}

enum krp_certainty krp_reason_certainty(enum krp_reason reason)
{
	return reasons[reason].certainty ?: KRP_CERTAIN_CAUSE;
}

const char *krp_reason_name(enum krp_reason reason)
{
	return reasons[reason < KRP_NUM_REASONS ? reason : KRP_REASON_OTHER].name;
}

const char *krp_role_name(enum krp_role role)
{
	static const char * const names[] = { "none", "client", "server", "loopback" };

	return names[(size_t)role < ARRAY_SIZE(names) ? role : KRP_ROLE_NONE];
}

const char *krp_opcode_name(enum krp_opcode opcode)
{
	static const char * const names[KRP_NUM_OPCODES] = {
		[KRP_WR_NONE] = "request",
		[KRP_WR_SEND] = "SEND",
		[KRP_WR_SEND_INV] = "SEND_WITH_INV",
		[KRP_WR_RECV] = "RECV",
		[KRP_WR_WRITE] = "RDMA_WRITE",
		[KRP_WR_READ] = "RDMA_READ",
		[KRP_WR_READ_INV] = "RDMA_READ_WITH_INV",
		[KRP_WR_REG] = "REG_MR",
		[KRP_WR_INV] = "LOCAL_INV",
		[KRP_WR_BIND] = "BIND_MW",
		[KRP_WR_WRITE_IMM] = "RDMA_WRITE_WITH_IMM",
		[KRP_WR_SEND_IMM] = "SEND_WITH_IMM",
		[KRP_WR_FETCH_ADD] = "FETCH_AND_ADD",
		[KRP_WR_CMP_SWAP] = "CMP_AND_SWP",
	};

	return names[opcode < KRP_NUM_OPCODES ? opcode : KRP_WR_NONE];
}

/* If @err is 0, the errno comes from @reason. */
int krp_failure_vset(struct krp_failure *failure, enum krp_reason reason, int err,
		     const char *next, const char *fmt, va_list args)
{
	if (failure->err)
		return failure->err;
	failure->err = err ?: -reasons[reason].err;
	failure->reason = reason;
	failure->certainty = krp_reason_certainty(reason);
	vsnprintf(failure->cause, sizeof(failure->cause), fmt, args);
	krp_clean_copy(failure->cause, sizeof(failure->cause), failure->cause,
		       sizeof(failure->cause));
	krp_clean_copy(failure->next, sizeof(failure->next), next, sizeof(failure->next));
	return failure->err;
}

int krp_failure_set(struct krp_failure *failure, int err, const char *next, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	err = krp_failure_vset(failure, krp_reason_of_errno(err), err, next, fmt, args);
	va_end(args);
	return err;
}

int krp_failure_set_as(struct krp_failure *failure, enum krp_reason reason, const char *next,
		       const char *fmt, ...)
{
	va_list args;
	int err;

	va_start(args, fmt);
	err = krp_failure_vset(failure, reason, 0, next, fmt, args);
	va_end(args);
	return err;
}

int krp_failure_set_stop(struct krp_failure *failure, int why)
{
	if (why == -ESHUTDOWN)
		return krp_failure_set(failure, why, "load it again, and repeat the run",
				       "the module is being unloaded");
	if (why == -ECONNRESET)
		return krp_failure_set_as(failure, KRP_REASON_OWNER_DIED,
					  "end a run with Ctrl-C, TERM or krpingctl stop",
					  "the process that started the run has died");
	if (why == -EIO)
		return krp_failure_set(failure, why, "read the kernel log, and " KRP_NEXT_REPORT,
				       "a teardown under load hung in the driver");
	return krp_failure_set(failure, why, "repeat the run and let it finish",
			       "stopped before it finished");
}

static void format_access(struct krp_text *text, u8 access)
{
	if (access & KRP_RIGHT_UNKNOWN) {
		krp_text_add(text, " [rights unknown]");
		return;
	}
	krp_text_add(text, " [%slocal read%s%s%s%s]",
		     access & KRP_RIGHT_DMA_KEY ? "DMA key: " : "",
		     access & KRP_RIGHT_LOCAL_WRITE ? ", local write" : "",
		     access & KRP_RIGHT_REMOTE_READ ? ", remote read" : "",
		     access & KRP_RIGHT_REMOTE_WRITE ? ", remote write" : "",
		     access & KRP_RIGHT_ATOMIC ? ", atomic" : "");
}

static void format_value(struct krp_text *text, const char *name, u64 value, bool withheld)
{
	if (withheld)
		krp_text_add(text, " %s (withheld)", name);
	else
		krp_text_add(text, " %s 0x%llx", name, value);
}

static void format_remote(struct krp_text *text, const char *way, const struct krp_wr_info *request)
{
	krp_text_add(text, " %s 0x%llx rkey 0x%x", way, request->remote_addr, request->rkey);
	format_access(text, request->remote_access);
}

static void format_request(struct krp_text *text, const struct krp_wr_info *request)
{
	krp_text_add(text, "%s of %u bytes", krp_opcode_name(request->opcode), request->len);
	format_value(text, "at", request->addr, request->withheld & KRP_WITHHELD_ADDR);
	switch (request->opcode) {
	case KRP_WR_REG:
	case KRP_WR_INV:
	case KRP_WR_BIND:
		krp_text_add(text, " key 0x%x", request->rkey);
		format_access(text, request->access);
		return;
	}

	format_value(text, "lkey", request->lkey, request->withheld & KRP_WITHHELD_LKEY);
	format_access(text, request->access);
	switch (request->opcode) {
	case KRP_WR_SEND_INV:
		krp_text_add(text, " invalidating rkey 0x%x", request->rkey);
		break;
	case KRP_WR_WRITE:
	case KRP_WR_WRITE_IMM:
		format_remote(text, "to", request);
		break;
	case KRP_WR_READ:
	case KRP_WR_READ_INV:
	case KRP_WR_FETCH_ADD:
	case KRP_WR_CMP_SWAP:
		format_remote(text, "from", request);
		break;
	}
}

void krp_failure_format(struct krp_text *text, const struct krp_failure *failure)
{
	if (failure->end)
		krp_text_add(text, "%s, while %s: ", krp_role_name(failure->end), failure->step);
	if (failure->request.opcode) {
		format_request(text, &failure->request);
		if (failure->status)
			krp_text_add(text, " ended with %s (status %u, vendor error 0x%x)",
				     krp_wc_info(failure->status)->name, failure->status,
				     failure->vendor_err);
		krp_text_add(text, ": ");
	}
	krp_text_add(text, "%s", failure->cause);
	if (failure->event)
		krp_text_add(text, "; a device raised %s", krp_event_name(failure->event - 1));
}

#define NEXT_DRIVER	"look for the driver's own lines in the kernel log, and report them with this one"
#define NEXT_MODE	"repeat with another mem_mode; if that passes, report this line to the driver's maintainers"
#define NEXT_PEER	"repeat with another peer_mem_mode, and read the peer's kernel log"
#define FOR_RD		"this status is not meant for a connected queue pair, so the driver is at fault"

static const struct krp_wc_info statuses[] = {
	[KRP_WC_SUCCESS] = { "success", "", "" },
	[KRP_WC_LOCAL_LENGTH] = { "local length error",
		"likely the message is larger than its receive or than the port allows",
		"try a smaller size=", "give both ends the same size" },
	[KRP_WC_LOCAL_OPERATION] = { "local QP operation error",
		"likely the device does not support this request, or refused its key", NEXT_MODE },
	[KRP_WC_LOCAL_EEC_OPERATION] = { "local EE context operation error", FOR_RD, NEXT_DRIVER },
	[KRP_WC_LOCAL_PROTECTION] = { "local protection error",
		"likely the local key does not cover this address, lacks access rights, or is not valid",
		NEXT_MODE },
	[KRP_WC_FLUSHED] = { "work request flushed",
		"the queue pair had already failed: the peer refused an access, or the driver hid a local fault",
		"read both ends' kernel logs, and repeat with another mem_mode and peer_mem_mode" },
	[KRP_WC_BIND] = { "memory bind error",
		"likely the device refused the region's state, key, page list or rights",
		NEXT_MODE },
	[KRP_WC_BAD_RESPONSE] = { "bad response",
		"likely the peer answered with the wrong packet, or the fabric damaged it",
		"compare both ends' MTU and firmware, and check the ports' counters" },
	[KRP_WC_LOCAL_ACCESS] = { "local access error",
		"likely the peer wrote to memory that its key does not allow", NEXT_MODE },
	[KRP_WC_REMOTE_INVALID] = { "remote invalid request",
		"likely the peer's receive is too small, it serves fewer READs at once, or it cannot invalidate this key",
		NEXT_PEER, "give both ends the same size, and leave out server_inv" },
	[KRP_WC_REMOTE_ACCESS] = { "remote access error",
		"likely the peer's key is stale, lacks the right, or does not cover this range",
		NEXT_PEER },
	[KRP_WC_REMOTE_OPERATION] = { "remote operation error",
		"likely the peer's device could not reach its own memory", NEXT_PEER },
	[KRP_WC_RETRY_EXCEEDED] = { "transport retries exceeded",
		"the peer stopped answering: it is down, the link is down, or packets of this size are dropped",
		"check that the peer is up, and that both ends and the switches agree on the MTU" },
	[KRP_WC_RNR_RETRY_EXCEEDED] = { "receiver-not-ready retries exceeded",
		"the peer had no receive posted",
		"check that the peer's program is still running" },
	[KRP_WC_LOCAL_RDD_VIOLATION] = { "local RDD violation", FOR_RD, NEXT_DRIVER },
	[KRP_WC_REMOTE_INVALID_RD] = { "remote invalid RD request", FOR_RD, NEXT_DRIVER },
	[KRP_WC_REMOTE_ABORT] = { "remote abort", "the peer's device gave up the operation",
		NEXT_PEER },
	[KRP_WC_INVALID_EECN] = { "invalid EE context number", FOR_RD, NEXT_DRIVER },
	[KRP_WC_INVALID_EEC_STATE] = { "invalid EE context state", FOR_RD, NEXT_DRIVER },
	[KRP_WC_FATAL] = { "fatal error", "the device has failed", NEXT_DRIVER },
	[KRP_WC_RESPONSE_TIMEOUT] = { "response timeout", "the peer did not answer in time",
		"check the peer and the link" },
	[KRP_WC_GENERAL] = { "general error", "the driver gives no reason but its vendor code",
		NEXT_DRIVER },
};

const struct krp_wc_info *krp_wc_info(unsigned int status)
{
	static const struct krp_wc_info unknown = {
		"an unknown status", "verbs define no such status", NEXT_DRIVER
	};

	return status < ARRAY_SIZE(statuses) ? &statuses[status] : &unknown;
}

const char *krp_event_name(unsigned int event)
{
	static const char * const names[] = {
		"a completion queue overrun", "a fatal queue pair error",
		"an invalid request error", "an access error",
	};

	return event < ARRAY_SIZE(names) ? names[event] : "an unexpected event";
}
