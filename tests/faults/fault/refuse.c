// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A verb that a run calls fails. */
#include "faults.h"

enum { VERB, ERRNO };

static int on_call(struct kf_fault *fault, enum kf_verb verb)
{
	if (verb != fault->values[VERB].value || !kf_strikes(fault))
		return 0;
	return -(int)fault->values[ERRNO].value;
}

struct kf_fault kf_refuse = {
	.name = "refuse",
	.call = on_call,
	.values = {
		[VERB] = { "verb" },
		[ERRNO] = { "errno", EINVAL },
	},
};
