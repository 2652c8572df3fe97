# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Many connections, runs, reloads and faults, after which nothing is left."""

import itertools
import os
import random
import time
from contextlib import contextmanager

import pytest

from lab import PROVIDERS, health
from support import random_faults
from support.cases import MODES, pick
from support.leaks import Census, kernel_kib
from support.procfs import PARAMETERS, errno_of, latest, latest_as, live, loopback, serve
from support.tool import tool

pytestmark = pytest.mark.one_kernel

HOURS = 2 * 3600
REPEAT = "to repeat one: make soak SEED=N FAULTS=1 PYTEST_ARGS='-k random_faults'"
RELOAD = "rmmod rdma_krping && modprobe rdma_krping"
# Caches and per-CPU lists keep this much. One connection's smallest allocation is about 1 KiB.
SLACK_KIB = 1536


@pytest.fixture
def say(capsys):
    """Shows the figures of a long run as they come. A failed short one has them as its output."""
    def show(text):
        with capsys.disabled():
            print(f"\n{text}", end=" ", flush=True)
    return pick(short=print, long=show)


def unloaded_kib(guest):
    """Reloading drops the results that the module keeps."""
    guest.run(RELOAD, check=True)
    return kernel_kib(guest)


@contextmanager
def nothing_leaks(say, *guests):
    censuses = [Census(guest) for guest in guests]
    # A short run's leak would be lost in the noise.
    before = {guest: unloaded_kib(guest) for guest in pick(short=(), long=guests)}
    began = time.monotonic()
    yield
    say(f"took {time.monotonic() - began:.0f} s")
    for census in censuses:
        census.check()
    for guest, kib in before.items():
        guest.run(RELOAD, check=True)
        deadline = time.monotonic() + 180  # closed connections linger, in TCP and in the CM
        while (growth := kernel_kib(guest) - kib) > SLACK_KIB and time.monotonic() < deadline:
            time.sleep(5)
        say(f"{guest.name}: slab and vmalloc grew by {growth} KiB")
        assert growth <= SLACK_KIB, guest.read("/proc/slabinfo")


def stop(guest, server):
    """Returns a persistent server's totals, once its clients have gone."""
    guest.wait_until(lambda: len(live(guest)) == 1)
    server.signal("INT")
    guest.wait_until(lambda: not live(guest))
    total = latest(guest)[0]
    return total.clients, total.bad_clients


def addresses(guest):
    """Runs take turns on the providers."""
    return [guest.addr(provider) for provider in PROVIDERS]


def test_connections_in_a_row(guest, say):
    count = pick(short=12, long=2000)
    with nothing_leaks(say, guest):
        mark, server = guest.mark_log(), serve(guest, "persist")
        guest.run(f"""addrs=({' '.join(addresses(guest))}) modes=({' '.join(MODES)})
            for ((i = 0; i < {count}; i++)); do
                way=addr=${{addrs[i % 2]}},mem_mode=${{modes[i / 2 % {len(MODES)}]}}
                echo client,$way,count=1,txdepth=1,validate,timeout=60 > /proc/krping || exit
            done""", HOURS, check=True)
        assert stop(guest, server) == (count, 0)
        assert "TERMINATE" not in guest.log_since(mark)


def test_memory_stays_level_while_io_reconnects(guest, provider, say):
    rounds = pick(short=5, long=500)
    with nothing_leaks(say, guest):
        job = guest.start_put("/proc/krping", loopback(
            guest, provider, "io,size=8K,txdepth=8,qps=2,srq,reconnect=10ms").encode())
        most = []
        while job.running and (not any(most) or reconnects(guest) < rounds):
            most.append(int(guest.read(f"{PARAMETERS}/held_bytes")))
        job.signal("INT")
        guest.wait_until(lambda: not live(guest))
        outcome = latest_as(guest, "loopback")
        assert outcome.result == "pass" and outcome.reconnects >= rounds, outcome
    # Two queue pairs at each end, of about 1 MiB each.
    assert 0 < max(most) < 8 << 20


