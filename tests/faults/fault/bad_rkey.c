// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* READs and WRITEs carry an rkey that the peer never gave out, or else such an lkey. */
#include "faults.h"

enum { LOCAL };

static void post_send(struct kf_fault *fault, struct kf_send *send)
{
	if (!(send->op & (KF_WRITE | KF_READ)) || !kf_send_length(send) || !kf_strikes(fault))
		return;
	if (fault->values[LOCAL].value)
		send->sges[0].lkey ^= KF_SPOIL;
	else
		send->rdma.rkey ^= KF_SPOIL;
}

struct kf_fault kf_bad_rkey = {
	.name = "bad_rkey",
	.post_send = post_send,
	.values = { [LOCAL] = { "local" } },
};
