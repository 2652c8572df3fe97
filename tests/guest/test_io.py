# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The run `io` on devices. Its load and its endings are in tests/unit/session/io_test.cpp."""

import csv
import json
import re

import pytest

from support.cases import MODES, one_kernel_if_short, pick
from support.procfs import (all_pass, await_traffic, errno_of, held, latest, latest_as, live,
                            loopback, passes, run, serve, write)
from support.random_faults import RESENT
from support.tool import start_server, tool

CLIENT_MODES = [mode for mode in MODES if mode != "rw"]
MIX = "mix=512:25/4K:25/12800:45/1100001:5"


def check_each_pair_of_modes(guest, provider):
    strings = [loopback(guest, provider, f"io,{MIX},like={('nvme', 'nfs')[(i + j) % 2]},seed=3,"
                        f"txdepth=4,count=30,mem_mode={ours},peer_mem_mode={theirs}")
               for i, ours in enumerate(CLIENT_MODES) for j, theirs in enumerate(MODES)]
    outcomes = all_pass(guest, strings)
    assert {(o.messages, o.peer_messages, o.bytes - o.peer_bytes) for o in outcomes} == {
        (30, 30, 0)}
    assert min(o.bytes for o in outcomes) > 1100001
    assert held(guest) == []


def test_each_pair_of_modes(guest, provider):
    check_each_pair_of_modes(guest, provider)


@one_kernel_if_short
def test_each_pair_of_modes_with_bounce_buffers(bus_guest):
    check_each_pair_of_modes(bus_guest, "rxe")


@one_kernel_if_short
def test_every_mode_between_two_guests(pair, provider):
    near, far = pair
    addr = far.addr(provider)
    for ours, theirs in zip((*CLIENT_MODES, "fast_reg"), MODES):
        server = serve(far, f"addr={addr},mem_mode={theirs}")
        outcome = run(near, f"client,addr={addr},io,{MIX},txdepth=8,count=60,mem_mode={ours}")
        server.wait()
        # A guest that is late with an ACK makes rxe resend: see docs/reference/drivers.md.
        assert outcome.result == "pass" or RESENT in outcome.message, outcome.message
        assert outcome.peer_mem_mode == theirs


@pytest.mark.one_kernel
@pytest.mark.parametrize("client, server", [("kernel", "user"), ("user", "kernel"),
                                            ("user", "user")])
def test_the_engines_mix(guest, provider, client, server):
    job = start_server(guest, f"--engine {server} --srq")
    modes = "mr,reg_mr" + ",mw" * (provider == "rxe") if client == "user" else "fast_reg"
    runs = tool(guest, f"io {guest.addr(provider)} --engine {client} --mem-mode {modes} --qps 2 "
                       "--mix 512:50,20000:50 --tx-depth 4 --count 40")["runs"]
    assert [one["messages"] for one in runs] == [80] * len(modes.split(","))
    for one in runs:
        assert bool(one["io"]["remote_invs"]) == (one["mem_mode"] in ("fast_reg", "mw"))
    job.signal("INT")
    assert job.wait().rc == 0


@pytest.mark.one_kernel
def test_the_device_sees_a_registration_and_a_remote_invalidation_for_each_io(guest, provider,
                                                                              faults):
    for like, writable in (("nvme", 200), ("nfs", 0)):
        faults.on("count")
        outcome = passes(guest, loopback(guest, provider,
                                         f"io,like={like},size=16K,read_percent=0,count=200"))
        seen = faults.values("count")
        assert outcome.regs == outcome.remote_invs == seen["send_with_inv"] == 200
        assert outcome.peer_rw_ctxs == outcome.peer_read_msgs == 200
        assert seen["reg_remote_write"] - outcome.peer_regs == writable
        assert 0 < outcome.write_lat_p50_ns and "read_lat_p50_ns" not in outcome


@pytest.mark.one_kernel
@pytest.mark.parametrize("engine", ("kernel", "user"))
def test_many_queue_pairs(guest, provider, engine):
    qps = 256 if (provider, engine) == ("rxe", "kernel") else pick(short=40, long=256)
    one, = tool(guest, f"io {guest.addr(provider)} --loopback --engine {engine} --qps {qps} --srq "
                       "--size 8K --tx-depth 2 --count 3 --timeout 60 --mem-mode mr")["runs"]
    assert one["messages"] == 3 * qps


@pytest.mark.one_kernel
def test_a_stale_page_is_named_and_its_seed_finds_it_again(guest, faults):
    faults.on("stale_page")
    first = run(guest, loopback(guest, "rxe", "io,txdepth=1,count=100"))
    named = r"I/O \d+, a \w+ of 65536 bytes under key 0x\w+, from byte \d+ of pages 0 to 1[56]"
    assert first.reason == "bad_data" and re.search(named, first.message), first.message
    assert re.search(r"seed=\d+", first.message)[0] in first.options
    again = run(guest, first.options)
    assert re.sub(r"0x\w+", "", again.message) == re.sub(r"0x\w+", "", first.message)


