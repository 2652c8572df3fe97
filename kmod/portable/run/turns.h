/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Taking turns, as rping does: the client lends a buffer, and the server gives it back. */
#ifndef _KRP_TURNS_H
#define _KRP_TURNS_H

#include "../engine.h"

/* Client: exposes @buf, waits for the server's go-ahead, and revokes it. */
int krp_turn_lend(struct krp_buf *buf, u64 len, enum krp_use use);
/* Client: there will be no more turns. */
int krp_turn_finish(struct krp_end *end);

/* Server: waits for inbox.keys. They are not ready only if the client has finished. */
int krp_turn_await(struct krp_end *end);
/* Server: READs all that was lent into @buf. */
int krp_turn_fetch(struct krp_buf *buf);
int krp_turn_give_back(struct krp_end *end);

#endif
