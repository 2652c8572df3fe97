// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Keeps an x86 guest alive through a race in QEMU 7.2.
 *
 * The kernel patches its code by way of a breakpoint, for example when the first packet of a kind
 * has seeded a hash. If another CPU is translating that code just then, QEMU keeps the breakpoint
 * in the translation after the kernel has removed it. The next CPU to get there dies of
 * "Oops: int3".
 */
#include <linux/kdebug.h>
#include <linux/module.h>

#include <asm/processor-flags.h>
#include <asm/text-patching.h>

#define MAX_TRIES 1000

/*
 * Any write to code makes QEMU translate it anew. This one is atomic and changes nothing. The
 * kernel's own helpers would not lift the write protection, or would take a mutex.
 */
static void touch(u8 *code)
{
	unsigned long cr0;

	asm volatile("mov %%cr0, %0" : "=r" (cr0));
	asm volatile("mov %1, %%cr0; lock orb $0, %0; mov %2, %%cr0"
		     : "+m" (*code) : "r" (cr0 & ~X86_CR0_WP), "r" (cr0) : "cc");
}

static int on_trap(struct notifier_block *block, unsigned long trap, void *data)
{
	struct pt_regs *regs = ((struct die_args *)data)->regs;
	static unsigned int tries;
	u8 *code;

	if (trap != DIE_INT3 || user_mode(regs))
		return NOTIFY_DONE;
	code = (u8 *)regs->ip - INT3_INSN_SIZE;
	/* A breakpoint that is there may belong to the next patch. One that stays is a real bug. */
	tries = READ_ONCE(*code) == INT3_INSN_OPCODE ? tries + 1 : 0;
	if (tries > MAX_TRIES)
		return NOTIFY_DONE;
	touch(code);
	regs->ip = (unsigned long)code;
	return NOTIFY_STOP;
}

static struct notifier_block notifier = { .notifier_call = on_trap };

static int __init retranslate_init(void)
{
	return register_die_notifier(&notifier);
}
module_init(retranslate_init);

MODULE_DESCRIPTION("Recovers from QEMU's stale translations of patched code");
MODULE_LICENSE("Dual BSD/GPL");
