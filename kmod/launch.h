/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From an option string to a run, for both /proc and netlink. */
#ifndef _KRP_LAUNCH_H
#define _KRP_LAUNCH_H

#include "run.h"

struct krp_caller {
	struct net *net;
	u32 portid;		/* netlink only */
	bool detached;
	/* In the initial user namespace, both now and when the file was opened. */
	bool (*capable)(const struct krp_caller *caller, int cap);
	void *data;
};

/*
 * Returns a run to put, which has started unless run->work is NULL, or else
 * -EPERM or -ENOMEM as an ERR_PTR. A server is listening by then.
 */
struct krp_run *krp_launch(const struct krp_caller *caller, const char *options, size_t len);

#endif
