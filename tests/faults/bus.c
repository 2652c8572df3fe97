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

int kf_bus_attach(struct ib_device *device)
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

static void translate_sges(struct ib_qp *qp, struct ib_sge *sges, int count)
{
	for (struct ib_sge *sge = sges; sge < sges + count; sge++) {
		/* The management QP may still hold buffers that it mapped before we came. */
		if (qp->qp_type == IB_QPT_GSI && sge->addr >= PAGE_OFFSET)
			continue;
		if (sge->length && kf_is_dma_lkey(qp->pd, sge->lkey))
			translate(&sge->addr, &sge->lkey);
	}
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
		translate_sges(send->qp, send->sges, send->wr.num_sge);

	if ((send->op & (KF_WRITE | KF_READ)) && kf_send_length(send))
		translate_remote(device, &send->rdma.remote_addr, &send->rdma.rkey);
	else if (send->wr.opcode == IB_WR_ATOMIC_CMP_AND_SWP ||
		 send->wr.opcode == IB_WR_ATOMIC_FETCH_AND_ADD)
		translate_remote(device, &send->atomic.remote_addr, &send->atomic.rkey);
}

void kf_bus_recv(struct kf_recv *recv)
{
	if (kf_bus_shift(recv->qp->device))
		translate_sges(recv->qp, recv->sges, recv->wr.num_sge);
}
