# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""krpingctl, with both engines, and the netlink family beneath it."""

import re

import pytest

from support import standin
from support.cases import one_kernel_if_short
from support.tool import NOBODY, report_of, start_server, tool

ENGINES = ("kernel", "user")
one_kernel = pytest.mark.one_kernel


def start_endless(guest, line):
    """Returns once it has moved data."""
    job = guest.start(f"exec krpingctl {line} --count 0 --interval 0.1")
    guest.wait_until(lambda: re.search(rb" s: [1-9]", job.stderr) or not job.running)
    assert job.running, job.wait()
    return job


def end(job, signal="TERM", rc=0):
    job.signal(signal)
    return report_of(job.wait(), rc)


def resources(guest):
    return guest.run("rdma resource show", check=True).out


@one_kernel_if_short
@pytest.mark.parametrize("server_engine", ENGINES)
def test_every_pairing_passes_every_test_with_validation(pair, provider, server_engine):
    near, far = pair
    server = start_server(far, f"--engine {server_engine}")
    tests = ["ping", *(f"{test} --op {op}" for test in ("bw", "lat")
                       for op in ("write", "read", "send"))]
    for engine in ENGINES:
        for test in tests:
            (run,) = tool(near, f"{test} {far.addr(provider)} --engine {engine} --size 5000 "
                                "--count 3 --validate")["runs"]
            assert (run["messages"], run["bytes"], run["validate"]) == (3, 15000, True)
            assert (run["local"]["engine"], run["peer"]["engine"]) == (engine, server_engine)
            assert run["peer"]["device"] == far.device(provider)
            if not test.startswith("bw"):
                times = [run["latency_ns"][key] for key in ("min", "p50", "p99", "p999", "max")]
                assert 0 < times[0] and times == sorted(times)
    report = end(server)
    assert (report["server"]["clients"], report["server"]["bad_clients"]) == (14, 0)
    assert [run["peer_addr"] for run in report["runs"]] == [near.addr(provider)] * 14


@one_kernel
@pytest.mark.parametrize("engine", ENGINES)
def test_lists_of_depths_and_queue_pairs_make_a_run_for_each_pair(guest, engine):
    report = tool(guest, f"bw --loopback --engine {engine} --size 1K --tx-depth 1,64 --qps 1..3 "
                         "--count 5 --validate")
    assert [(run["tx_depth"], run["qps"], run["messages"]) for run in report["runs"]] == [
        (depth, qps, 5 * qps) for depth in (1, 64) for qps in (1, 2, 3)]


@one_kernel
@pytest.mark.parametrize("engine", ENGINES)
def test_kill_9_leaves_nothing_and_the_server_goes_on(pair, provider, engine):
    near, far = pair
    before = resources(near), resources(far)
    server = start_server(far, f"--engine {engine} --timeout 3")
    target = f"{far.addr(provider)} --engine {engine}"
    killed, stays = (start_endless(near, f"ping {target} --json") for _ in range(2))
    assert resources(near) != before[0]
    killed.signal("KILL")
    far.wait_until(lambda: near.addr(provider).encode() in server.stderr)
    assert tool(near, f"ping {target} --count 1")["runs"][0]["messages"] == 1
    assert stays.running

    server.signal("KILL")
    assert stays.wait().rc in (0, 1)  # the module stops its run in good order; a process cannot
    near.wait_until(lambda: (resources(near), resources(far)) == before, 20)
    assert near.read("/proc/krping") == far.read("/proc/krping") == ""


@one_kernel
@pytest.mark.parametrize("engine", ENGINES)
def test_a_detached_server_is_listening_and_holds_its_port(guest, engine):
    started = tool(guest, f"serve --detach --engine {engine}")
    try:
        tool(guest, f"ping {guest.addr('rxe')} --count 1 --wait 0")
        for bind in ("", "--device rxe0"):
            again = tool(guest, f"serve --detach --engine {engine} {bind}", rc=3)
            assert again["error"]["code"] == "EADDRINUSE"
        foreign = tool(guest, f"serve --engine {engine} --bind 192.0.2.99", rc=3)
        assert (foreign["error"]["code"], foreign["error"]["reason"]) == ("ENODEV", "no_device")
    finally:
        guest.run(f"krpingctl stop {started['id']}" if engine == "kernel"
                  else f"kill {started['pid']}", check=True)
    guest.wait_until(lambda: "LISTEN" not in guest.run("rdma resource show cm_id").out)


