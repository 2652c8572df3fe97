/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The kernel's helpers that portable code uses, on top of libc. */
#ifndef _KRP_USER_H
#define _KRP_USER_H

#include <assert.h>
#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <linux/types.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s32 s32;

#define __printf(a, b)	__attribute((format(printf, a, b)))
#define BIT(n)		(1UL << (n))
#define READ_ONCE(x)	__atomic_load_n(&(x), __ATOMIC_RELAXED)
#define WRITE_ONCE(x, v) __atomic_store_n(&(x), v, __ATOMIC_RELAXED)
/* Publishes to another thread, as the kernel's does. */
#define smp_store_release(p, v)	__atomic_store_n(p, v, __ATOMIC_RELEASE)
/* Pairs with the above. */
#define smp_load_acquire(p)	__atomic_load_n(p, __ATOMIC_ACQUIRE)

#ifndef __cplusplus

#define noinline	__attribute((__noinline__))
#define BIT_ULL(n)	(1ULL << (n))
#define S32_MAX		0x7fffffff
#define U32_MAX		(~0U)
#define U64_MAX		(~0ULL)
#define MSEC_PER_SEC	1000L
#define NSEC_PER_MSEC	1000000L
#define NSEC_PER_SEC	1000000000L

#define ARRAY_SIZE(a)		(sizeof(a) / sizeof((a)[0]))
/* Pairs with the device's write. */
#define dma_rmb()		__atomic_thread_fence(__ATOMIC_ACQUIRE)

#define min_t(t, a, b)	({ t a_ = (a), b_ = (b); a_ < b_ ? a_ : b_; })
#define max_t(t, a, b)	({ t c_ = (a), d_ = (b); c_ > d_ ? c_ : d_; })
#define clamp_t(t, v, lo, hi) \
	({ t e_ = (v), f_ = (lo), g_ = (hi); e_ > g_ ? g_ : e_ < f_ ? f_ : e_; })

#define swab64		__builtin_bswap64
#define cpu_to_be16	htobe16
#define cpu_to_be32	htobe32
#define cpu_to_be64	htobe64
#define cpu_to_le64	htole64
#define le64_to_cpu	le64toh
#define be16_to_cpu	be16toh
#define be32_to_cpu	be32toh
#define be64_to_cpu	be64toh

#define check_add_overflow	__builtin_add_overflow
#define check_mul_overflow	__builtin_mul_overflow

static inline int fls64(u64 x)
{
	return x ? 64 - __builtin_clzll(x) : 0;
}

static inline u64 roundup_pow_of_two(u64 x)
{
	return BIT_ULL(fls64(x - 1));
}

static inline u64 div64_u64(u64 a, u64 b)
{
	return a / b;
}

static inline u64 div_u64_rem(u64 a, u32 b, u32 *rem)
{
	*rem = a % b;
	return a / b;
}

static inline u64 get_random_u64(void)
{
	u64 x;

	/* Only a signal before the pool is ready can cut this short. */
	while (getrandom(&x, sizeof(x), 0) < 0 && errno == EINTR)
		;
	return x;
}

/* A thread that holds it can be preempted, so the others must not spin. */
#define spinlock_t	pthread_mutex_t
#define spin_lock_init(lock) pthread_mutex_init(lock, NULL)
#define spin_lock	pthread_mutex_lock
#define spin_unlock	pthread_mutex_unlock

#define krp_calloc	calloc
#define krp_free	free

#endif

#endif
