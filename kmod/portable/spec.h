/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a run is to do: the meaning of an option string. */
#ifndef _KRP_SPEC_H
#define _KRP_SPEC_H

#include "../../uapi/krping_probe.h"
#include "addr.h"
#include "failure.h"
#include "modes.h"

#define KRP_SIZE_MAX		0x40000000ULL
#define KRP_COUNT_MAX		0x1000000000000ULL
#define KRP_DEPTH_MAX		8192
#define KRP_QPS_MAX		64
#define KRP_WARMUP_MAX		1000000000
#define KRP_CPU_MAX		8191
#define KRP_NODE_MAX		1023
#define KRP_TIME_MAX_MS		(365ULL * 24 * 3600 * 1000)
#define KRP_TIMEOUT_MIN_MS	100
#define KRP_TIMEOUT_MAX_MS	(3600ULL * 1000)
#define KRP_ALLOW_MAX		8
#define KRP_CLIENTS_MAX		1024
#define KRP_TEXT_MAX		160
#define KRP_UNSET		(~0ULL)

enum krp_place {
	KRP_PLACE_ANY,
	KRP_PLACE_LOW,
	KRP_PLACE_HIGH,
};

/* The low bits are the KRP_REQ_* that a client sends. These stay at their end. */
enum krp_local_flag {
	KRP_F_VERBOSE = BIT(16),
	KRP_F_DEBUG = BIT(17),
	KRP_F_PERSIST = BIT(18),
	KRP_F_ALLOW_PROBE = BIT(24),
	KRP_F_OWN_CLIENT = BIT(25),	/* the server of a loopback run */
};

struct krp_spec {
	u8 role;		/* enum krp_role */
	u8 test;		/* enum krp_test */
	u8 op;			/* enum krp_op */
	u8 mode;		/* enum krp_mode; a server's may be none */
	u8 peer_mode;
	u8 place;		/* enum krp_place */
	u8 num_allowed;
	u32 flags;
	struct krp_addr addr;
	struct krp_addr src_addr;
	struct krp_addr allowed[KRP_ALLOW_MAX];
	u64 port;		/* 0: a loopback run takes a free one */
	u64 size;
	u64 count;		/* 0: no limit */
	u64 duration_ms;	/* 0: no limit */
	u64 warmup;		/* messages before the measured ones */
	u64 tx_depth;
	u64 qps;
	u64 cpu;		/* or KRP_UNSET */
	u64 numa_node;		/* or KRP_UNSET */
	u64 tos;		/* or KRP_UNSET */
	u64 wait_ms;		/* or KRP_UNSET */
	u64 timeout_ms;		/* or KRP_UNSET */
	u64 max_clients;
	u64 max_mem;		/* 0: the engine's own limit */
	u64 map_at;		/* 0: anywhere */
	char memory[KRP_TEXT_MAX];	/* its kinds are known to the userspace engine alone */
	char probe[KRP_PROBE_TEXT_MAX + 1];
};

extern const struct krp_spec krp_spec_defaults;

const char *krp_test_name(enum krp_test test);
const char *krp_op_name(enum krp_op op);

int krp_spec_check(struct krp_spec *spec, enum krp_engine engine, struct krp_failure *failure);
int krp_spec_serve(struct krp_spec *spec, const struct krp_spec *asked, enum krp_engine engine,
		   struct krp_failure *failure);
int krp_spec_serve_rping(struct krp_spec *spec, enum krp_engine engine,
			 struct krp_failure *failure);
void krp_spec_split_loopback(struct krp_spec *client, struct krp_spec *server);

u64 krp_spec_timeout_ms(const struct krp_spec *spec);
u64 krp_spec_resolve_ms(const struct krp_spec *spec);
bool krp_spec_uses(const struct krp_spec *spec, enum krp_mode mode);
bool krp_spec_allows(const struct krp_spec *spec, const struct krp_addr *peer);
/* For an engine that finds no CPU to match cpu= and numa_node=. */
int krp_spec_misplaced(const struct krp_spec *spec, struct krp_failure *failure);

static inline bool krp_spec_is_placed(const struct krp_spec *spec)
{
	return spec->cpu != KRP_UNSET || spec->numa_node != KRP_UNSET;
}

/* A probe ends with its last step. */
static inline bool krp_spec_is_endless(const struct krp_spec *spec)
{
	return !spec->count && !spec->duration_ms && spec->test != KRP_TEST_PROBE;
}

#endif
