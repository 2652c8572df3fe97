# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A client pings a server, kernel to kernel, in every memory mode."""

import errno
import itertools
from collections import Counter
from collections.abc import Sequence

from . import health, trial
from .adapters import ADAPTERS
from .faults import Faults
from .guest import Guest, boot, boot_pair
from .host import say
from .kernels import Kernel
from .machine import Config
from .network import PROVIDERS

MODES = ("fast_reg", "dma_mr", "fmr", "local_dma_lkey", "mr", "rw")
_WORK = "count=100,size=64K,validate"
_ROW = "{:<7} {:<15} {:<7} {:>8} {:>7} {:>7} {:>6} {:>6}  {}"


def _row(result: dict[str, str], verdict: str, note: str) -> str:
    return _ROW.format(
        result["device"], result["mem_mode"], verdict, result["messages"],
        f"{int(result['bytes']) / 2**20:.1f}", f"{int(result['elapsed_ns']) / 1e9:.2f}",
        result["regs"], result["invs"], note).rstrip()


def _ping(server: Guest, client: Guest, provider: str, mode: str, port: int) -> str:
    """Runs one pair of ends, prints the row, and returns "pass", "refused" or "FAIL"."""
    where = f"addr={server.addr(provider)},port={port},mem_mode={mode}"
    marks = {guest: guest.mark_log() for guest in (server, client)}
    serving = server.start(f"echo server,{where} > /proc/krping")
    asked = client.run(f"echo client,{where},{_WORK} > /proc/krping")
    if asked.rc:
        serving.signal("INT")
    served = serving.wait()
    logs = {guest: guest.log_since(mark) for guest, mark in marks.items()}

    result = ([one for one in client.results() if one["role"] == "client"] or [{}])[-1]
    healthy = not any(map(health.complaints, logs.values()))
    if healthy and not asked.rc and not served.rc and result.get("result") == "pass":
        print(_row(result, "pass", "emulated" if result["emulated"] == "1" else ""), flush=True)
        return "pass"
    if healthy and asked.rc and result.get("errno") == str(errno.EOPNOTSUPP):
        print(_ROW.format(client.device(provider), mode, "refused", *"-----", "").rstrip())
        print(f"    {result['message']}\n    next: {result['next']}", flush=True)
        return "refused"
    print(_ROW.format(client.device(provider), mode, "FAIL", *"-----", "").rstrip())
    for guest, log in logs.items():
        for line in log.splitlines():
            print(f"    {guest.name}: {line}", flush=True)
    return "FAIL"


def _ping_in_every_mode(server: Guest, client: Guest, providers: Sequence[str]) -> Counter[str]:
    print(f"\n{server.name}# echo server,addr=A,port=P,mem_mode=M > /proc/krping")
    print(f"{client.name}# echo client,addr=A,port=P,mem_mode=M,{_WORK} > /proc/krping\n")
    print(_ROW.format("device", "mem_mode", "result", "messages", "MiB", "seconds", "regs",
                      "invs", "").rstrip())
    verdicts = Counter(_ping(server, client, provider, mode, port) for port, (provider, mode)
                       in enumerate(itertools.product(providers, MODES), 9000))
    refused = f", and {verdicts['refused']} were refused" if verdicts["refused"] else ""
    print(f"\n{verdicts['pass']} of {verdicts.total()} runs passed{refused}. The figures are the "
          "client's; the times are those of software devices.")
    return verdicts


def main(kernel: Kernel) -> bool:
    """Between two guests, on rxe and siw as they are."""
    say(f"building the module and booting two guests with Linux {kernel.release}")
    server, client = boot_pair(kernel, Config(faults=False))
    with server, client, trial.under_test(server, client):
        return set(_ping_in_every_mode(server, client, PROVIDERS)) == {"pass"}


def as_adapter(kernel: Kernel, name: str) -> bool:
    """Under a profile, which needs both ends in one guest. A mode may be refused."""
    adapter = ADAPTERS[name]
    say(f"building the module and booting a guest with Linux {kernel.release}")
    with boot(kernel, adapter.config) as guest, trial.under_test(guest):
        Faults(guest).emulate(name)
        say(f"{guest.device(adapter.provider)} now imitates {name}, going by that driver's source")
        return "FAIL" not in _ping_in_every_mode(guest, guest, [adapter.provider])
