# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Which cases a test runs: its short or long form, and the modes, kinds of run and adapters."""

import os

import pytest

LONG = os.environ.get("LONG", "") not in ("", "0")

MODES = ("fast_reg", "dma_mr", "fmr", "local_dma_lkey", "mr", "rw")
KINDS = ("ping", "bw,op=write", "bw,op=read", "bw,op=send", "bw,duplex", "bw,duplex,op=read",
         "bw,duplex,op=send", "bw,reg_per_io", "bw,op=read,reg_per_io", "wlat", "rlat,poll",
         "lat,op=send", "fr", "io", "io,like=nfs,srq")


def makes_sense(mode, kind):
    return not (mode == "rw" and "send" in kind or mode == "mr" and "reg_per_io" in kind
                or kind == "fr" and mode in ("dma_mr", "mr", "rw")
                or kind.startswith("io") and mode == "rw")


def pick(short, long):
    return long if LONG else short


# For a test whose other kernels add little for their time. Only the long form runs those.
one_kernel_if_short = pick(short=pytest.mark.one_kernel, long=lambda test: test)
long_only = pytest.mark.skipif(not LONG, reason="only with LONG=1")


def under(*names: str) -> pytest.MarkDecorator:
    """Runs a test under each of these adapter profiles."""
    return pytest.mark.parametrize("adapter", names, indirect=True)
