// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* cpu= and numa_node=. Memory follows, since each thread allocates its own. */
#include <linux/cpumask.h>
#include <linux/nodemask.h>
#include <linux/sched.h>
#include <linux/topology.h>

#include "affinity.h"
#include "run.h"

static bool is_eligible(const struct krp_spec *spec, u64 cpu)
{
	return cpu < nr_cpu_ids && cpu_online(cpu) &&
	       (spec->numa_node == KRP_UNSET || cpu_to_node(cpu) == spec->numa_node);
}

static int check(const struct krp_spec *spec, struct krp_failure *failure)
{
	unsigned int cpu;

	if (spec->cpu != KRP_UNSET)
		return is_eligible(spec, spec->cpu) ? 0 : krp_spec_misplaced(spec, failure);
	for_each_online_cpu(cpu)
		if (is_eligible(spec, cpu))
			return 0;
	return krp_spec_misplaced(spec, failure);
}

int krp_affinity_check(struct krp_run *run)
{
	return check(&run->spec, &run->result.failure);
}

static void choose(const struct krp_spec *spec, u32 lane, struct cpumask *cpus)
{
	unsigned int cpu;

	for_each_online_cpu(cpu)
		if (is_eligible(spec, cpu))
			cpumask_set_cpu(cpu, cpus);
	if (spec->cpu == KRP_UNSET || cpumask_empty(cpus))
		return;
	for (cpu = spec->cpu; lane; lane--) {
		cpu = cpumask_next(cpu, cpus);
		if (cpu >= nr_cpu_ids)
			cpu = cpumask_first(cpus);
	}
	cpumask_copy(cpus, cpumask_of(cpu));
}

int krp_engine_place(struct krp_end *end)
{
	const struct krp_spec *spec = krp_spec_of(end);
	cpumask_var_t cpus;
	int ret;

	if (!zalloc_cpumask_var(&cpus, GFP_KERNEL))
		return krp_fail(end, -ENOMEM, "free some memory", "no memory for a set of CPUs");
	choose(spec, end->lane, cpus);
	ret = set_cpus_allowed_ptr(current, cpus);
	free_cpumask_var(cpus);
	return ret ? krp_spec_misplaced(spec, &end->result->failure) : 0;
}
