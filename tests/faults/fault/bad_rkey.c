// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* READs and WRITEs carry an rkey that the peer never gave out. */
#include "faults.h"

static void post_send(struct kf_fault *fault, struct kf_send *send)
{
	if ((send->op & (KF_WRITE | KF_READ)) && kf_send_length(send) && kf_strikes(fault))
		send->rdma.rkey ^= KF_SPOIL;
}

struct kf_fault kf_bad_rkey = {
	.name = "bad_rkey",
	.post_send = post_send,
};
