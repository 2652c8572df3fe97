/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A run with qps=N has N ends at each host, called lanes, each with its own
 * thread and connections. Lane 0 is the end that the user started: it agrees
 * on the run, starts the others, and adds their results to its own.
 *
 * All of these do nothing for an end that is alone.
 */
#ifndef _KRP_TEAM_H
#define _KRP_TEAM_H

#include "end.h"

/* For lane 0, once the run is agreed on. */
int krp_team_start(struct krp_end *end);
/* Lane 0 waits here until all are connected. */
int krp_team_connected(struct krp_end *end);
/* All wait for each other here: before the first message, and after the warm-up. */
int krp_team_ready(struct krp_end *end);
int krp_team_warm(struct krp_end *end);
/* From every step: passes a stop on, and ends all lanes if one has failed. */
int krp_team_watch(struct krp_end *end);
/* Lane 0 waits for the others' verdicts, and makes one result of them. */
void krp_team_gather(struct krp_end *end);
/* The other lanes hand theirs in. */
void krp_team_report(struct krp_end *end);
/* Lane 0 waits for their teardown, and frees them. */
void krp_team_disband(struct krp_end *end);

#endif
