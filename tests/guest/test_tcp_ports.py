# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""iWARP needs a TCP port for each connection, and the connection manager may pick a used one."""

import itertools
from contextlib import contextmanager

import pytest

from support.procfs import loopback, run, serve
from support.tool import tool

pytestmark = pytest.mark.one_kernel

RANGE = "/proc/sys/net/ipv4/ip_local_port_range"
SYN_SENT = ":0009 02 "  # the remote port and the state
PORTS = 64
# Each test has a range of its own, because earlier runs leave their ports in TIME_WAIT.
FIRST_PORTS = itertools.count(20000, PORTS)
PROBE = "probe=reg:a:len=64/reg:x:len=64/write:a:x"


@contextmanager
def tcp_holds(guest, count):
    """Of all ephemeral ports, `count` belong to sockets whose SYN goes to no host."""
    first = next(FIRST_PORTS)
    nobody = guest.addr("siw").rpartition(".")[0] + ".99"
    neighbour = f"{nobody} dev $(ip -o route get {nobody} | cut -d' ' -f3)"
    usual = guest.read(RANGE)
    guest.put(RANGE, f"{first} {first + PORTS - 1}".encode())
    guest.run(f"ip neigh add {neighbour} lladdr 02:00:00:00:00:99", check=True)
    job = guest.start(f"for i in {{1..{count}}}; do : <>/dev/tcp/{nobody}/9 & done; wait")
    try:
        guest.wait_until(lambda: guest.read("/proc/net/tcp").count(SYN_SENT) == count)
        yield
    finally:
        job.signal("KILL")
        guest.wait_until(lambda: SYN_SENT not in guest.read("/proc/net/tcp"))
        guest.run(f"ip neigh del {neighbour}", check=True)
        guest.put(RANGE, usual.encode())


def test_a_run_says_when_tcp_has_every_port(guest):
    server = serve(guest, f"addr={guest.addr('siw')}")
    with tcp_holds(guest, PORTS):
        ends = [run(guest, f"{role},addr={guest.addr('siw')}") for role in ("client", "loopback")]
    server.signal("INT")
    server.wait()
    assert [(end.error, "ip_local_port_range" in end.next) for end in ends] == 2 * [
        ("EADDRINUSE", True)]


@pytest.mark.parametrize("engine, kind", (
    ("kernel", "count=1"), ("kernel", "io,count=4,srq"), ("kernel", PROBE),
    ("kernel", "probe=create:c0/create:q0-1:cq=c0/link:q0:q1"),
    ("user", "count=1"), ("user", PROBE)))
def test_runs_find_free_ports(guest, engine, kind):
    """With one try, each listener and each connection would fail half the time."""
    with tcp_holds(guest, PORTS // 2):
        for _ in range(6):
            tool(guest, f"run --engine {engine} {loopback(guest, 'siw', kind)}")
