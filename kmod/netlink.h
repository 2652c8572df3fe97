/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The generic netlink family. uapi/krping_netlink.h has the contract. */
#ifndef _KRP_NETLINK_H
#define _KRP_NETLINK_H

#include <net/genetlink.h>

#include "../uapi/krping_netlink.h"
#include "run.h"

struct ib_device;

int krp_netlink_init(void);
void krp_netlink_exit(void);
/* Under krp_runs_lock. */
void krp_netlink_ended(const struct krp_run *run);

/* netlink_attrs.c. Each returns 0 or -EMSGSIZE. */
#define KRP_NETLINK_RUN_SIZE 6144	/* without the histogram's buckets */
/* A run may move on at any time, so one reading of @state must serve a whole message. */
int krp_nla_put_run(struct sk_buff *skb, const struct krp_run *run, enum krp_state state,
		    bool histogram);
int krp_nla_put_failure(struct sk_buff *skb, const struct krp_failure *failure);
int krp_nla_put_port(struct sk_buff *skb, struct ib_device *dev, u32 port);

#endif
