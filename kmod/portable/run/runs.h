/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The kinds of run. Each serves both roles, and starts the end's clock when it is set up. */
#ifndef _KRP_RUNS_H
#define _KRP_RUNS_H

#include "../engine.h"

int krp_run_ping(struct krp_end *end);
int krp_run_bandwidth(struct krp_end *end);
int krp_run_latency(struct krp_end *end);
int krp_run_registration(struct krp_end *end);
int krp_run_probe(struct krp_end *end);

#endif
