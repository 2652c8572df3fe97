/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A run's life: its thread, its place in the table, and being stopped. */
#ifndef _KRP_RUN_H
#define _KRP_RUN_H

#include <linux/kref.h>
#include <linux/slab.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#include "listener.h"
#include "portable/engine.h"

/* Peers choose sizes, so an allocation fails before it wakes the OOM killer. */
#define KRP_GFP (GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)

/*
 * The table holds a reference until the run drops out of the history, and so
 * does whoever waits for it. Callbacks hold none: the thread destroys its
 * connections before it ends.
 */
struct krp_run {
	struct kref ref;

	/* Fixed before the thread starts. */
	u32 id;
	u32 parent_id;
	bool hidden;		/* a lane, or a loopback run's server: another reports it */
	u64 net_cookie;
	struct net *net;	/* held until the run has finished */
	struct krp_run *parent;	/* likewise: the run whose listener this one came by */
	struct krp_spec spec;	/* as it was given */
	char options[KRP_OPTIONS_MAX + 1];
	void (*work)(struct krp_run *run);

	/* Under krp_runs_lock. @stop, @stuck and @finished may be read without. */
	struct task_struct *task;
	u32 portid;		/* of the netlink socket that awaits the result, or 0 */
	bool detached;
	int stop;		/* why; the first reason stands */
	bool stuck;
	bool finished;
	struct list_head history;

	u64 promised;		/* the thread's: bytes of the budget that are yet to arrive */

	wait_queue_head_t wake;	/* for the thread */
	bool woken;
	wait_queue_head_t settled;	/* for @stuck or @finished */
	struct delayed_work watchdog;
	unsigned long alive_at;	/* jiffies */
	struct work_struct reap;

	struct list_head sibling;	/* the parent's thread's */
	struct list_head expected;	/* these two are under the listener's lock */
	struct krp_conn *incoming;
	struct krp_listener listener;

	struct krp_end end;
	u64 crowded_until;	/* see krp_engine_relax() */
	struct krp_result result;
};

#define KRP_HISTORY 256

extern struct mutex krp_runs_lock;
extern struct list_head krp_history;	/* oldest first */

int krp_runs_init(void);
/* Refuses new runs, stops the rest and waits for them. */
void krp_runs_shutdown(void);
void krp_runs_exit(void);

/*
 * Create, enter and start, then put. If any step fails, result.failure says
 * why, and the caller calls finish in place of start.
 */
struct krp_run *krp_run_create(struct net *net, struct krp_run *parent);
int krp_run_enter(struct krp_run *run);
int krp_run_start(struct krp_run *run, void (*work)(struct krp_run *run));
void krp_run_finish(struct krp_run *run);
void krp_run_put(struct krp_run *run);

/* The run with the least id from *@id on. Under krp_runs_lock. */
struct krp_run *krp_run_next(unsigned long *id);
#define krp_for_each_run(run) for (unsigned long id_ = 0; ((run) = krp_run_next(&id_)); id_++)

void krp_run_stop(struct krp_run *run, int why);
void krp_run_stop_locked(struct krp_run *run, int why);
enum krp_state krp_run_state(const struct krp_run *run);
/* Whether result.failure is there to read, even if teardown is stuck. */
bool krp_run_is_decided(const struct krp_run *run);

/* From any context. */
void krp_run_wake(struct krp_run *run);
/* These are for the run's thread. */
void krp_run_sleep(struct krp_run *run, long timeout);
void krp_run_watch(struct krp_run *run);
void krp_run_alive(struct krp_run *run);

static inline struct krp_run *krp_run_of(struct krp_end *end)
{
	return container_of(end, struct krp_run, end);
}

/* The run that owns the listener, for one that serves a client. */
static inline struct krp_run *krp_run_server(struct krp_run *run)
{
	return run->parent ?: run;
}

#endif
