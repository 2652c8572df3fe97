// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "modes.h"

const struct krp_mode_info krp_modes[KRP_NUM_MODES] = {
	[KRP_MODE_NONE] = { .name = "none" },
	[KRP_MODE_FAST_REG] = {
		.name = "fast_reg",
		.aliases = { "fastreg", "reg", "fast-reg" },
		.engines = KRP_ENGINE_KERNEL,
		.traits = KRP_MODE_REREGISTERS | KRP_MODE_SERVER_INV | KRP_MODE_READ_INV,
		.elsewhere = "only the kernel can register memory by work request",
	},
	[KRP_MODE_DMA_MR] = {
		.name = "dma_mr",
		.aliases = { "dma", "dmamr", "dma-mr" },
		.engines = KRP_ENGINE_KERNEL,
		.elsewhere = "only the kernel has keys for raw DMA addresses",
	},
	[KRP_MODE_FMR] = {
		.name = "fmr",
		.engines = KRP_ENGINE_KERNEL,
		.traits = KRP_MODE_REREGISTERS | KRP_MODE_EMULATED,
		.elsewhere = "it is built on fast registration, which only the kernel has",
	},
	[KRP_MODE_LOCAL_DMA_LKEY] = {
		.name = "local_dma_lkey",
		.aliases = { "stag0", "local-dma-lkey" },
		.engines = KRP_ENGINE_KERNEL,
		.traits = KRP_MODE_REREGISTERS | KRP_MODE_SERVER_INV | KRP_MODE_READ_INV,
		.elsewhere = "only the kernel has keys for raw DMA addresses",
	},
	[KRP_MODE_MR] = {
		.name = "mr",
		.engines = KRP_ENGINE_KERNEL | KRP_ENGINE_USER,
		.traits = KRP_MODE_REGISTERS_ONCE,
	},
	[KRP_MODE_RW] = {
		.name = "rw",
		.aliases = { "rdma_rw" },
		.engines = KRP_ENGINE_KERNEL,
		.traits = KRP_MODE_SERVER_INV | KRP_MODE_MAPS_PER_IO | KRP_MODE_NO_SEND,
		.elsewhere = "rdma_rw exists only in the kernel",
	},
	[KRP_MODE_MW] = {
		.name = "mw",
		.aliases = { "window" },
		.engines = KRP_ENGINE_USER,
		.traits = KRP_MODE_REREGISTERS | KRP_MODE_SERVER_INV,
		.elsewhere = "the kernel has no API for memory windows",
	},
	[KRP_MODE_REG_MR] = {
		.name = "reg_mr",
		.aliases = { "reg-mr" },
		.engines = KRP_ENGINE_USER,
		.traits = KRP_MODE_REREGISTERS,
		.elsewhere = "it calls ibv_reg_mr() for each exposure, which only userspace can",
	},
};

enum krp_mode krp_mode_by_name(const char *name)
{
	unsigned int mode, i;

	for (mode = KRP_MODE_NONE + 1; mode < KRP_NUM_MODES; mode++) {
		const struct krp_mode_info *info = &krp_modes[mode];

		if (!strcasecmp(name, info->name))
			return mode;
		for (i = 0; i < ARRAY_SIZE(info->aliases) && info->aliases[i]; i++)
			if (!strcasecmp(name, info->aliases[i]))
				return mode;
	}
	return KRP_MODE_NONE;
}

enum krp_mode krp_mode_default(enum krp_engine engine, enum krp_test test)
{
	if (engine == KRP_ENGINE_KERNEL)
		return KRP_MODE_FAST_REG;
	return test == KRP_TEST_REG ? KRP_MODE_REG_MR : KRP_MODE_MR;
}
