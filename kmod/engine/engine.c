// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The table of the kernel's engine, and the calls in it that concern threads and workers. */
#include <linux/cpumask.h>
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/sched.h>
#include <linux/sched/stat.h>
#include <linux/timekeeping.h>
#include <linux/topology.h>

#include "engine.h"
#include "mem/mem.h"
#include "portable/core/server.h"
#include "portable/session.h"
#include "probe/res.h"
#include "rdma/conn.h"
#include "rdma/listener.h"

/* A yield that lasts this long gave the CPU to a task that does not sleep. */
#define KRP_SLICE_NS	(2 * NSEC_PER_MSEC)
#define KRP_CROWDED_NS	(50 * NSEC_PER_MSEC)

static int debug;
module_param(debug, int, 0644);
MODULE_PARM_DESC(debug, "Log each step of every run");

static u64 cpu_now(void)
{
	return current->se.sum_exec_runtime;
}

static void log_line(struct krp_ep *ep, const char *line)
{
	pr_info("%s\n", line);
}

static int stopped(struct krp_ep *ep)
{
	/* The wait loop calls this every millisecond, even in a run that is too busy to sleep. */
	cond_resched();
	return READ_ONCE(krp_run_of(ep)->stop);
}

static void sleep(struct krp_ep *ep, u64 ns)
{
	krp_run_sleep(krp_run_of(ep), nsecs_to_jiffies(ns) ?: 1);
}

static void wake(struct krp_ep *ep)
{
	krp_run_wake(krp_run_of(ep));
}

/*
 * What we wait for may need the task queued behind us: a software device's
 * worker, or a loopback run's other end. cond_resched() would keep it waiting
 * for the rest of our time slice. But a yield gives a busy task a whole slice,
 * so after such a yield we sleep briefly instead: a task that wakes runs sooner.
 */
static bool relax(struct krp_ep *ep)
{
	struct krp_run *run = krp_run_of(ep);

	/* No cpu_relax(): on x86 it takes up to 140 cycles, which would be in the figure. */
	if (single_task_running())
		return false;
	if (ep->loop.now < run->thread.crowded_until) {
		usleep_range(20, 40);
	} else {
		yield();
		if (ktime_get_ns() - ep->loop.now > KRP_SLICE_NS)
			run->thread.crowded_until = ep->loop.now + KRP_CROWDED_NS;
	}
	return true;
}

static bool is_eligible(const struct krp_spec *spec, u64 cpu)
{
	return cpu < nr_cpu_ids && cpu_online(cpu) &&
	       (spec->numa_node == KRP_UNSET || cpu_to_node(cpu) == spec->numa_node);
}

int krp_affinity_check(const struct krp_spec *spec, struct krp_failure *failure)
{
	unsigned int cpu;

	for_each_online_cpu(cpu)
		if (is_eligible(spec, cpu) && (spec->cpu == KRP_UNSET || spec->cpu == cpu))
			return 0;
	return krp_spec_no_such_cpu(spec, failure);
}

static void choose_cpus(const struct krp_spec *spec, u32 worker, struct cpumask *cpus)
{
	unsigned int cpu;

	for_each_online_cpu(cpu)
		if (is_eligible(spec, cpu))
			cpumask_set_cpu(cpu, cpus);
	if (spec->cpu == KRP_UNSET || cpumask_empty(cpus))
		return;
	for (cpu = spec->cpu; worker; worker--) {
		cpu = cpumask_next(cpu, cpus);
		if (cpu >= nr_cpu_ids)
			cpu = cpumask_first(cpus);
	}
	cpumask_copy(cpus, cpumask_of(cpu));
}

/* This also chooses the NUMA node of the buffers, since each thread allocates its own. */
static int set_affinity(struct krp_ep *ep)
{
	const struct krp_spec *spec = krp_spec_of(ep);
	cpumask_var_t cpus;
	int ret;

	if (!zalloc_cpumask_var(&cpus, GFP_KERNEL))
		return krp_fail(ep, -ENOMEM, "free some memory", "no memory for a set of CPUs");
	choose_cpus(spec, ep->worker, cpus);
	ret = set_cpus_allowed_ptr(current, cpus);
	free_cpumask_var(cpus);
	return ret ? krp_spec_no_such_cpu(spec, krp_failure_of(ep)) : 0;
}

