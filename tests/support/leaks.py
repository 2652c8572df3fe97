# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Finds what runs leave behind in a guest: Census on any kernel, and Audit on the debug kernel."""

import re

from lab import health
from lab.errors import CommandTimeout
from support.procfs import held

DEBUGFS = "/sys/kernel/debug"
KMEMLEAK_MIN_AGE = 5  # seconds
# See docs/reference/drivers.md: the core leaks requests that our listener never saw.
_DROPPED_REQUEST = re.compile(r" (siw_cep_alloc|siw_cm_alloc_work|siw_recv_mpa_rr|cm_event_handler)"
                              r"\+.*\n(.*\n){0,2} +siw_cm_work_handler\+")
_SCRIPT = """
    rdma resource show
    cat /proc/[0-9]*/comm 2>/dev/null | grep -c '^krping'
    cat /proc/krping /sys/module/rdma_krping/parameters/held_bytes
"""


def _count(guest):
    """RDMA objects by device, our threads and processes, live runs, and the memory budget."""
    listing = guest.run(_SCRIPT, check=True).out
    return sorted(re.sub(r"^\d+: ", "", line) for line in listing.splitlines())


class Census:
    """Take it with nothing running."""

    def __init__(self, guest):
        self.guest = guest
        self.before = _count(guest)

    def check(self):
        try:
            self.guest.wait_until(lambda: _count(self.guest) == self.before)
        except CommandTimeout:
            raise AssertionError(f"{self.guest.name} had {self.before}, and is left with "
                                 f"{_count(self.guest)}") from None


def kernel_kib(guest):
    """What the kernel has allocated and cannot reclaim."""
    guest.put("/proc/sys/vm/drop_caches", b"2")
    guest.run("for cache in /sys/kernel/slab/*; do echo 1 > $cache/shrink; done", check=True)
    info = dict(re.findall(r"(\w+): +(\d+) kB", guest.read("/proc/meminfo")))
    return int(info["SUnreclaim"]) + int(info["VmallocUsed"])


class Audit:
    """What the checkers tell only when asked: leaks, and whether they are still at work."""

    def __init__(self, guest):
        self.guest = guest
        self.allocators = {}
        self.mappings = self._mappings()
        guest.put(f"{DEBUGFS}/dma-api/all_errors", b"1")

    def _mappings(self):
        return len(self.guest.read(f"{DEBUGFS}/dma-api/dump").splitlines())

    def leftover_mappings(self):
        return self._mappings() - self.mappings

    def resting(self):
        """The checkers that have switched themselves off."""
        found = []
        if not re.search(r"debug_locks: +1", self.guest.read("/proc/lockdep_stats")):
            found.append("lockdep is off")
        if self.guest.read(f"{DEBUGFS}/dma-api/disabled") != "N\n":
            found.append("DMA debugging is off")
        return found

    def leftovers(self):
        """What ended runs still hold of the devices."""
        self.guest.wait_until(lambda: not self.guest.read("/proc/krping"))
        extra = self.leftover_mappings()
        return held(self.guest) + ([f"{extra} DMA mappings remain"] if extra else [])

    def not_freed(self, mark):
        """The module's own allocations, pages too, that outlived it since a mark in the log."""
        return re.findall(r".* has [1-9]\d* allocated at module unload", self.guest.log_since(mark))

    def unload(self):
        mark = self.guest.mark_log()
        self.guest.run("rmmod rdma_krping", check=True)
        return self.not_freed(mark)

    def unreferenced(self):
        """kmemleak's reports. It needs two scans, to see that an object no longer changes."""
        path = f"{DEBUGFS}/kmemleak"
        found = self.guest.run(f"set -e; echo scan > {path}; sleep {KMEMLEAK_MIN_AGE};"
                               f"echo scan > {path}; cat {path}", timeout=600, check=True).out
        return [leak for leak in re.findall(r"^unreferenced.*\n(?: .*\n)+", found, re.M)
                if "[rdma_krping]" in leak or not _DROPPED_REQUEST.search(leak)]

    def close_books(self):
        """All but kmemleak's part. It leaves the module unloaded."""
        return (health.complaints(self.guest.log_since(0)) + self.leftovers() + self.unload()
                + self.resting())
