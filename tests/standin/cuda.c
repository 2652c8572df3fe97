// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Stands in for libcuda.so.1, with one GPU. Its memory is a memfd, and as on a real one the CPU
 * faults on a device pointer. STANDIN_GPU holds any of these words:
 *
 *	exports		allocations can be exported as a "dma-buf"
 *	peermem		device pointers can be pinned, as with a peer-memory module
 *	full		allocations fail
 *
 * In LD_PRELOAD, it also makes the RDMA driver take those dma-bufs.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { OK, INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT = 201, NOT_SUPPORTED = 801 };

#define PAGE	4096
/* CUDA promises no more alignment than this. */
#define SKEW	256
#define MOST	64

static struct allocation {
	char *device;
	char *host;
	size_t size;
	int fd;
} allocations[MOST];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread void *current;

static bool has(const char *word)
{
	return strstr(getenv("STANDIN_GPU") ?: "", word);
}

static struct allocation *find(const char *start, size_t len)
{
	struct allocation *a, *found = NULL;

	pthread_mutex_lock(&lock);
	for (a = allocations; a < allocations + MOST; a++)
		if (a->size && start >= a->device + SKEW && start + len <= a->device + a->size)
			found = a;
	pthread_mutex_unlock(&lock);
	return current ? found : NULL;
}

int cuInit(unsigned int flags)
{
	return OK;
}

int cuGetErrorName(int error, const char **name)
{
	*name = error == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : NULL;
	return *name ? OK : INVALID_VALUE;
}

int cuDeviceGetCount(int *count)
{
	*count = 1;
	return OK;
}

int cuDeviceGet(int *device, int ordinal)
{
	*device = ordinal;
	return ordinal ? INVALID_VALUE : OK;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
	*context = allocations;
	return OK;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
	for (int i = 0; i < MOST; i++)
		if (allocations[i].size)
			fprintf(stderr, "standin: leaked %zu bytes\n", allocations[i].size);
	return OK;
}

int cuCtxSetCurrent(void *context)
{
	current = context;
	return OK;
}

int cuCtxSynchronize(void)
{
	return current ? OK : INVALID_CONTEXT;
}

int cuMemAlloc_v2(char **pointer, size_t size)
{
	const int rw = PROT_READ | PROT_WRITE;
	struct allocation new = { .size = size + SKEW }, *a = allocations;

	if (!current)
		return INVALID_CONTEXT;
	if (has("full"))
		return OUT_OF_MEMORY;
	new.fd = memfd_create("gpu", 0);
	if (ftruncate(new.fd, new.size))
		return OUT_OF_MEMORY;
	new.device = mmap(NULL, new.size, has("peermem") ? rw : PROT_NONE, MAP_SHARED, new.fd, 0);
	new.host = mmap(NULL, new.size, rw, MAP_SHARED, new.fd, 0);
	memset(new.host, 0xa5, new.size);
	*pointer = new.device + SKEW;

	pthread_mutex_lock(&lock);
	while (a->size)
		if (++a == allocations + MOST)
			abort();
	*a = new;
	pthread_mutex_unlock(&lock);
	return OK;
}

int cuMemFree_v2(char *pointer)
{
	struct allocation *a = find(pointer, 0);

	if (!a || pointer != a->device + SKEW)
		return INVALID_VALUE;
	pthread_mutex_lock(&lock);
	munmap(a->device, a->size);
	munmap(a->host, a->size);
	close(a->fd);
	a->size = 0;
	pthread_mutex_unlock(&lock);
	return OK;
}

int cuPointerSetAttribute(const void *value, int attribute, char *pointer)
{
	return find(pointer, 0) ? OK : INVALID_VALUE;
}

int cuMemcpyDtoH_v2(void *to, char *from, size_t len)
{
	struct allocation *a = find(from, len);

	if (a)
		memcpy(to, a->host + (from - a->device), len);
	return a ? OK : INVALID_VALUE;
}

int cuMemcpyHtoD_v2(char *to, const void *from, size_t len)
{
	struct allocation *a = find(to, len);

	if (a)
		memcpy(a->host + (to - a->device), from, len);
	return a ? OK : INVALID_VALUE;
}

/* The "dma-buf" is a file that holds the host's address of the range. */
int cuMemGetHandleForAddressRange(int *fd, char *start, size_t len, int type,
				  unsigned long long flags)
{
	struct allocation *a = find(start, len);
	char *host;

	if (!has("exports"))
		return NOT_SUPPORTED;
	if (!a || type != 1 || ((uintptr_t)start | len) % PAGE)
		return INVALID_VALUE;
	host = a->host + (start - a->device);
	*fd = memfd_create("dma-buf", 0);
	return write(*fd, &host, sizeof(host)) < 0 ? INVALID_VALUE : OK;
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access)
{
	char *host;

	/* As the kernel's handler of UVERBS_METHOD_REG_DMABUF_MR does. */
	if (access & IBV_ACCESS_MW_BIND) {
		errno = EINVAL;
		return NULL;
	}
	if (pread(fd, &host, sizeof(host), 0) < 0)
		return NULL;
	return ibv_reg_mr_iova2(pd, host + offset, length, iova, access);
}
