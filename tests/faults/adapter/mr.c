// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The memory regions that an adapter grants, and how it maps them. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "adapter.h"

#define REMOTE_RIGHTS (IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

/* Returns the rights for the base driver to grant, or an errno. */
int kf_adapter_dma_rights(struct ib_pd *pd, int access)
{
	const struct kf_profile *profile = kf_profile_of(pd->device);

	if (!profile)
		return access;
	if ((profile->habits & KF_NO_GLOBAL_RKEY) && (access & REMOTE_RIGHTS))
		return profile->habits & KF_NO_KERNEL_RC ? -EINVAL : -EOPNOTSUPP;
	return profile->habits & KF_DMA_LKEY_IS_RKEY ? access | REMOTE_RIGHTS : access;
}

/* Rounds @pages up to what the MR will take. Returns an errno to fail with, or 0. */
int kf_adapter_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 *pages)
{
	const struct kf_profile *profile = kf_profile_of(pd->device);

	if (!profile)
		return 0;
	if (type != IB_MR_TYPE_MEM_REG)
		return kf_errno(profile->mr_type_errno);
	if (profile->mr_pages && *pages > profile->mr_pages)
		return -EINVAL;
	if (profile->mr_pages_multiple)
		*pages = roundup(*pages, profile->mr_pages_multiple);
	if (*pages && (profile->habits & KF_OVERRUNS_PAGE_ARRAY))
		*pages = roundup_pow_of_two(*pages);
	return 0;
}

/* May take the caller's @offset away. Returns false if nothing is to be mapped. */
bool kf_adapter_will_map(struct ib_mr *mr, unsigned int **offset)
{
	const struct kf_profile *profile = kf_profile_of(mr->device);

	if (!profile || !*offset)
		return true;
	if (profile->sg_offset_multiple && **offset % profile->sg_offset_multiple)
		return false;
	if (profile->habits & KF_IGNORES_SG_OFFSET)
		*offset = NULL;
	return true;
}

/* The caller holds kf_lock. The harm is only logged, in words that the lab takes for a bug. */
void kf_adapter_mapped(struct kf_region *region)
{
	struct ib_mr *mr = region->mr;
	const struct kf_profile *profile = kf_profile_of(mr->device);

	region->mapped_iova = mr->iova;
	region->mapped_pages = DIV_ROUND_UP_ULL((mr->iova & (mr->page_size - 1)) + mr->length,
						mr->page_size);
	region->list_swapped = false;
	if (profile && (profile->habits & KF_OVERRUNS_PAGE_ARRAY) &&
	    region->mapped_pages > region->asked_pages)
		pr_err("BUG: %s writes %u entries to a page array of %u\n", profile->name,
		       region->mapped_pages, region->asked_pages);
}
