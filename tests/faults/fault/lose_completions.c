// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The device does the work, but its completions never show. */
#include "faults.h"

static bool on_completion(struct kf_fault *fault, struct ib_wc *wc, enum kf_op op)
{
	return !kf_strikes(fault);
}

struct kf_fault kf_lose_completions = {
	.name = "lose_completions",
	.complete = on_completion,
};
