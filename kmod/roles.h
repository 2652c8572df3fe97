/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a run's thread does as a client, a server, or both. */
#ifndef _KRP_ROLES_H
#define _KRP_ROLES_H

#include "run.h"

/* In the caller's thread. On failure, result.failure says why. */
int krp_role_start(struct krp_run *run);

#endif
