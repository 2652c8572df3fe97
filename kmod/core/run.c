// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <linux/xarray.h>
#include <net/net_namespace.h>

#include "budget.h"
#include "report.h"
#include "run.h"

/* A run that is ending, and shows no sign of life for this long, is stuck. */
#define KRP_STUCK_AFTER	(10 * HZ)

static unsigned int max_runs = 1024;
module_param(max_runs, uint, 0644);
MODULE_PARM_DESC(max_runs, "Limit on threads: one for each endpoint and each persistent server");

DEFINE_MUTEX(krp_runs_lock);	/* the table, and what struct krp_run lists */
LIST_HEAD(krp_history);

/* Live runs and the history, by id. All of this is under krp_runs_lock. */
static DEFINE_XARRAY_ALLOC1(table);
static u32 next_id;
static unsigned int live, remembered;
static bool closed;

static DECLARE_WAIT_QUEUE_HEAD(all_ended);
static struct workqueue_struct *workqueue;
static const struct krp_engine_ops *engine_ops;
static void (*announce_end)(const struct krp_run *run);

static void release(struct kref *ref)
{
	struct krp_run *run = container_of(ref, struct krp_run, ref);

	krp_free(run->listener);
	krp_free(run->result.probe);
	krp_free(run);
}

void krp_run_put(struct krp_run *run)
{
	kref_put(&run->ref, release);
}

void krp_run_wake(struct krp_run *run)
{
	WRITE_ONCE(run->thread.woken, true);
	wake_up(&run->thread.wake);
}

void krp_run_sleep(struct krp_run *run, long timeout)
{
	wait_event_idle_timeout(run->thread.wake, READ_ONCE(run->thread.woken), timeout);
	/* Cleared before the caller looks at what it waits for, so no wake is lost. */
	smp_store_mb(run->thread.woken, false);
}

void krp_run_alive(struct krp_run *run)
{
	WRITE_ONCE(run->thread.alive_at, jiffies);
}

void krp_run_watch(struct krp_run *run)
{
	krp_run_alive(run);
	queue_delayed_work(workqueue, &run->thread.watchdog, KRP_STUCK_AFTER);
}

void krp_run_unwatch(struct krp_run *run)
{
	cancel_delayed_work_sync(&run->thread.watchdog);
	/* The lock orders this against a stop, whose watchdog may just have been cancelled. */
	mutex_lock(&krp_runs_lock);
	if (run->stop)
		krp_run_watch(run);
	mutex_unlock(&krp_runs_lock);
}

static void watchdog(struct work_struct *work)
{
	struct krp_run *run = container_of(work, struct krp_run, thread.watchdog.work);
	long left = READ_ONCE(run->thread.alive_at) + KRP_STUCK_AFTER - jiffies;

	if (left > 0) {
		queue_delayed_work(workqueue, &run->thread.watchdog, left);
		return;
	}
	mutex_lock(&krp_runs_lock);
	if (run->thread.task && !run->thread.stuck) {
		WRITE_ONCE(run->thread.stuck, true);
		pr_err("run %u is stuck: " KRP_STUCK_CAUSE "; next: read /proc/%d/stack, and "
		       KRP_NEXT_REPORT "\n", run->id, task_pid_nr(run->thread.task));
		/* Log its failure now, since the run may never finish. */
		if (krp_run_is_decided(run) && run->result.failure.err)
			krp_report_log(run);
		/* A run that hangs as it reconnects must not go on, nor its other workers wait. */
		if (run->result.spec.test == KRP_TEST_IO)
			krp_run_stop_locked(run, -EIO);
		if (run->hidden && run->spec.role != KRP_ROLE_SERVER && !krp_run_is_decided(run))
			krp_run_stop_locked(run->parent, -EIO);
	}
	mutex_unlock(&krp_runs_lock);
	wake_up_all(&run->settled);
}

enum krp_state krp_run_state(const struct krp_run *run)
{
	/* Pairs with krp_set_state(). */
	enum krp_state state = smp_load_acquire(&run->result.state);

	if (state != KRP_STATE_FINISHED && READ_ONCE(run->thread.stuck))
		return KRP_STATE_STUCK;
	return state;
}

bool krp_run_is_decided(const struct krp_run *run)
{
	/* Pairs with krp_set_state(). */
	return smp_load_acquire(&run->result.state) >= KRP_STATE_CLOSING;
}

void krp_run_stop_locked(struct krp_run *run, int why)
{
	lockdep_assert_held(&krp_runs_lock);
	if (run->stop || krp_run_has_finished(run))
		return;
	WRITE_ONCE(run->stop, why);
	krp_run_wake(run);
	if (!run->thread.task)
		return;
	/* The thread allows this signal only around rdma_connect(), which nothing else ends. */
	send_sig(SIGINT, run->thread.task, 1);
	krp_run_watch(run);
}

void krp_run_stop(struct krp_run *run, int why)
{
	mutex_lock(&krp_runs_lock);
	krp_run_stop_locked(run, why);
	mutex_unlock(&krp_runs_lock);
}

struct krp_run *krp_run_next(unsigned long *id)
{
	lockdep_assert_held(&krp_runs_lock);
	return xa_find(&table, id, ULONG_MAX, XA_PRESENT);
}

static void forget(struct krp_run *run)
{
	xa_erase(&table, run->id);
	list_del_init(&run->history);
	krp_run_put(run);
}

/* A busy server's clients must not push out a result that its owner has yet to fetch. */
static struct krp_run *least_wanted(void)
{
	struct krp_run *run;