@one_kernel
@pytest.mark.parametrize("engine", ENGINES)
def test_a_detached_server_that_cannot_be_reported_is_stopped(guest, engine):
    for flag in ("", "--json"):
        failed = guest.run(f"krpingctl serve --detach --engine {engine} {flag} > /dev/full")
        assert failed.rc == 3 and "cannot write the result" in failed.err
        guest.wait_until(lambda: "LISTEN" not in guest.run("rdma resource show cm_id").out)


def test_list_and_stop_see_runs_of_proc(guest):
    writer = guest.start(f"echo loopback,addr={guest.addr('siw')},size=99 > /proc/krping")
    guest.wait_until(lambda: any(run["messages"] for run in tool(guest, "list")["runs"]))
    (run,) = tool(guest, "list")["runs"]
    assert (run["state"], run["size"], run["ok"]) == ("running", 99, None)
    (stopped,) = tool(guest, f"stop {run['id']}")["runs"]
    assert stopped["stopped"] and stopped["ok"] and writer.wait().rc == 0
    assert tool(guest, "list")["runs"] == []
    assert run["id"] in [run["id"] for run in tool(guest, "list --all")["runs"]]
    assert tool(guest, "stop 4000000000", rc=3)["error"]["code"] == "ENOENT"


@one_kernel
def test_a_run_that_ends_while_it_is_asked_after_is_reported_whole(guest):
    program = standin.install(guest, "impatient", "libnl-genl-3.0")
    options = "loopback,addr=198.51.100.1,rlat,count=1"
    assert guest.run(f"{program} {options} 100", check=True).out == "100\n"


def test_only_the_hosts_root_may_use_the_kernel_engine(guest):
    ping = f"ping --loopback {guest.addr('rxe')} --count 1"
    for prefix, lines in ((NOBODY, (ping, "list", "stop 1")), ("unshare -Ur", (ping,)),
                          ("setpriv --bounding-set -sys_admin", (ping,))):
        for line in lines:
            error = tool(guest, line, rc=3, prefix=prefix)["error"]
            assert error["code"] == "EPERM" and "on the host itself" in error["message"]
    error = tool(guest, f"{ping} --mem-mode dma_mr", rc=3,
                 prefix="setpriv --bounding-set -sys_rawio")["error"]
    assert error["code"] == "EPERM" and "CAP_SYS_RAWIO" in error["message"]


@one_kernel
def test_runs_belong_to_their_network_namespace(guest):
    started = tool(guest, "serve --detach")
    assert tool(guest, "list", prefix="unshare -n")["runs"] == []
    tool(guest, f"stop {started['id']}", rc=3, prefix="unshare -n")
    assert [run["id"] for run in tool(guest, "stop --all")["runs"]] == [started["id"]]


@one_kernel
def test_the_host_lists_and_stops_a_server_whose_namespace_was_deleted(guest):
    started = tool(guest, "serve --detach", prefix="unshare -n")
    assert [run["id"] for run in tool(guest, "list")["runs"]] == [started["id"]]
    assert tool(guest, f"stop {started['id']}")["runs"][0]["state"] == "finished"


@one_kernel
@pytest.mark.parametrize("engine", ENGINES)
def test_a_server_says_that_its_endless_client_was_killed(guest, engine):
    server = start_server(guest, "--once")
    start_endless(guest, f"ping 192.0.2.1 --engine {engine}").signal("KILL")
    error = report_of(server.wait(), 1)["error"]
    # The module outlives the process, and so can still tell the server what happened.
    reasons = ("owner_died",) if engine == "kernel" else ("conn_lost", "retries_exceeded")
    assert error["code"] == "ECONNRESET" and error["reason"] in reasons, error


