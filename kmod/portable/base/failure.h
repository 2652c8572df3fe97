/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Why a run failed, and what to try next. */
#ifndef _KRP_FAILURE_H
#define _KRP_FAILURE_H

#include "base.h"
#include "text.h"

#define KRP_MESSAGE_MAX 848

#define KRP_NEXT_REPORT	"report this line to the driver's maintainers"
#define KRP_NEXT_MEMORY	"free some memory, or use a smaller size=, txdepth= or qps="
#define KRP_NEXT_HOST_MEMORY "free some memory, or end some processes"
#define KRP_NEXT_PEER_UP "check that the peer and the link are up, and read the peer's log"

/*
 * How much an endpoint knows about its failure. Both endpoints usually notice one fault, and the
 * more certain account is reported. These numbers are sent in RESULT.
 */
enum krp_certainty {
	KRP_CERTAIN_NOT,	/* no failure */
	KRP_CERTAIN_LOST,	/* the connection broke or stalled, and we do not know why */
	KRP_CERTAIN_SUSPECT,	/* it did so with a request of ours in flight */
	KRP_CERTAIN_CAUSE,	/* we saw the fault itself */
};

/* Completion statuses, as both the kernel and libibverbs number them. */
enum krp_wc_status {
	KRP_WC_SUCCESS,
	KRP_WC_LOCAL_LENGTH,
	KRP_WC_LOCAL_OPERATION,
	KRP_WC_LOCAL_EEC_OPERATION,
	KRP_WC_LOCAL_PROTECTION,
	KRP_WC_FLUSHED,
	KRP_WC_BIND,
	KRP_WC_BAD_RESPONSE,
	KRP_WC_LOCAL_ACCESS,
	KRP_WC_REMOTE_INVALID,
	KRP_WC_REMOTE_ACCESS,
	KRP_WC_REMOTE_OPERATION,
	KRP_WC_RETRY_EXCEEDED,
	KRP_WC_RNR_RETRY_EXCEEDED,
	KRP_WC_LOCAL_RDD_VIOLATION,
	KRP_WC_REMOTE_INVALID_RD,
	KRP_WC_REMOTE_ABORT,
	KRP_WC_INVALID_EECN,
	KRP_WC_INVALID_EEC_STATE,
	KRP_WC_FATAL,
	KRP_WC_RESPONSE_TIMEOUT,
	KRP_WC_GENERAL,
};

#define KRP_EVENT_QP_FATAL 1

struct krp_wc_info {
	const char *name;
	const char *cause;	/* the likely one */
	const char *next;
	const char *rping_next;	/* if the advice differs when the peer is rping or krping */
};

/* A work request as it was posted. */
struct krp_wr_info {
	u64 addr;
	u64 remote_addr;
	u32 len;
	u32 lkey;
	u32 rkey;		/* also the key to register or invalidate */
	u8 opcode;		/* enum krp_opcode */
	u8 access;
	u8 remote_access;
	u8 withheld;		/* KRP_WITHHELD_*, in a peer's request */
};

/* Its text is printable ASCII without double quotes or backslashes. */
struct krp_failure {
	int err;		/* negative errno, or 0 */
	u8 reason;		/* enum krp_reason */
	u8 certainty;		/* enum krp_certainty */
	u8 end;			/* enum krp_role; none for a run that was refused */
	u8 event;		/* 1 + the asynchronous event that came with it */
	u16 status;		/* of the request's completion, if it had one */
	u32 vendor_err;
	struct krp_wr_info request;
	char step[48];		/* the endpoint's phase */
	char cause[384];
	char next[192];
};

/*
 * These fill in @failure only if it is empty, and return the errno that it then holds. A reason
 * implies an errno and a certainty. An errno alone gets its usual reason, and KRP_CERTAIN_CAUSE.
 */
__printf(4, 5) int krp_failure_set(struct krp_failure *failure, int err, const char *next,
				   const char *fmt, ...);
__printf(4, 5) int krp_failure_set_as(struct krp_failure *failure, enum krp_reason reason,
				      const char *next, const char *fmt, ...);
__printf(5, 0) int krp_failure_vset(struct krp_failure *failure, enum krp_reason reason, int err,
				    const char *next, const char *fmt, va_list args);
/* For a run that was stopped: by its user, its owner's death or unloading, as @why's errno says. */
int krp_failure_set_stop(struct krp_failure *failure, int why);

/* Formats everything except failure->next, in at most KRP_MESSAGE_MAX bytes. */
void krp_failure_format(struct krp_text *text, const struct krp_failure *failure);

enum krp_reason krp_reason_of_errno(int err);
enum krp_certainty krp_reason_certainty(enum krp_reason reason);
const char *krp_reason_name(enum krp_reason reason);
const char *krp_role_name(enum krp_role role);
const char *krp_opcode_name(enum krp_opcode opcode);
const char *krp_event_name(unsigned int event);
const char *krp_errno_name(int err);
const struct krp_wc_info *krp_wc_info(unsigned int status);
u32 krp_errno_to_wire(int err);
int krp_errno_from_wire(u32 code);

#endif
