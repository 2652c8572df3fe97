# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Two guests ping each other, kernel to kernel, in every memory mode."""

import itertools

from . import health, trial
from .guest import Guest, boot_pair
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


def _ping(server: Guest, client: Guest, provider: str, mode: str, port: int) -> bool:
    """Runs one pair of ends, prints the row, and says whether both passed."""
    where = f"addr={server.addr(provider)},port={port},mem_mode={mode}"
    marks = {guest: guest.mark_log() for guest in (server, client)}
    serving = server.start(f"echo server,{where} > /proc/krping")
    asked = client.run(f"echo client,{where},{_WORK} > /proc/krping")
    if asked.rc:
        serving.signal("INT")
    served = serving.wait()
    logs = {guest: guest.log_since(mark) for guest, mark in marks.items()}

    result = (client.results() or [{}])[-1]
    if not asked.rc and not served.rc and result.get("result") == "pass" and not any(
            map(health.complaints, logs.values())):
        print(_row(result, "pass", "emulated" if result["emulated"] == "1" else ""), flush=True)
        return True
    print(_ROW.format(client.device(provider), mode, "FAIL", *"-----", "").rstrip())
    for guest, log in logs.items():
        for line in log.splitlines():
            print(f"    {guest.name}: {line}", flush=True)
    return False


def main(kernel: Kernel) -> bool:
    say(f"building the module and booting two guests with Linux {kernel.release}")
    server, client = boot_pair(kernel, Config(faults=False))
    with server, client, trial.under_test(server, client):
        print(f"\n{server.name}# echo server,addr=A,port=P,mem_mode=M > /proc/krping")
        print(f"{client.name}# echo client,addr=A,port=P,mem_mode=M,{_WORK} > /proc/krping\n")
        print(_ROW.format("device", "mem_mode", "result", "messages", "MiB", "seconds", "regs",
                          "invs", "").rstrip())
        passed = [_ping(server, client, provider, mode, port) for port, (provider, mode)
                  in enumerate(itertools.product(PROVIDERS, MODES), 9000)]
    print(f"\n{sum(passed)} of {len(passed)} runs passed. The figures are the client's; "
          "the times are those of software devices.")
    return all(passed)
