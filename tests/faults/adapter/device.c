// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Which profile is on, and what its devices advertise. Switch only while nothing is connected. */
#include <linux/module.h>

#include "adapter.h"

struct base {
	struct list_head node;
	struct ib_device *device;
	/* The driver's own */
	struct ib_device_attr attrs;
	struct module *owner;
	struct ib_mr *(*alloc_mr)(struct ib_pd *pd, enum ib_mr_type type, u32 pages);
};

struct kf_adapter_counts kf_adapter_counts;

static LIST_HEAD(bases);
static DEFINE_MUTEX(bases_lock);	/* also guards changes of @chosen */
static const struct kf_profile *chosen;
static struct ib_client client;

/*
 * A device's driver is named by the module that owns its verbs, so this stands in for that
 * module. driver_id has to stay, since rxe finds its own devices by it.
 */
static struct module stand_in = { .state = MODULE_STATE_LIVE, .refcnt = ATOMIC_INIT(INT_MAX / 2) };

/* Returns NULL if the device is its plain self. */
const struct kf_profile *kf_profile_of(const struct ib_device *device)
{
	const struct kf_profile *profile = READ_ONCE(chosen);
	bool siw = device->ops.driver_id == RDMA_DRIVER_SIW;

	return profile && profile->iwarp == siw ? profile : NULL;
}

static u32 lower(u32 base, u32 limit)
{
	return min_not_zero(base, limit);
}

static void advertise(struct ib_device_attr *attrs, const struct kf_profile *profile)
{
	attrs->max_send_sge = lower(attrs->max_send_sge, profile->send_sges);
	attrs->max_recv_sge = lower(attrs->max_recv_sge, profile->recv_sges);
	attrs->max_srq_sge = lower(attrs->max_srq_sge, profile->recv_sges);
	attrs->max_sge_rd = lower(attrs->max_sge_rd, profile->read_sges);
	attrs->max_qp_wr = lower(attrs->max_qp_wr, profile->wrs);
	attrs->max_srq_wr = lower(attrs->max_srq_wr, profile->wrs);
	attrs->max_cqe = lower(attrs->max_cqe, profile->cqes);
	attrs->max_qp_init_rd_atom = lower(attrs->max_qp_init_rd_atom, profile->reads_issued);
	attrs->max_qp_rd_atom = lower(attrs->max_qp_rd_atom, profile->reads_served);
	attrs->max_fast_reg_page_list_len = lower(attrs->max_fast_reg_page_list_len,
						  profile->mr_pages);
	attrs->max_sgl_rd = profile->sgl_rd;
	if (profile->page_sizes)
		attrs->page_size_cap &= profile->page_sizes;
	if (profile->habits & KF_NO_ATOMICS)
		attrs->atomic_cap = IB_ATOMIC_NONE;
	if (profile->habits & KF_NO_SRQ) {
		attrs->max_srq = 0;
		attrs->max_srq_wr = 0;
	}
	if (profile->habits & KF_NO_FAST_REG) {
		attrs->device_cap_flags &= ~IB_DEVICE_MEM_MGT_EXTENSIONS;
		attrs->max_fast_reg_page_list_len = 0;
	}
}

static void apply(const struct base *base)
{
	struct ib_device *device = base->device;
	const struct kf_profile *profile = kf_profile_of(device);

	device->attrs = base->attrs;
	device->ops.owner = base->owner;
	device->ops.alloc_mr = base->alloc_mr;
	if (!profile)
		return;
	advertise(&device->attrs, profile);
	strscpy(stand_in.name, profile->driver, sizeof(stand_in.name));
	device->ops.owner = &stand_in;
	if (profile->habits & KF_NO_KERNEL_RC)
		device->ops.alloc_mr = NULL;
}

static int add_device(struct ib_device *device)
{
	struct base *base;

	if (device->ops.driver_id != RDMA_DRIVER_RXE && device->ops.driver_id != RDMA_DRIVER_SIW)
		return -EOPNOTSUPP;
	base = kzalloc(sizeof(*base), GFP_KERNEL);
	if (!base)
		return -ENOMEM;
	base->device = device;
	base->attrs = device->attrs;
	base->owner = device->ops.owner;
	base->alloc_mr = device->ops.alloc_mr;
	ib_set_client_data(device, &client, base);

	mutex_lock(&bases_lock);
	list_add(&base->node, &bases);
	apply(base);
	mutex_unlock(&bases_lock);
	return 0;
}

/* The device may only be moving to another namespace, and must come back as itself. */
static void remove_device(struct ib_device *device, void *data)
{
	struct base *base = data;

	mutex_lock(&bases_lock);
	list_del(&base->node);
	mutex_unlock(&bases_lock);
	device->attrs = base->attrs;
	device->ops.owner = base->owner;
	device->ops.alloc_mr = base->alloc_mr;
	kfree(base);
}

static struct ib_client client = {
	.name = KBUILD_MODNAME "_adapter",
	.add = add_device,
	.remove = remove_device,
};

static ssize_t profile_write(struct file *file, const char __user *text, size_t len, loff_t *pos)
{
	const struct kf_profile *profile = kf_profiles;
	struct base *base;
	char name[32] = "";

	if (len >= sizeof(name))
		return -EINVAL;
	if (copy_from_user(name, text, len))
		return -EFAULT;
	while (profile->name && !sysfs_streq(name, profile->name))
		profile++;
	if (!profile->name && !sysfs_streq(name, "none"))
		return -EINVAL;

	mutex_lock(&bases_lock);
	WRITE_ONCE(chosen, profile->name ? profile : NULL);
	kf_adapter_counts = (struct kf_adapter_counts){};
	list_for_each_entry(base, &bases, node)
		apply(base);
	mutex_unlock(&bases_lock);
	return len;
}

static int profile_show(struct seq_file *out, void *unused)
{
	for (const struct kf_profile *profile = kf_profiles; profile->name; profile++)
		seq_printf(out, "%s %s %s%s\n", profile->name, profile->iwarp ? "siw" : "rxe",
			   profile->driver, profile == READ_ONCE(chosen) ? " on" : "");
	return 0;
}

static int profile_open(struct inode *inode, struct file *file)
{
	return single_open(file, profile_show, NULL);
}

static const struct file_operations profile_fops = {
	.open = profile_open,
	.read = seq_read,
	.write = profile_write,
	.release = single_release,
};

static int values_show(struct seq_file *out, void *unused)
{
	seq_printf(out, "left_unarmed=%llu error_state_refused=%llu queues_refused=%llu\n",
		   kf_adapter_counts.left_unarmed, kf_adapter_counts.error_state_refused,
		   kf_adapter_counts.queues_refused);
	return 0;
}

DEFINE_SHOW_ATTRIBUTE(values);

/* Call it once the wrappers' own client is registered, so that ours sees each device second. */
int kf_adapter_init(struct dentry *root)
{
	struct dentry *folder = debugfs_create_dir("adapter", root);

	debugfs_create_file("profile", 0600, folder, NULL, &profile_fops);
	debugfs_create_file("values", 0400, folder, NULL, &values_fops);
	return ib_register_client(&client);
}
