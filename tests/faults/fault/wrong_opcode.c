// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Error completions carry a misleading opcode, as they may on hardware, and a vendor code. */
#include "faults.h"

enum { OPCODE, VENDOR_ERR };

static bool on_completion(struct kf_fault *fault, struct ib_wc *wc, enum kf_op op)
{
	if (op == KF_FAILED && kf_strikes(fault)) {
		wc->opcode = fault->values[OPCODE].value;
		wc->vendor_err = fault->values[VENDOR_ERR].value;
	}
	return true;
}

struct kf_fault kf_wrong_opcode = {
	.name = "wrong_opcode",
	.complete = on_completion,
	.values = {
		[OPCODE] = { "opcode", IB_WC_COMP_SWAP },
		[VENDOR_ERR] = { "vendor_err", 0x88 },
	},
};