	list_for_each_entry(run, &krp_history, history)
		if (!run->portid || run->parent_id || !run->work)
			return run;
	return list_first_entry(&krp_history, struct krp_run, history);
}

static void remember(struct krp_run *run)
{
	if (remembered < KRP_HISTORY)
		remembered++;
	else
		forget(least_wanted());
	list_add_tail(&run->history, &krp_history);
}

void krp_run_finish(struct krp_run *run)
{
	struct krp_run *parent = run->parent;

	if (!run->hidden)
		krp_report_log(run);

	mutex_lock(&krp_runs_lock);
	krp_set_state(&run->result, KRP_STATE_FINISHED);
	if (run->id) {
		if (run->work && !run->hidden)
			announce_end(run);
		if (run->hidden)
			forget(run);
		else
			remember(run);
		WRITE_ONCE(live, live - 1);
	}
	mutex_unlock(&krp_runs_lock);

	put_net(run->net);
	if (parent) {
		krp_run_wake(parent);
		krp_run_put(parent);
	}
	wake_up_all(&run->settled);
	wake_up_all(&all_ended);
}

/* A work item finishes the run, so that the module is not unloaded under the run's thread. */
static void reap(struct work_struct *work)
{
	struct krp_run *run = container_of(work, struct krp_run, thread.reap);
	struct task_struct *task;

	mutex_lock(&krp_runs_lock);
	task = run->thread.task;
	run->thread.task = NULL;
	mutex_unlock(&krp_runs_lock);

	kthread_stop(task);
	put_task_struct(task);
	cancel_delayed_work_sync(&run->thread.watchdog);
	krp_run_finish(run);
	krp_run_put(run);
}

static int thread(void *data)
{
	struct krp_run *run = data;

	run->work(run);
	queue_work(workqueue, &run->thread.reap);
	return 0;
}

struct krp_run *krp_run_create(struct net *net, struct krp_run *parent)
{
	struct krp_run *run = krp_calloc(1, sizeof(*run));

	if (!run)
		return NULL;
	kref_init(&run->ref);
	run->net = get_net(net);
	run->net_cookie = krp_net_cookie(net);
	INIT_LIST_HEAD(&run->history);
	INIT_LIST_HEAD(&run->expected);
	init_waitqueue_head(&run->thread.wake);
	init_waitqueue_head(&run->settled);
	INIT_DELAYED_WORK(&run->thread.watchdog, watchdog);
	INIT_WORK(&run->thread.reap, reap);
	run->ep.result = &run->result;
	run->ep.engine = engine_ops;
	if (parent) {
		kref_get(&parent->ref);
		run->parent = parent;
		run->parent_id = parent->id;
		strscpy(run->options, parent->options, sizeof(run->options));
	}
	return run;
}

/* A refused run gets an id too, if possible, so that its result can be read. */
int krp_run_enter(struct krp_run *run)
{
	struct krp_failure *failure = &run->result.failure;
	unsigned int limit = READ_ONCE(max_runs);

	mutex_lock(&krp_runs_lock);
	if (closed) {
		krp_failure_set_stop(failure, -ESHUTDOWN);
	} else if (xa_alloc_cyclic(&table, &run->id, run, xa_limit_31b, &next_id, GFP_KERNEL) < 0) {
		run->id = 0;
		krp_failure_set(failure, -ENOMEM, "free some memory", "no memory for the run");
	} else {
		kref_get(&run->ref);
		if (live >= limit)
			krp_failure_set(failure, -EBUSY,
					"wait for some to end, or raise the module's max_runs",
					"the limit of %u runs at once is reached", limit);
		krp_budget_admit(run);
		WRITE_ONCE(live, live + 1);
		if (run->parent)
			run->portid = run->parent->portid;
	}
	mutex_unlock(&krp_runs_lock);
	return failure->err;
}

int krp_run_start(struct krp_run *run, void (*work)(struct krp_run *run))
{
	struct task_struct *task = kthread_create(thread, run, "krping/%u", run->id);

	if (IS_ERR(task))
		return krp_failure_set(&run->result.failure, -ENOMEM, KRP_NEXT_HOST_MEMORY,
				       "cannot start a thread (%s)", krp_errno_name(PTR_ERR(task)));
	kref_get(&run->ref);
	mutex_lock(&krp_runs_lock);
	run->work = work;
	run->thread.task = get_task_struct(task);
	mutex_unlock(&krp_runs_lock);
	wake_up_process(task);
	return 0;
}

int krp_runs_init(const struct krp_engine_ops *engine, void (*ended)(const struct krp_run *run))
{
	engine_ops = engine;
	announce_end = ended;
	workqueue = alloc_workqueue("krping", WQ_UNBOUND, 0);
	return workqueue ? 0 : -ENOMEM;
}

void krp_runs_shutdown(void)
{
	struct krp_run *run;

	mutex_lock(&krp_runs_lock);
	closed = true;
	krp_for_each_run(run)
		krp_run_stop_locked(run, -ESHUTDOWN);
	mutex_unlock(&krp_runs_lock);

	while (!wait_event_idle_timeout(all_ended, !READ_ONCE(live), 3 * KRP_STUCK_AFTER))
		pr_warn("unloading waits for %u runs stuck in a driver\n", READ_ONCE(live));
	flush_workqueue(workqueue);
}

void krp_runs_exit(void)
{
	struct krp_run *run, *next;

	destroy_workqueue(workqueue);
	list_for_each_entry_safe(run, next, &krp_history, history)
		forget(run);
	xa_destroy(&table);
}
