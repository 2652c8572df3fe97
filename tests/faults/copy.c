// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Sends a request from a copy of its data, which a fault may change. */
#include "faults.h"

struct copy {
	struct kf_sequel sequel;
	u8 *bytes;
	size_t length;
};

static void free_copy(struct kf_sequel *sequel, struct ib_wc *wc)
{
	struct copy *copy = container_of(sequel, struct copy, sequel);

	if (copy->bytes)
		free_pages_exact(copy->bytes, copy->length);
	kfree(copy);
}

static bool gather(struct copy *copy, const struct kf_send *send)
{
	u64 run;

	for (u64 done = 0; done < copy->length; done += run) {
		const u8 *source = kf_send_bytes(send, done, &run);

		if (!source)
			return false;
		memcpy(copy->bytes + done, source, run);
	}
	return true;
}

/* Returns the copy, or NULL with the request unchanged. It holds 4 MiB at most. */
u8 *kf_send_from_copy(struct kf_send *send)
{
	struct copy *copy = kzalloc(sizeof(*copy), GFP_ATOMIC);

	if (!copy)
		return NULL;
	copy->length = kf_send_length(send);
	copy->bytes = alloc_pages_exact(copy->length, GFP_ATOMIC | __GFP_NOWARN);
	if (!copy->bytes || !gather(copy, send)) {
		free_copy(&copy->sequel, NULL);
		return NULL;
	}
	copy->sequel.done = free_copy;
	send->sequel = &copy->sequel;
	send->wr.num_sge = 1;
	send->sges[0].addr = (uintptr_t)copy->bytes;
	send->sges[0].length = copy->length;
	send->sges[0].lkey = send->qp->pd->local_dma_lkey;
	return copy->bytes;
}
