/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Making and ending one connection. */
#ifndef _KRP_LINK_H
#define _KRP_LINK_H

#include "engine.h"

/* A client's: tries again for wait= seconds while the server refuses. */
int krp_link_connect(struct krp_link *link);
int krp_link_accept(struct krp_link *link);
void krp_link_close(struct krp_link *link);

#endif