@pytest.mark.one_kernel
@pytest.mark.parametrize("fault, provider", [
    ("flush_signalled_only", "rxe"), ("flush_as_general", "rxe"), ("no_disconnected", "siw")])
def test_a_teardown_that_would_hang_storage_fails(guest, faults, fault, provider):
    faults.on(fault)
    assert run(guest, loopback(guest, provider, "io,txdepth=2,count=4")).reason == "no_flush"


@pytest.mark.one_kernel
@pytest.mark.parametrize("engine", ("kernel", "user"))
def test_capsules_count_against_a_servers_memory(guest, engine):
    job = start_server(guest, f"--engine {engine} --max-mem 6M")
    line = f"io {guest.addr('rxe')} --size 1 --count 1 --tx-depth"
    assert tool(guest, f"{line} 1024", rc=3)["error"]["code"] == "ENOMEM"
    tool(guest, f"{line} 64")
    job.signal("INT")
    job.wait()


@pytest.mark.parametrize("engine", ("kernel", "user"))
def test_reconnecting_under_load(guest, provider, engine):
    one, = tool(guest, f"io {guest.addr(provider)} --loopback --engine {engine} --qps 2 --srq "
                       "--size 8K --tx-depth 8 --count 200 --reconnect 1ms")["runs"]
    assert one["messages"] == 400
    assert 0 < one["io"]["reconnects"] <= one["io"]["reissued"]
    assert held(guest) == []


@pytest.mark.one_kernel
def test_unloading_ends_a_run_that_reconnects(guest):
    job = guest.start(write(loopback(guest, "rxe", "io,size=8K,txdepth=4,srq,qps=2,reconnect=1ms")))
    await_traffic(guest)
    guest.run("rmmod rdma_krping", check=True)
    assert errno_of(job.wait()) == "ESHUTDOWN"


@one_kernel_if_short
@pytest.mark.parametrize("is_back", (True, False))
def test_a_run_outlives_its_server_only_within_max_outage(pair, provider, is_back):
    near, far = pair
    addr = far.addr(provider)
    server = serve(far, f"addr={addr}")
    client = near.start_put("/proc/krping", f"client,addr={addr},io,size=8K,txdepth=4,mem_mode=mr,"
                            f"max_outage={120 if is_back else 2}".encode())
    await_traffic(far)
    far.run("rmmod rdma_krping && modprobe rdma_krping", check=True)
    server.wait()
    if is_back:
        server = serve(far, f"addr={addr}")
        far.wait_until(lambda: any(int(line.split()[2]) > 20 for line in live(far)
                                   if "listen" not in line))
        client.signal("INT")
        assert errno_of(server.wait()) is None
    near.wait_until(lambda: not live(near))
    outcome = latest(near)[0]
    assert outcome.error == (None if is_back else "ETIMEDOUT"), outcome.message
    assert outcome.outages == 1 and outcome.outage_max_ns > (0 if is_back else 2e9)
    assert outcome.reissued >= 1 if is_back else outcome.reason == "outage"


@pytest.mark.one_kernel
def test_check_says_no_where_rxe_has_to_resend(pair):
    near, far = pair
    server = serve(far, f"addr={far.addr('rxe')},persist,allow_probe")
    near.run("tc qdisc add dev eth0 root netem delay 200ms reorder 100% gap 9", check=True)
    try:
        report = tool(near, f"check --peer {far.addr('rxe')} --only storage/nvme/io", rc=1)
    finally:
        near.run("tc qdisc del dev eth0 root", check=True)
    assert report["devices"][0]["storage"]["NVMe-oF"] == "no"
    assert RESENT in json.dumps(report["cases"])
    server.signal("INT")
    server.wait()
    assert latest_as(far, "server").bad_clients == 1
    for guest in pair:
        guest.close()  # the queue discipline may have dropped a packet of QP 1


@pytest.mark.one_kernel
def test_the_figures_reach_csv_report_and_compare(guest):
    guest.run("krpingctl io --loopback --size 16K --count 100 --repeat 2 --json > /tmp/io.json",
              check=True)
    figures = json.loads(guest.read("/tmp/io.json"))["runs"][0]["io"]
    assert figures["reads"] + figures["writes"] == figures["client_regs"] == 100
    row = next(csv.DictReader(guest.run("krpingctl report --csv /tmp/io.json").out.splitlines()))
    for key in ("iops", "read_p99_ns", "write_p50_ns", "remote_invs", "server_regs"):
        assert float(row[key]) == pytest.approx(figures[key])
    assert "100/100 at the client" in guest.run("krpingctl report --text /tmp/io.json").out
    compared = json.loads(guest.run("krpingctl compare /tmp/io.json /tmp/io.json --json").out)
    assert [change["metric"] for change in compared["changes"]] == [
        "iops", "read_p50_ns", "read_p99_ns", "write_p50_ns", "write_p99_ns"]
