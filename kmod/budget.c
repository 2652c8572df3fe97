// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sizes.h>

#include "budget.h"

static unsigned long max_mem_mb;
module_param(max_mem_mb, ulong, 0644);
MODULE_PARM_DESC(max_mem_mb, "Most MiB of buffers for all runs (0: seven eighths of RAM)");

static atomic64_t held;

static u64 ram(void)
{
	return (u64)totalram_pages() << PAGE_SHIFT;
}

/* A loopback run's client is no stranger. */
static atomic64_t *clients_share(struct krp_run *run)
{
	if (krp_run_server(run)->spec.role != KRP_ROLE_SERVER)
		return NULL;
	return &krp_run_server(run)->listener.memory;
}

static bool take(atomic64_t *counter, u64 bytes, u64 limit)
{
	if (atomic64_add_return(bytes, counter) <= limit)
		return true;
	atomic64_sub(bytes, counter);
	return false;
}

static int refuse(struct krp_run *run, u64 bytes, u64 limit, const char *what, const char *next)
{
	return krp_fail(&run->end, -ENOMEM, next, "%llu KiB more would pass the %llu KiB %s",
			bytes >> 10, limit >> 10, what);
}

int krp_budget_take(struct krp_run *run, u64 bytes)
{
	u64 limit = (u64)READ_ONCE(max_mem_mb) * SZ_1M ?: ram() - ram() / 8;
	u64 available = (u64)si_mem_available() << PAGE_SHIFT;
	atomic64_t *share = clients_share(run);

	/* Taking the last of it would set the OOM killer on somebody else. */
	available -= min_t(u64, available, min_t(u64, ram() / 32, SZ_256M));
	if (bytes > available)
		return refuse(run, bytes, available, "that this host can spare", KRP_NEXT_MEMORY);
	if (!take(&held, bytes, limit))
		return refuse(run, bytes, limit, "that all runs may hold",
			      "use a smaller size=, or raise the module's max_mem_mb");

	limit = run->spec.max_mem ?: ram() / 2;
	if (!share || take(share, bytes, limit))
		return 0;
	atomic64_sub(bytes, &held);
	return refuse(run, bytes, limit, "that the server's clients may hold",
		      "use a smaller size=, or raise the server's max_mem=");
}

void krp_budget_return(struct krp_run *run, u64 bytes)
{
	atomic64_t *share = clients_share(run);

	if (share)
		atomic64_sub(bytes, share);
	atomic64_sub(bytes, &held);
}
