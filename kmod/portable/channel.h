/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Our own messages on a link, within the window that the wire protocol sets. */
#ifndef _KRP_CHANNEL_H
#define _KRP_CHANNEL_H

#include "engine.h"

/* Queues the first receives, so it comes before connecting. */
int krp_channel_open(struct krp_link *link, bool once);

/*
 * Begin waits until a message can go, and returns its zeroed body. No step may
 * come between it and commit, which posts, invalidating *@rkey if not NULL.
 */
int krp_channel_begin(struct krp_link *link, enum krp_msg_type type, size_t len, void **body);
int krp_channel_commit(struct krp_link *link, size_t len, const u32 *rkey);
/* Waits until the first @sent messages have reached the peer. */
int krp_channel_settle(struct krp_link *link, u32 sent);

/* These never wait, as a step calls them. */
int krp_channel_beat(struct krp_link *link);
int krp_channel_nudge(struct krp_link *link);
int krp_channel_report(struct krp_link *link);
int krp_channel_received(struct krp_link *link, u64 offset, const struct krp_completion *done);

#endif