static void move_to_device(struct krp_conn *conn, u32 threads)
{
	struct ib_device *dev = conn->rdma->dev;
	/* hfi1 has no DMA device, but a device inherits the node of its parent. */
	int node = dev_to_node(dev->dma_device ?: &dev->dev);
	cpumask_var_t cpus;

	if (node == NUMA_NO_NODE || !zalloc_cpumask_var(&cpus, GFP_KERNEL))
		return;
	/* A new thread's own CPUs leave out those that are isolated from kernel threads. */
	cpumask_and(cpus, cpumask_of_node(node), current->cpus_ptr);
	if (cpumask_weight(cpus) >= threads)
		set_cpus_allowed_ptr(current, cpus);
	free_cpumask_var(cpus);
}

static void watch_teardown(struct krp_ep *ep, bool on)
{
	if (on)
		krp_run_watch(krp_run_of(ep));
	else
		krp_run_unwatch(krp_run_of(ep));
}

static void expect(struct krp_ep *ep)
{
	krp_listener_expect(krp_run_of(ep));
}

static void connected(struct krp_ep *ep)
{
	struct krp_run *run = krp_run_of(ep);

	krp_listener_forget(run);
	/* Frees the port at once, for a script's next server. A child run has no listener. */
	if (!run->parent)
		krp_listener_close(run->listener);
}

static atomic_t *workers_of(struct krp_ep *ep)
{
	return &krp_run_server(krp_run_of(ep))->budget.clients_workers;
}

/* Each worker is a run that users do not see. */
static int worker_create(struct krp_ep *ep, struct krp_ep **worker)
{
	struct krp_run *run = krp_run_of(ep);
	struct krp_run *child = krp_run_create(run->net, krp_run_server(run));

	if (!child)
		return krp_fail(ep, -ENOMEM, KRP_NEXT_MEMORY, "no memory for another queue pair");
	child->hidden = true;
	child->spec = run->spec;
	child->port = run->port;
	*worker = &child->ep;
	return 0;
}

void krp_engine_session(struct krp_run *run)
{
	krp_session(&run->ep);
}

static int worker_start(struct krp_ep *ep, struct krp_ep *worker)
{
	struct krp_failure *failure = &worker->result->failure;
	struct krp_run *child = krp_run_of(worker);
	int ret;

	if (!krp_is_client(ep))
		krp_listener_expect(child);
	if (!krp_server_admit_worker(atomic_inc_return(workers_of(ep)), failure) &&
	    !krp_run_enter(child) && !krp_run_start(child, krp_engine_session))
		return 0;

	atomic_dec(workers_of(ep));
	ret = krp_fail(ep, failure->err, failure->next, "%s", failure->cause);
	if (!krp_is_client(ep))
		krp_listener_forget(child);
	krp_run_finish(child);
	krp_run_put(child);
	return ret;
}

static void worker_stop(struct krp_ep *worker, int why)
{
	krp_run_stop(krp_run_of(worker), why);
}

static void worker_join(struct krp_ep *ep, struct krp_ep *worker, struct krp_failure *verdict)
{
	struct krp_run *child = krp_run_of(worker);

	while (!wait_event_idle_timeout(child->settled, krp_run_has_finished(child), HZ))
		if (!READ_ONCE(child->thread.stuck))
			krp_run_alive(krp_run_of(ep));
	krp_run_alive(krp_run_of(ep));
	*verdict = child->result.failure;
	atomic_dec(workers_of(ep));
	krp_run_put(child);
}

const struct krp_engine_ops krp_kernel_engine = {
	.kind = KRP_ENGINE_KERNEL,
	.probe = &krp_kernel_probe_ops,
	.debug = &debug,
	.now = ktime_get_ns,
	.cpu_now = cpu_now,
	.log = log_line,
	.stopped = stopped,
	.sleep = sleep,
	.wake = wake,
	.relax = relax,
	.set_affinity = set_affinity,
	.move_to_device = move_to_device,
	.watch_teardown = watch_teardown,
	.expect = expect,
	.connected = connected,
	.worker_create = worker_create,
	.worker_start = worker_start,
	.worker_stop = worker_stop,
	.worker_join = worker_join,
	.resolve = krp_cm_resolve,
	.adopt = krp_cm_adopt,
	.attach = krp_cm_attach,
	.describe = krp_queues_describe,
	.create = krp_queues_create,
	.create_srq = krp_queues_create_srq,
	.connect = krp_cm_connect,
	.accept = krp_cm_accept,
	.join = krp_join_qp,
	.cm_state = krp_cm_read_state,
	.destroy = krp_queues_destroy,
	.post_send = krp_post_ring_sends,
	.post_recv = krp_post_ring_recvs,
	.poll = krp_poll_cq,
	.arm = krp_queues_arm,
	.buf_create = krp_mem_buf_create,
	.expose = krp_mem_expose,
	.revoke = krp_mem_revoke,
	.revoke_deferred = krp_mem_revoke_deferred,
	.sync = krp_mem_sync,
};
