# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Where a guest's CPUs spend their time, sampled from outside so that nothing in it changes."""

import bisect
import re
import time
from collections import Counter

from lab import Guest

_KERNEL_SPACE = 1 << 63
_SHOWN = 25


def _symbols(guest: Guest) -> list[tuple[int, str, str]]:
    return sorted((int(address, 16), name, module or "kernel") for address, name, module in
                  re.findall(r"^(\w+) [tT] (\S+)(?:\t\[(\w+)\])?", guest.read("/proc/kallsyms"),
                             re.M))


def sample(guest: Guest, command: str, skip: float, seconds: float) -> str:
    """Runs `command`, which must outlast `skip` and `seconds` together."""
    symbols = _symbols(guest)
    places: Counter[tuple[str, str]] = Counter()
    job = guest.start(command)
    time.sleep(skip)
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        registers = guest.machine.qmp("human-monitor-command",
                                      **{"command-line": "info registers -a"})
        for pointer, halted in re.findall(r"RIP=(\w+) .*HLT=(\d)", str(registers)):
            address = int(pointer, 16)
            if halted == "1" or address < _KERNEL_SPACE:
                places["idle" if halted == "1" else "userspace", ""] += 1
            else:
                _, name, module = symbols[bisect.bisect(symbols, (address + 1,)) - 1]
                places[module, name] += 1
        time.sleep(0.002)
    job.wait()

    total = sum(places.values())
    modules: Counter[str] = Counter()
    for (module, _), hits in places.items():
        modules[module] += hits
    return "\n".join([
        f"{total} samples: " + ", ".join(f"{module} {hits / total:.0%}"
                                         for module, hits in modules.most_common()),
        *(f"{hits / total:6.1%}  {module:<12} {name}"
          for (module, name), hits in places.most_common(_SHOWN))])
