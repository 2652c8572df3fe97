// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A small bug for each of the debug kernel's checkers to find. Write 1 to tripwire/NAME. */
#include <linux/platform_device.h>

#include "faults.h"

/* Each takes the number written, which the compiler cannot see through. */
static void kasan(u64 value)
{
	u8 *bytes = kzalloc(24, GFP_KERNEL);

	if (bytes)
		READ_ONCE(bytes[23 + value]);
	kfree(bytes);
}

static void ubsan(u64 value)
{
	u32 shifted = 1U << (31 + value);

	barrier_data(&shifted);
}

static void lock_both(struct mutex *first, struct mutex *second)
{
	mutex_lock(first);
	mutex_lock(second);
	mutex_unlock(second);
	mutex_unlock(first);
}

static void lockdep(u64 value)
{
	static DEFINE_MUTEX(one);
	static DEFINE_MUTEX(other);

	lock_both(&one, &other);
	lock_both(&other, &one);
}

static void atomic_sleep(u64 value)
{
	preempt_disable();
	might_sleep();
	preempt_enable();
}

/* A mapping that stays, and is synced past its end. */
static void dma(u64 value)
{
	static const struct platform_device_info info = {
		.name = "krp_tripwire",
		.id = PLATFORM_DEVID_AUTO,
		.dma_mask = DMA_BIT_MASK(64),
	};
	struct platform_device *adapter = platform_device_register_full(&info);
	struct page *page = alloc_page(GFP_KERNEL);
	dma_addr_t addr;

	if (IS_ERR(adapter) || !page)
		return;
	addr = dma_map_page(&adapter->dev, page, 0, PAGE_SIZE, DMA_TO_DEVICE);
	if (!dma_mapping_error(&adapter->dev, addr))
		dma_sync_single_for_cpu(&adapter->dev, addr, PAGE_SIZE + value, DMA_TO_DEVICE);
}

/* Many, since stale pointers in the allocator's per-CPU arrays hide the latest. */
static void kmemleak(u64 value)
{
	for (int i = 0; i < 300; i++)
		barrier_data(kzalloc(100, GFP_KERNEL));
}

static struct tripwire {
	const char *name;
	void (*trip)(u64 value);
} tripwires[] = {
	{ "kasan", kasan },
	{ "ubsan", ubsan },
	{ "lockdep", lockdep },
	{ "atomic_sleep", atomic_sleep },
	{ "dma", dma },
	{ "kmemleak", kmemleak },
};

static int trip(void *data, u64 value)
{
	const struct tripwire *tripwire = data;

	if (value != 1)
		return -EINVAL;
	OPTIMIZER_HIDE_VAR(value);
	tripwire->trip(value);
	return 0;
}

DEFINE_DEBUGFS_ATTRIBUTE(trip_fops, NULL, trip, "%llu\n");

void kf_tripwire_init(struct dentry *root)
{
	struct dentry *folder = debugfs_create_dir("tripwire", root);

	for (int i = 0; i < ARRAY_SIZE(tripwires); i++)
		debugfs_create_file_unsafe(tripwires[i].name, 0200, folder, &tripwires[i],
					   &trip_fops);
}
