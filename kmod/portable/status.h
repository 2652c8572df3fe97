/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Completion statuses and events in words. The kernel and libibverbs number them alike. */
#ifndef _KRP_STATUS_H
#define _KRP_STATUS_H

#include "base.h"

enum {
	KRP_WC_SUCCESS = 0,
	KRP_WC_LOCAL_OPERATION = 2,
	KRP_WC_LOCAL_PROTECTION = 4,
	KRP_WC_FLUSHED = 5,
	KRP_WC_BIND = 6,
	KRP_WC_LOCAL_ACCESS = 8,
	KRP_WC_REMOTE_INVALID = 9,
	KRP_WC_REMOTE_ACCESS = 10,
	KRP_WC_REMOTE_OPERATION = 11,
	KRP_WC_RETRY_EXCEEDED = 12,
	KRP_WC_GENERAL = 21,
};

#define KRP_EVENT_QP_FATAL 1

struct krp_status_info {
	const char *name;
	const char *cause;	/* the likely one */
	const char *next;
	const char *rping_next;	/* if the advice differs when the peer is rping or krping */
};

const struct krp_status_info *krp_status_info(unsigned int status);
const char *krp_event_name(unsigned int event);

#endif
