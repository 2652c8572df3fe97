/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef KF_LOOP_H
#define KF_LOOP_H

#include <rdma/rdma_cm.h>

/* Two connected queue pairs on one device, which share a PD and a CQ. */
struct kf_loop {
	struct rdma_cm_id *listener;
	struct rdma_cm_id *active;
	struct rdma_cm_id *passive;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct completion event;
};

/* @loop starts zeroed, and must be closed even if this fails. */
int kf_loop_open(struct kf_loop *loop, const char *ipv4, unsigned int pd_flags);
int kf_loop_poll(struct kf_loop *loop, struct ib_wc *wc, unsigned int timeout_ms);
/* After this the device touches no memory, but the PD remains. */
void kf_loop_disconnect(struct kf_loop *loop);
void kf_loop_close(struct kf_loop *loop);

#endif