@one_kernel
@pytest.mark.parametrize("engine", ENGINES)
def test_no_way_in_gives_a_server_a_loopback_address(guest, engine):
    for line in ("serve --bind 127.0.1.1", "serve --bind localhost --detach",
                 "run server,addr=::1 --detach"):
        error = tool(guest, f"{line} --engine {engine}", rc=2, prefix="timeout 10")["error"]
        assert "wildcard" in error["message"]
    refused = guest.start_put("/proc/krping", b"server,addr=127.0.0.1,wait=1").wait()
    assert "Invalid argument" in refused.err


@one_kernel
def test_a_closed_stream_never_becomes_a_socket(guest):
    server = guest.start("exec krpingctl serve <&- >&-")
    guest.wait_until(lambda: b"listening on" in server.stderr)
    held = guest.run(f"readlink /proc/{server.pid}/fd/0; readlink /proc/{server.pid}/fd/1").out
    server.signal("TERM")
    assert held.split() == ["/dev/null"] * 2
    assert server.wait().rc == 3 and b"cannot write the result" in server.stderr


@one_kernel
def test_a_userspace_server_invalidates_a_kernel_clients_key(guest, provider):
    server = start_server(guest, "--engine user --once")
    run = tool(guest, f"ping {guest.addr(provider)} --server-inv")["runs"][0]
    assert run["local"]["counters"]["remote_invs"] == 20
    report_of(server.wait(), 0)


def modes(device):
    return {(mode["engine"], mode["name"]): mode["available"] for mode in device["modes"]}


@one_kernel
def test_without_the_module_a_user_gets_by_and_root_loads_it(guest):
    guest.run("rmmod rdma_krping", check=True)
    rxe, siw = tool(guest, "devices", prefix=NOBODY)["devices"]
    assert (rxe["transport"], siw["transport"]) == ("RoCE", "iWARP")
    assert siw["addresses"][:2] == [guest.addr("siw"), guest.addr6("siw")]
    assert (modes(rxe)["user", "mw"], modes(siw)["user", "mw"]) == (True, False)
    assert modes(rxe)["kernel", "fast_reg"] is None
    tool(guest, "ping --loopback --count 1 --engine user", prefix=NOBODY)
    assert "--engine user" in tool(guest, "ping --loopback", 3, NOBODY)["error"]["next"]
    assert tool(guest, "list")["runs"] == []
    assert "rdma_krping" not in guest.read("/proc/modules")

    tool(guest, "ping --loopback --count 1")
    (siw,) = tool(guest, "devices siw0", prefix=NOBODY)["devices"]
    assert modes(siw)["kernel", "fast_reg"] and siw["read_inv"] and not siw["real_dma"]
    assert siw["limits"]["max_reg_pages"] > 0


@one_kernel
def test_unloading_ends_the_tool_with_that_cause(guest):
    job = start_endless(guest, "ping --loopback --json")
    guest.run("rmmod rdma_krping", check=True)
    assert report_of(job.wait(), 3)["error"]["reason"] == "unloading"


@one_kernel
@pytest.mark.parametrize("engine", ENGINES)
def test_ctrl_c_ends_an_endless_ping_with_a_summary(guest, engine):
    job = start_endless(guest, f"ping --loopback --engine {engine}")
    job.signal("INT")
    result = job.wait()
    assert result.rc == 0
    assert re.search(r"^[1-9]\d* pings? of 64 bytes.*\ntime min/p50/p99/max", result.out, re.M)


@one_kernel
def test_a_sweep_has_every_size_and_mode_and_its_strings_repeat_it(guest):
    report = tool(guest, "reg --loopback --device siw0 --size 4K..8K --mem-mode all --count 2")
    assert [(run["mem_mode"], run["size"]) for run in report["runs"]] == [
        (mode, size) for mode in ("fast_reg", "fmr", "local_dma_lkey") for size in (4096, 8192)]
    assert {skip["mem_mode"] for skip in report["skipped"]} == {
        "dma_mr", "mr", "rw", "mw", "reg_mr"}
    last = report["runs"][-1]
    (again,) = tool(guest, f"run '{last['options']}'")["runs"]
    assert (again["options"], again["bytes"]) == (last["options"], 2 * 8192)

    report = tool(guest, "ping --loopback --device siw0 --mem-mode all --count 1 --engine user")
    assert [run["mem_mode"] for run in report["runs"]] == ["mr", "reg_mr"]
    assert "window" in report["skipped"][-1]["reason"]


