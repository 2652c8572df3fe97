krpingctl(1) "krping-ng"

; SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

# NAME

krpingctl - test RDMA from inside the kernel, or from userspace

# SYNOPSIS

*krpingctl* _COMMAND_ [_OPERAND_...] [_FLAG_...]

# DESCRIPTION

*krpingctl* tells whether an RDMA driver registers memory correctly, how fast it
is, and why it fails on this host. Run *krpingctl serve* on one host and a test
on another, or give a test *--loopback*.

Tests run in the module *rdma_krping*, which needs root and is loaded on demand.
With *--engine user* they run in the process and need neither.

Nothing is authenticated. The memory mode *dma_mr* opens all of a host's memory
to its peer, and *check* may crash a faulty driver.

# COMMANDS

@COMMANDS@
# EXIT STATUS

*0*
	It passed.

*1*
	It ran and found a fault.

*2*
	Bad usage.

*3*
	It could not run.

# FILES

_/proc/krping_
	Root writes an option string here to start a run. Reading lists the live runs.

_/proc/krping_results_
	The latest finished runs.

_/etc/default/krping_
	If it exists, its line *OPTIONS=*"..." gives the flags of *krpingctl serve* in
	*krping.service*, which is off until it is enabled.

# SEE ALSO

*rping*(1), *rdma*(8), *ibv_devinfo*(1)

The whole manual is in _share/doc/krping-ng_, under _/usr_ or _/usr/local_.
