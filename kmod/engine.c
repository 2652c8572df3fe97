// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The allocation, clocks, sleeping and logging that portable code asks for. */
#include <linux/delay.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sched.h>
#include <linux/sched/stat.h>
#include <linux/timekeeping.h>

#include "run.h"

/* A yield that lasts this long went to a task that does not sleep. */
#define KRP_SLICE_NS	(2 * NSEC_PER_MSEC)
#define KRP_CROWDED_NS	(50 * NSEC_PER_MSEC)

static int debug;
module_param(debug, int, 0644);
MODULE_PARM_DESC(debug, "Log each step of every run");

void *krp_calloc(size_t n, size_t size)
{
	return kvcalloc(n, size, KRP_GFP);
}

void krp_free(void *p)
{
	kvfree(p);
}

u64 krp_now(void)
{
	return ktime_get_ns();
}

u64 krp_cpu_now(void)
{
	return current->se.sum_exec_runtime;
}

void krp_engine_log(struct krp_end *end, const char *line)
{
	pr_info("%s\n", line);
}

bool krp_engine_debugs(void)
{
	return READ_ONCE(debug);
}

int krp_engine_stopped(struct krp_end *end)
{
	/* Every step asks, also one that is kept too busy to rest. */
	cond_resched();
	return READ_ONCE(krp_run_of(end)->stop);
}

void krp_engine_sleep(struct krp_end *end, u64 ns)
{
	krp_run_sleep(krp_run_of(end), nsecs_to_jiffies(ns) ?: 1);
}

void krp_engine_wake(struct krp_end *end)
{
	krp_run_wake(krp_run_of(end));
}

/*
 * What we wait for may need the task queued behind us: a software device's
 * worker, or a loopback run's other end. cond_resched() would keep it waiting
 * for the rest of our time slice. But a yield gives a busy task a whole slice,
 * so after one such we nap instead: a task that wakes is let in sooner.
 */
void krp_engine_relax(struct krp_end *end)
{
	struct krp_run *run = krp_run_of(end);

	if (single_task_running()) {
		cpu_relax();
	} else if (end->now < run->crowded_until) {
		usleep_range(20, 40);
	} else {
		yield();
		if (krp_now() - end->now > KRP_SLICE_NS)
			run->crowded_until = end->now + KRP_CROWDED_NS;
	}
}

void krp_engine_expect(struct krp_end *end)
{
	krp_listener_expect(krp_run_of(end));
}

void krp_engine_connected(struct krp_end *end)
{
	struct krp_run *run = krp_run_of(end);

	krp_listener_forget(run);
	/* Frees the port at once, for a script's next server. */
	if (!(run->spec.flags & KRP_F_PERSIST) && !end->lane)
		krp_listener_close(&krp_run_server(run)->listener);
}

void krp_engine_decided(struct krp_end *end)
{
	krp_run_watch(krp_run_of(end));
}
