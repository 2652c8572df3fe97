// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Bus mode. rxe takes kernel addresses for DMA addresses, so mapping and syncing do nothing on
 * it. Given a DMA device, the core maps for real, through bounce buffers if the kernel is told
 * to. We then turn each bus address into the kernel address of that same memory, so rxe touches
 * just what hardware would.
 *
 * An address under the global rkey is translated at the requester, so both ends of such a
 * transfer must be in this guest.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/platform_device.h>

#include "faults.h"

static struct class_interface watcher;
static bool watching;

static int attach(struct ib_device *device)
{
	const struct platform_device_info info = {
		.name = "krp_bus",
		.id = PLATFORM_DEVID_AUTO,
		.dma_mask = DMA_BIT_MASK(64),
	};
	struct platform_device *adapter = platform_device_register_full(&info);

	if (IS_ERR(adapter))
		return PTR_ERR(adapter);
	dma_set_max_seg_size(&adapter->dev, SZ_2G);
	/* A bounced buffer keeps its offset in the page, as it does behind an IOMMU. */
	dma_set_min_align_mask(&adapter->dev, PAGE_SIZE - 1);
	device->dma_device = &adapter->dev;
	return 0;
}

/*
 * The management QP maps its buffers before any client of ours hears of a device. Its class
 * hears earlier, so that is where we listen.
 */
static int on_device(struct device *dev)
{
	struct ib_device *device = rdma_device_to_ibdev(dev);

	if (!watching || dev != &device->dev || device->ops.driver_id != RDMA_DRIVER_RXE)
		return 0;
	return kf_wrap(device) ?: attach(device);
}

/* Drop when 6.4 is our oldest kernel. */
static int __maybe_unused on_device_old(struct device *dev, struct class_interface *unused)
{
	return on_device(dev);
}

/* The core does not export the class. */
void kf_bus_learn_class(struct ib_device *device)
{
	watcher.class = device->dev.class;
}

/* Devices that exist already stay as they are. */
int kf_bus_start(void)
{
	int ret;

	watcher.add_dev = __builtin_choose_expr(__same_type(watcher.add_dev, &on_device),
						on_device, on_device_old);
	ret = class_interface_register(&watcher);
	watching = true;
	return ret;
}

/* What to add to a DMA address of this device to get a kernel address. */
u64 kf_bus_shift(struct ib_device *device)
{
	return device->dma_device ? PAGE_OFFSET : 0;
}

/* Hardware could not reach an address that is none of the bus's, so the request must fail. */
static void translate(u64 *addr, u32 *key)
{
	if (*addr < virt_to_phys(high_memory - 1) && pfn_valid(PHYS_PFN(*addr))) {
		*addr += PAGE_OFFSET;
	} else {
		pr_err_ratelimited("BUG: %#llx under a DMA key is no bus address\n", *addr);
		*key ^= KF_SPOIL;
	}
}

static void translate_sges(struct ib_pd *pd, struct ib_sge *sges, int count)
{
	for (struct ib_sge *sge = sges; sge < sges + count; sge++)
		if (sge->length && kf_is_dma_lkey(pd, sge->lkey))
			translate(&sge->addr, &sge->lkey);
}

static void translate_remote(struct ib_device *device, u64 *addr, u32 *rkey)
{
	if (kf_is_global_rkey(device, *rkey))
		translate(addr, rkey);
}

void kf_bus_send(struct kf_send *send)
{
	struct ib_device *device = send->qp->device;

	if (!kf_bus_shift(device))
		return;

	/* The CPU copies inline data, from a kernel address. */
	if (!(send->wr.send_flags & IB_SEND_INLINE))
		translate_sges(send->qp->pd, send->sges, send->wr.num_sge);

	if ((send->op & (KF_WRITE | KF_READ)) && kf_send_length(send))
		translate_remote(device, &send->rdma.remote_addr, &send->rdma.rkey);
	else if (send->wr.opcode == IB_WR_ATOMIC_CMP_AND_SWP ||
		 send->wr.opcode == IB_WR_ATOMIC_FETCH_AND_ADD)
		translate_remote(device, &send->atomic.remote_addr, &send->atomic.rkey);
}

void kf_bus_recv(struct kf_recv *recv)
{
	if (kf_bus_shift(recv->pd->device))
		translate_sges(recv->pd, recv->sges, recv->wr.num_sge);
}