def reconnects(guest):
    runs = tool(guest, "list")["runs"]
    return max((run["local"]["counters"]["reconnects"] for run in runs if run["local"]), default=0)


def test_runs_at_once(guest, say):
    count = pick(short=8, long=128)
    ways = [f"addr={addr},{kind}" for kind in ("ping", "bw,op=send", "bw", "fr")
            for addr in addresses(guest)]

    def start_all(length):
        return [guest.start_put("/proc/krping", f"client,{ways[i % len(ways)]},txdepth=2,"
                                f"validate,timeout=600,wait=600,{length}".encode())
                for i in range(count)]

    def all_move(jobs):
        assert all(job.running for job in jobs)
        time.sleep(pick(short=0, long=2))
        return 2 * count == sum(any(int(n) > 4 for n in line.split()[2::2]) for line in live(guest))

    def crowd():
        server = serve(guest, "persist,timeout=600")
        assert [errno_of(job.wait(HOURS)) for job in start_all("count=10")] == [None] * count
        assert stop(guest, server) == (count, 0)

        # Only runs that never end are sure to overlap.
        server = serve(guest, "persist,timeout=600")
        jobs = start_all("count=0")
        guest.wait_until(lambda: all_move(jobs), 600)
        guest.run(RELOAD, 600, check=True)
        assert [errno_of(job.wait()) for job in (server, *jobs)] == ["ESHUTDOWN"] * (count + 1)

    # After the first crowd the kernel keeps some 4 MiB, and dozens of idle workers, for the next.
    for _ in range(pick(short=0, long=1)):
        crowd()
    with nothing_leaks(say, guest):
        crowd()


def test_loading_and_unloading(guest, say):
    """Each unloading meets a server, and a client at some point of its life."""
    count = pick(short=4, long=100)
    with nothing_leaks(say, guest):
        guest.run(f"""addrs=({' '.join(addresses(guest))})
            for ((i = 0; i < {count}; i++)); do
                addr=${{addrs[i % 2]}}
                echo server,addr=$addr,persist > /proc/krping &
                echo client,addr=$addr,count=1,wait=60,timeout=60 > /proc/krping || exit
                echo client,addr=$addr,bw,txdepth=2 > /proc/krping &
                sleep 0.0$((i / 2 % 10))
                rmmod rdma_krping && wait && modprobe rdma_krping || exit
            done""", HOURS, check=True)


def play_unharmed(pair, plan):
    marks = {guest: guest.mark_log() for guest in pair}
    try:
        report = random_faults.play(pair, plan)
        for guest, mark in marks.items():
            log = guest.log_since(mark)
            assert not health.complaints(log), log
            assert "is stuck" not in log or report.held_by_rxe, log
    except Exception as error:
        for guest in pair:
            guest.close()
        error.add_note(f"{plan}\n{REPEAT}")
        raise
    return report


def test_random_faults(pair, say):
    count = int(os.environ.get("FAULTS") or pick(short=len(random_faults.FAULTS), long=500))
    first = int(os.environ.get("SEED") or pick(short=0, long=random.randrange(10**9)))
    met, longest, wrong = 0, 0.0, []
    with nothing_leaks(say, *pair):
        for seed in itertools.count(first):
            plan = random_faults.Plan(seed)
            report = play_unharmed(pair, plan)
            met, longest = met + report.met, max(longest, report.seconds)
            wrong += [f"{plan}: {verdict}" for verdict in report.wrong]
            say("\n  ".join((f"{met}: {plan}", *report.wrong)))
            if met == count:
                break
        say(f"{count} faults met a live run, of {seed + 1 - first} from seed {first}; "
            f"the slowest result came after {longest:.1f} s")
    assert not wrong, "\n".join((*wrong, REPEAT))
