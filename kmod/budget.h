/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The memory that runs may hold: in all, and for one server's clients. */
#ifndef _KRP_BUDGET_H
#define _KRP_BUDGET_H

#include "run.h"

int krp_budget_take(struct krp_run *run, u64 bytes);
void krp_budget_return(struct krp_run *run, u64 bytes);

#endif
