/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _KRP_AFFINITY_H
#define _KRP_AFFINITY_H

struct krp_run;

/* Refuses a cpu= or numa_node= that this host lacks, before any thread starts. */
int krp_affinity_check(struct krp_run *run);

#endif
