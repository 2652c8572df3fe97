# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Counts what runs could leave behind in a guest."""

import re

from lab.errors import CommandTimeout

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
