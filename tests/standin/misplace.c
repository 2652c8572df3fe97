// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * In LD_PRELOAD, this is a driver that puts one huge page of a writable region elsewhere: the one
 * at address 2^32. Another page takes its place for as long as the region is being pinned.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <sys/mman.h>

#define VICTIM	((char *)(1ULL << 32))
#define ASIDE	((char *)(1ULL << 40))
#define HUGE	(2 << 20)

static void move(char *from, char *to)
{
	if (mremap(from, HUGE, HUGE, MREMAP_MAYMOVE | MREMAP_FIXED, to) != to)
		abort();
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	typeof(ibv_reg_mr_iova2) *real = dlsym(RTLD_NEXT, "ibv_reg_mr_iova2");
	char *start = addr;
	struct ibv_mr *mr;

	if (!(access & IBV_ACCESS_LOCAL_WRITE) || start > VICTIM || start + length < VICTIM + HUGE)
		return real(pd, addr, length, iova, access);
	move(VICTIM, ASIDE);
	if (mmap(VICTIM, HUGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		 0) != VICTIM)
		abort();
	mr = real(pd, addr, length, iova, access);
	move(ASIDE, VICTIM);
	return mr;
}