@one_kernel
def test_a_client_waits_for_a_late_server(guest):
    client = guest.start(f"krpingctl ping {guest.addr('siw')} --count 1 --wait 60 --json")
    guest.wait_until(lambda: guest.read("/proc/krping"))
    assert tool(guest, "serve --once")["runs"][0]["messages"] == 1
    report_of(client.wait(), 0)


@one_kernel
def test_a_sweep_says_that_a_server_took_one_run_only(guest):
    server = start_server(guest, "--once")
    report = tool(guest, f"bw {guest.addr('rxe')} --size 1..4 --count 1 --wait 0", rc=3)
    assert [run["ok"] for run in report["runs"]] == [True, False]
    assert "--once" in report["error"]["next"]
    report_of(server.wait(), 0)


@one_kernel
@pytest.mark.parametrize("engine", ENGINES)
def test_a_server_bounds_who_may_ask_and_for_how_much(guest, engine):
    server = start_server(guest, f"--engine {engine} --allow 192.0.2.0/24 --max-mem 4M")
    assert tool(guest, f"ping {guest.addr('siw')}", 3)["error"]["reason"] == "not_allowed"
    assert tool(guest, f"ping {guest.addr('rxe')} --size 8M", 3)["error"]["code"] == "ENOMEM"
    tool(guest, f"ping {guest.addr('rxe')} --count 1")
    end(server)


@one_kernel
def test_a_host_name_finds_its_rdma_address(guest):
    hosts = guest.read("/etc/hosts")
    guest.put("/etc/hosts", f"{hosts}127.0.1.1 me\n{guest.addr6('siw')} me\n".encode())
    try:
        (run,) = tool(guest, "ping me --loopback --count 1", prefix="RESOLV_MULTI=on")["runs"]
    finally:
        guest.put("/etc/hosts", hosts.encode())
    assert run["peer_addr"] == guest.addr6("siw")


@one_kernel
def test_wrong_data_and_slow_runs_exit_1(guest, faults):
    for line in ("bw --min-bandwidth 100Tbit/s", "lat --max-latency 1ns"):
        assert tool(guest, f"{line} --loopback --count 2", rc=1)["error"]["code"] == "too_slow"
    tool(guest, "lat --loopback --count 2 --max-latency 60s")
    faults.on("corrupt", op="write", offset=10)
    assert tool(guest, "ping --loopback", rc=1)["error"]["code"] == "EBADMSG"
    faults.off()
    faults.on("bad_rkey", op="read")
    error = tool(guest, "ping --loopback", rc=1)["runs"][0]["error"]
    assert (error["reason"], error["end"]) == ("completion_error", "server")
    assert (error["request"]["opcode"], error["request"]["status"]) == ("RDMA_READ", 10)


@one_kernel
def test_a_device_name_cannot_break_json_or_drive_the_terminal(guest):
    name = r"""$'a"\\\e[2J\xff'"""
    guest.run(f"rdma dev set rxe0 name {name}", check=True)
    try:
        for line in ("devices", f"ping --loopback --device {name} --count 1", "list --all",
                     f"ping --loopback --device {name} --count 1 --engine user"):
            shown = guest.run(f"krpingctl {line}", check=True)
            assert "[2J" in shown.out and not re.search("[\x1b\ufffd]", shown.out + shown.err)
        assert tool(guest, "devices")["devices"][0]["name"] == 'a"\\\x1b[2J\ufffd'
        assert "\x1b" not in guest.run("krpingctl devices none").err
    finally:
        guest.run(f"rdma dev set {name} name rxe0", check=True)
