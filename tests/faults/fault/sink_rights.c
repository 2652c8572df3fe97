// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * On iWARP the answer to a READ arrives as a write from the peer, so hardware wants remote write
 * on the sink's key. siw does not check. This fails the READs that hardware would.
 */
#include "faults.h"

static void post_send(struct kf_fault *fault, struct kf_send *send)
{
	if (send->op != KF_READ || !rdma_protocol_iwarp(send->qp->device, 1))
		return;
	for (int i = 0; i < send->wr.num_sge; i++)
		if (!kf_peer_may_write(send->qp, send->sges[i].lkey) && kf_strikes(fault))
			send->sges[i].lkey ^= KF_SPOIL;
}

struct kf_fault kf_sink_rights = {
	.name = "sink_rights",
	.post_send = post_send,
};
