// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The table of faults, and its controls in /sys/kernel/debug/krp_faults/. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>

#include "faults.h"

static bool bus;
module_param(bus, bool, 0444);
MODULE_PARM_DESC(bus, "rxe devices added from now on do DMA by bus address, as hardware does");

static struct dentry *root;

DEFINE_SPINLOCK(kf_lock);
LIST_HEAD(kf_active);

/* In the order in which they see a request. Observers come first, to see it as posted. */
static struct kf_fault *const singles[] = {
	&kf_count,
	&kf_sink_rights,
	&kf_bad_rkey,
	&kf_corrupt,
	&kf_wrong_opcode,
	&kf_lose_completions,
	&kf_refuse,
};

static struct kf_fault *const kinds[] = {
	kf_address_bugs,
	kf_layout_bugs,
	kf_transfer_bugs,
	kf_protection_bugs,
	kf_key_bugs,
	kf_error_bugs,
	kf_limit_bugs,
};

static void visit_all(void (*visit)(struct kf_fault *fault))
{
	for (int i = 0; i < ARRAY_SIZE(singles); i++)
		visit(singles[i]);
	for (int i = 0; i < ARRAY_SIZE(kinds); i++)
		for (struct kf_fault *fault = kinds[i]; fault->name; fault++)
			visit(fault);
}

/* A hook calls this at each chance to do harm, and does so if told to. */
bool kf_strikes(struct kf_fault *fault)
{
	if (++fault->chances < fault->nth || (fault->times && fault->hits >= fault->times))
		return false;
	fault->hits++;
	return true;
}

static void reset(struct kf_fault *fault)
{
	fault->ops = U64_MAX;
	fault->nth = 1;
	fault->times = 0;
	fault->chances = 0;
	fault->hits = 0;
	for (int i = 0; i < KF_MAX_VALUES; i++)
		fault->values[i].value = fault->values[i].initial;
}

static void enlist(struct kf_fault *fault)
{
	if (fault->on)
		list_add_tail(&fault->node, &kf_active);
}

static int set_on(void *data, u64 on)
{
	struct kf_fault *fault = data;

	spin_lock_irq(&kf_lock);
	fault->on = on;
	if (!on)
		reset(fault);
	INIT_LIST_HEAD(&kf_active);
	visit_all(enlist);
	spin_unlock_irq(&kf_lock);
	return 0;
}

DEFINE_DEBUGFS_ATTRIBUTE(on_fops, NULL, set_on, "%llu\n");

static int values_show(struct seq_file *out, void *unused)
{
	const struct kf_fault *fault = out->private;

	seq_printf(out, "chances=%llu hits=%llu", fault->chances, fault->hits);
	for (int i = 0; i < KF_MAX_VALUES && fault->values[i].name; i++)
		seq_printf(out, " %s=%llu", fault->values[i].name, fault->values[i].value);
	seq_putc(out, '\n');
	return 0;
}

DEFINE_SHOW_ATTRIBUTE(values);

static void publish(struct kf_fault *fault)
{
	struct dentry *folder = debugfs_create_dir(fault->name, root);

	debugfs_create_file_unsafe("on", 0200, folder, fault, &on_fops);
	debugfs_create_file("values", 0400, folder, fault, &values_fops);
	debugfs_create_u64("ops", 0600, folder, &fault->ops);
	debugfs_create_u64("nth", 0600, folder, &fault->nth);
	debugfs_create_u64("times", 0600, folder, &fault->times);
	for (int i = 0; i < KF_MAX_VALUES && fault->values[i].name; i++)
		debugfs_create_u64(fault->values[i].name, 0600, folder, &fault->values[i].value);
}

static int add_device(struct ib_device *device)
{
	int ret = kf_wrap(device);

	kf_bus_learn_class(device);
	if (ret)
		pr_warn("leaves %s as it is: %pe\n", dev_name(&device->dev), ERR_PTR(ret));
	return ret;
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = add_device,
};

/* There is no exit: nothing tells when the last caller has left a wrapper. */
static int __init kf_init(void)
{
	int ret;

	ret = kf_memory_init() ?: ib_register_client(&client);
	if (ret)
		return ret;
	/* Too late to fail: the wrappers are in place. */
	if (bus && kf_bus_start())
		pr_err("BUG: bus mode needs some RDMA device to exist already, such as siw\n");

	root = debugfs_create_dir(KBUILD_MODNAME, NULL);
	visit_all(reset);
	visit_all(publish);
	if (kf_adapter_init(root))
		pr_err("BUG: the adapter profiles could not be set up\n");
	kf_exercise_init(root);
	kf_tripwire_init(root);
	return 0;
}
module_init(kf_init);

MODULE_DESCRIPTION("Faults for software RDMA devices, to test rdma_krping with");
MODULE_LICENSE("Dual BSD/GPL");
