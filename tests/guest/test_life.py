# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Stopping, losing the peer or the device, unloading, and many runs at once."""

import json

import pytest

from support.cases import one_kernel_if_short
from support.procfs import (all_pass, await_traffic, errno_of, held, latest, latest_as, live,
                            passes, run, serve, write)

SIGNALS = "INT TERM HUP QUIT"


def survivor(options):
    """A shell that outlives a signal, and so tells what its write returned."""
    return f"trap : {SIGNALS} USR1 WINCH; {write(options)}"


def failed_lookups(guest):
    """How often ARP has given up."""
    names, *cpus = map(str.split, guest.read("/proc/net/stat/arp_cache").splitlines())
    return sum(int(cpu[names.index("res_failed")], 16) for cpu in cpus)


@pytest.mark.one_kernel
@pytest.mark.parametrize("engine", ("kernel", "user"))
def test_a_loopback_run_listens_to_its_end_and_admits_no_other_client(guest, engine):
    at = f"addr={guest.addr('siw')},port=7200"
    job = guest.start(f"exec krpingctl run --engine {engine} loopback,{at}")
    guest.wait_until(lambda: guest.run("rdma resource show qp link siw0").out.count("RTS") == 4)
    other = run(guest, f"client,{at},count=1,wait=0")
    job.signal("INT")
    job.wait()
    guest.wait_until(lambda: not live(guest))
    assert other.reason == "not_allowed", other.message


@pytest.mark.parametrize("kind", ("ping", "bw,size=1M", "bw,duplex,op=send", "wlat", "fr"))
def test_stopping_an_endless_run_is_a_pass(guest, provider, kind):
    job = guest.start(survivor(f"loopback,addr={guest.addr(provider)},{kind},validate"))
    await_traffic(guest)
    job.signal("INT")
    assert errno_of(job.wait()) is None
    guest.wait_until(lambda: not live(guest))
    outcome = latest(guest)[0]
    assert (outcome.result, outcome.stopped) == ("pass", 1) and outcome.messages


@pytest.mark.one_kernel
@pytest.mark.parametrize("kind", (
    "bw,warmup=1000000000", "ping,qps=2,warmup=1000000000",
    "probe=reg:a:len=64/reg:x:len=64/loop:n=65536/write:a:x/end"))
def test_stopping_a_run_that_has_no_result_yet_cancels_it(guest, kind):
    job = guest.start(survivor(f"loopback,addr=192.0.2.1,{kind}"))
    if kind.startswith("probe"):
        guest.wait_until(lambda: sum("rxe0" in line for line in live(guest)) == 2)
    else:
        await_traffic(guest)
    job.signal("INT")
    assert errno_of(job.wait()) == "ECANCELED"
    guest.wait_until(lambda: not live(guest))
    outcome = latest(guest)[0]
    assert outcome.error == "ECANCELED"
    assert outcome.reason == ("stopped" if kind.startswith("probe") else "nothing_done")


@pytest.mark.one_kernel
@pytest.mark.parametrize("signal", SIGNALS.split())
def test_stopping_a_counted_run_cancels_it_and_tells_the_peer(guest, signal):
    server = serve(guest, "addr=192.0.2.1")
    client = guest.start(survivor("client,addr=192.0.2.1,count=1000000000"))
    await_traffic(guest)
    client.signal(signal)
    assert errno_of(client.wait()) == "ECANCELED"
    assert errno_of(server.wait()) == "ECONNRESET"
    served = latest_as(guest, "server")
    assert (served.reason, served.failed_end) == ("stopped", "client")


@pytest.mark.one_kernel
def test_stopping_the_server_of_an_endless_run_passes_at_both_ends(guest, provider):
    server = guest.start(survivor(f"server,addr={guest.addr(provider)}"))
    client = guest.start(write(f"client,addr={guest.addr(provider)},bw,wait=60"))
    await_traffic(guest)
    server.signal("TERM")
    assert (errno_of(server.wait()), errno_of(client.wait())) == (None, None)


@pytest.mark.one_kernel
def test_other_signals_do_not_stop_a_run(guest):
    server = guest.start(survivor("server,addr=192.0.2.1"))
    guest.wait_until(lambda: live(guest))
    for signal in ("CHLD", "USR1", "WINCH", "STOP", "CONT"):
        server.signal(signal)
    passes(guest, "client,addr=192.0.2.1,duration=0.3")
    assert server.wait().rc == 0


