# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
obj-m := rdma_krping.o

# The kernel's build system gives $(src) as an absolute path or as this folder.
krp_sources := $(wildcard $(addprefix $(src)/kmod/,*.c mem/*.c probe/*.c portable/*.c portable/run/*.c))
rdma_krping-y := $(sort $(patsubst $(src)/%.c,%.o,$(krp_sources)))

ccflags-y := -I$(src)/kmod -D'pr_fmt(fmt)="krping: " fmt'

# rxe learned about network namespaces in the change that added this operation.
ifneq ($(shell grep -ls '(\*dellink)' $(srctree)/include/rdma/rdma_netlink.h),)
ccflags-y += -DKRP_HAVE_RXE_NETNS
endif
