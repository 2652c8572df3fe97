# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Makes the nth allocation fail, of those that are made on the way from some code."""

import re

from audit import DEBUGFS
from lab import host, kbuild

DEEPEST = 32  # frames that the kernel's filter can search


def kernel_function(guest, name):
    """Its range of addresses. Reading /proc/kallsyms would take the guest a minute."""
    table = (guest.kernel.headers / "System.map").read_text()
    found = re.search(rf"^(\w+) [tT] {name}\n(\w+) ", table, re.M)
    return int(found[1], 16), int(found[2], 16)


def module_text(guest):
    sizes = host.run("size", "-A", kbuild.built(kbuild.KRPING, guest.kernel))
    start = int(guest.read("/sys/module/rdma_krping/sections/.text"), 16)
    return start, start + int(re.search(r"^\.text +(\d+)", sizes, re.M)[1])


class Allocator:
    """`kind` is failslab or fail_page_alloc.

    The kernel fails a call when its count of calls is a multiple of `interval`. It neither shows
    nor resets that count, but the count stops at a failure, and so is known after each.
    """

    def __init__(self, guest, kind):
        self.guest, self.kind = guest, kind
        self.count = 0
        self.aimed_at = None

    def _set(self, **settings):
        for name, value in settings.items():
            self.guest.put(f"{DEBUGFS}/{self.kind}/{name.replace('_', '-')}", str(value).encode())

    def watch(self, callers, depth):
        """Counts the allocations that have an address in `callers` within `depth` frames."""
        # kmemleak has a pool to fall back on, so its own allocations would only waste runs.
        spared = kernel_function(self.guest, "__alloc_object")
        self._set(require_start=hex(callers[0]), require_end=hex(callers[1]),
                  reject_start=hex(spared[0]), reject_end=hex(spared[1]), stacktrace_depth=depth,
                  ignore_gfp_wait=0, verbose=0, times=0, probability=100)
        if self.kind == "fail_page_alloc":
            self._set(min_order=0, ignore_gfp_highmem=0)

    def fail(self, nth):
        self.aimed_at = self.count + nth
        self._set(interval=self.aimed_at, times=1)

    def has_failed(self):
        if self.guest.read(f"{DEBUGFS}/{self.kind}/times") != "0\n":
            return False
        # An interval of 1 is not counted.
        self.count = self.aimed_at if self.aimed_at > 1 else 0
        return True

    def rest(self):
        self._set(probability=0)

    def sweep(self, action, first=1, stride=1):
        """Yields what `action` returns with each allocation failing, until it makes too few."""
        nth = first
        while True:
            self.fail(nth)
            result = action()
            if not self.has_failed():
                break
            yield nth, result
            nth += stride
        # The count is unknown until this failure has come too.
        for _ in range(first + stride):
            action()
            if self.has_failed():
                return
        raise AssertionError(f"{self.kind} sees no allocation")