@pytest.mark.one_kernel
def test_a_stop_reaches_a_connect_that_hangs(pair, provider):
    """With a neighbour entry and a frozen peer, siw would sit in connect() for two minutes."""
    near, far = pair
    near.run(f"ping -c 1 {far.addr(provider)}", check=True)
    far.freeze()
    job = near.start(survivor(f"client,addr={far.addr(provider)},timeout=600"))
    near.wait_until(lambda: any("qp_type" in line or "type RC" in line for line in held(near)))
    job.signal("INT")
    assert errno_of(job.wait(30)) == "ECANCELED"
    near.wait_until(lambda: not live(near), 30)
    assert run(near, f"client,addr={far.addr(provider)},timeout=1").error == "ETIMEDOUT"


@pytest.mark.one_kernel
@pytest.mark.parametrize("engine", ("kernel", "user"))
def test_a_client_asks_again_for_an_address_until_half_its_timeout(pair, engine):
    """Asked once, the RDMA core would sleep for the whole 300 s."""
    near, far = pair
    line = f"krpingctl ping {far.addr('rxe')} --count 1 --engine {engine} --timeout"
    server = serve(far, "wait=600")
    far.put("/proc/sys/net/ipv4/conf/eth0/arp_ignore", b"8")
    try:
        for guest in pair:
            guest.run("ip neighbour flush all", check=True)
        error = json.loads(near.run(f"{line} 1 --json").out)["error"]
        assert error["reason"] == "unreachable" and "address resolution" in error["message"]
        near.run("ip neighbour flush all", check=True)
        before = failed_lookups(near)
        client = near.start(f"{line} 600")
        near.wait_until(lambda: failed_lookups(near) > before)
    finally:
        far.put("/proc/sys/net/ipv4/conf/eth0/arp_ignore", b"0")
    assert client.wait(60).rc == server.wait().rc == 0


@one_kernel_if_short
@pytest.mark.parametrize("frozen", ("client", "server"))
def test_a_vanished_peer_ends_the_run(pair, provider, frozen):
    """A READ's target posts nothing but heartbeats."""
    near, far = pair
    jobs = {"server": serve(far, f"addr={far.addr(provider)}"),
            "client": near.start(write(f"client,addr={far.addr(provider)},bw,op=read,timeout=3"))}
    await_traffic(near)
    gone, left, role = (near, far, "server") if frozen == "client" else (far, near, "client")
    gone.freeze()
    assert errno_of(jobs[role].wait()) in ("ETIMEDOUT", "ECONNRESET")
    assert latest(left)[0].reason in ("peer_silent", "conn_lost", "retries_exceeded")
    assert held(left) == []
    gone.thaw()
    assert errno_of(jobs[frozen].wait()) in ("ETIMEDOUT", "ECONNRESET")


def test_unloading_stops_every_run(guest, provider):
    addr = guest.addr(provider)
    jobs = [serve(guest, f"addr={addr},persist"), serve(guest, f"addr={addr},port=1")]
    jobs += [guest.start(write(options)) for options in (
        f"client,addr={addr}", f"client,addr={addr},bw,mem_mode=rw", f"loopback,addr={addr},rlat",
        f"client,addr={addr},port=2,wait=600")]
    await_traffic(guest, 4)
    guest.wait_until(lambda: len(live(guest)) == 9)
    guest.run("rmmod rdma_krping", check=True)
    assert [errno_of(job.wait()) for job in jobs] == ["ESHUTDOWN"] * 6
    assert guest.run("ls /proc/krping*").rc


def test_removing_the_device_ends_its_runs(guest, provider):
    addr, device = guest.addr(provider), guest.device(provider)
    bound, anywhere = serve(guest, f"addr={addr},persist"), serve(guest, "port=1,persist")
    clients = [guest.start(write(f"client,addr={addr},{more}")) for more in ("ping", "port=1,bw")]
    await_traffic(guest, 3)
    guest.run(f"rdma link delete {device}", check=True)
    assert errno_of(bound.wait()) == "ENODEV"
    assert all(client.wait().rc for client in clients)
    guest.wait_until(lambda: len(live(guest)) == 1)
    listener = next(end for end in reversed(latest(guest, 5))
                    if end.role == "server" and "parent" not in end)
    assert listener.reason == "device_removed"

    guest.run(f"rdma link add {device} type {provider} netdev {guest.netdev(provider)}", check=True)
    guest.wait_until(lambda: not guest.run(write(f"client,addr={addr},port=1,count=1")).rc)
    anywhere.signal("INT")
    anywhere.wait()
    guest.close()


