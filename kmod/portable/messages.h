/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What the ends say to each other. An arriving message only changes
 * end->inbox; runs wait for the change that they need.
 */
#ifndef _KRP_MESSAGES_H
#define _KRP_MESSAGES_H

#include "engine.h"

/* Well above what rping and krping can ask for. */
#define KRP_RPING_SIZE_MAX (16 << 20)

int krp_send_request(struct krp_end *end);
int krp_send_reply(struct krp_end *end);
int krp_send_result(struct krp_end *end);
int krp_send_keys(struct krp_end *end, const struct krp_keys *keys);
/* Sends end->status, invalidating the peer's *@rkey if not NULL. */
int krp_send_status(struct krp_end *end, const u32 *rkey);
/* Lets the peer replace inbox.keys. */
void krp_release_keys(struct krp_end *end);

int krp_message_from_peer(struct krp_link *link, u8 type, const void *body, size_t len);
int krp_message_from_rping(struct krp_end *end, const void *body, size_t len);

#endif