def test_many_runs_at_once(guest, provider):
    addr = guest.addr(provider)
    server = serve(guest, f"addr={addr},persist")
    kinds = ("ping", "bw,op=send", "rlat", "fr") * 4
    script = "".join(f"{write(f'client,addr={addr},{kind},count=20,validate,timeout=60')} &\n"
                     for kind in kinds)
    guest.run(script + "wait", timeout=300, check=True)
    guest.wait_until(lambda: len(live(guest)) == 1)
    server.signal("INT")
    guest.wait_until(lambda: not live(guest))
    *ends, total = latest(guest, 33)
    assert [(end.result, end.messages) for end in ends] == [("pass", 20)] * 32
    assert sum(end.get("parent") == total["id"] for end in ends) == 16
    assert (total.result, total.clients, total.bad_clients) == ("pass", 16, 0)
    assert held(guest) == []


@pytest.mark.one_kernel
def test_a_server_bounds_what_its_clients_take(guest, provider):
    addr = guest.addr(provider)
    server = serve(guest, f"addr={addr},persist,max_clients=1,max_mem=1M,allow={addr}/24")
    greedy = run(guest, f"client,addr={addr},size=2M,count=1")
    assert (greedy.error, greedy.failed_end) == ("ENOMEM", "server") and "max_mem=" in greedy.next
    passes(guest, f"client,addr={addr},size=1M,count=1,wait=60")

    first = guest.start(write(f"client,addr={addr},wait=60"))
    await_traffic(guest)
    second = run(guest, f"client,addr={addr},count=1,wait=0")
    assert (second.error, second.reason) == ("ECONNREFUSED", "server_busy")
    assert "max_clients=" in second.next
    first.signal("KILL")
    server.signal("INT")
    server.wait()


@pytest.mark.one_kernel
def test_allow_turns_other_hosts_away(pair, provider):
    near, far = pair
    addr = far.addr(provider)
    server = serve(far, f"addr={addr},allow=203.0.113.0/24,allow={addr}")
    outcome = run(near, f"client,addr={addr},count=1")
    assert (outcome.error, outcome.reason) == ("ECONNREFUSED", "not_allowed")
    assert "allow=" in outcome.next
    assert near.run(f"rping -c -a {addr} -C 1").rc
    passes(far, f"client,addr={addr},count=1")
    assert server.wait().rc == 0


@pytest.mark.one_kernel
def test_the_modules_limits(guest):
    guest.run("rmmod rdma_krping && modprobe rdma_krping max_runs=2 max_mem_mb=4", check=True)
    large = run(guest, "loopback,addr=192.0.2.1,size=2M,count=1")
    assert large.error == "ENOMEM" and "max_mem_mb" in large.next
    all_pass(guest, ["loopback,addr=192.0.2.1,size=1M,count=1"] * 2)
    serve(guest, "addr=192.0.2.1")
    crowded = run(guest, "loopback,addr=192.0.2.1,count=1")
    assert (crowded.error, crowded.reason) == ("EBUSY", "limit") and " 2 runs" in crowded.message
    guest.run("rmmod rdma_krping", check=True)


@pytest.mark.one_kernel
def test_a_run_uses_its_callers_namespace(guest, provider):
    def inside(setup, options):
        written = guest.run(f"unshare --net bash -c 'ip link set lo up; {setup}; {write(options)}'")
        return errno_of(written), latest(guest)[0].message

    addr = guest.addr(provider)
    assert inside("true", f"loopback,addr={addr},count=1")[0] == "ENODEV"
    error, message = inside(
        "ip link add d0 type dummy; ip addr add 203.0.113.1/24 dev d0; ip link set d0 up;"
        f"rdma link add ns0 type {provider} netdev d0", "loopback,addr=203.0.113.1,count=1")
    assert error == "EOPNOTSUPP" and "network namespace" in message
    guest.close()
