# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A failure names the end, the step, the request as posted, and the likely cause."""

import errno
import json
import re

import pytest

from support import wire
from support.cases import MODES, one_kernel_if_short
from support.faulty_peer import Client, Peer
from support.procfs import errno_of, latest, latest_as, live, passes, run, serve, write
from support.random_faults import RESENT


def test_the_two_lines_with_damaged_data(guest, faults):
    faults.on("corrupt", op="write", offset=3 * 64 + 20, xor=0x01)
    server = serve(guest, "addr=192.0.2.1,port=9999,mem_mode=fastreg")
    client = guest.run(write("client,addr=192.0.2.1,port=9999,mem_mode=fastreg,count=100,validate"))
    assert errno_of(client) == errno_of(server.wait()) == "EBADMSG"
    # Byte 20 of ping 3 is the eighth of its filler, which starts at D.
    for outcome in latest(guest, 2):
        assert (outcome.reason, outcome.failed_end) == ("bad_data", "client")
        assert re.search("data mismatch! 1 of 64 bytes .* message 3, .* offset 20: expected "
                         "4b 4c 4d 4e 4f 50 51 52, found 4a 4c 4d 4e 4f 50 51 52", outcome.message)


@pytest.mark.one_kernel
@pytest.mark.parametrize("kind, op, end", [
    ("ping", "read", "server"), ("ping", "write", "client"), ("fr", "read", "server"),
    ("bw", "write", "server"), ("bw,op=read", "read", "client"), ("bw,op=send", "send", "server"),
    ("wlat", "write", "server"), ("rlat", "read", "client"), ("lat,op=send", "send", "server"),
])
def test_every_kind_of_run_finds_a_wrong_byte(guest, provider, faults, kind, op, end):
    offset = 0 if kind == "fr" else 7000
    faults.on("corrupt", op=op, offset=offset)
    outcome = run(guest, f"loopback,addr={guest.addr(provider)},{kind},size=9000,count=5,validate")
    assert (outcome.reason, outcome.failed_end) == ("bad_data", end)
    assert re.search(rf" 1 of \d+ bytes .* message 0, .* offset {offset}:", outcome.message)


@pytest.mark.one_kernel
def test_a_lost_page_is_not_called_scattered_damage(guest, faults):
    faults.on("list_chunk")
    outcome = run(guest, "loopback,addr=192.0.2.1,bw,size=512K,count=1,validate")
    assert re.search(r"40\d\d bytes in a row are wrong", outcome.message), outcome.message


@pytest.mark.one_kernel
def test_every_mode_finds_a_wrong_last_byte(guest, provider, faults):
    for mode in MODES:
        faults.on("corrupt", op="read", offset=299999)
        outcome = run(guest, f"loopback,addr={guest.addr(provider)},mem_mode={mode},size=300000,"
                             "count=1,validate")
        assert outcome.reason == "bad_data" and "offset 299999:" in outcome.message, mode


@pytest.mark.parametrize("nth, request_", [
    (1, r"RDMA_READ of 5000 bytes at 0x10000000 lkey 0x\w+ "
        r"\[local read, local write\] from 0x10000000 rkey 0x\w+ \[local read, remote read\]"),
    (2, r"RDMA_WRITE of 5000 bytes at 0x10000000 lkey 0x\w+ \[local read\] "
        r"to 0x10000000 rkey 0x\w+ \[local read, local write, remote write\]"),
], ids=("read", "write"))
def test_both_ends_name_the_request_and_not_the_completions_opcode(guest, faults, nth, request_):
    faults.on("bad_rkey", nth=nth)
    faults.on("wrong_opcode", vendor_err=0x88)
    server = serve(guest, "addr=192.0.2.1")
    client = run(guest, "client,addr=192.0.2.1,size=5000,count=5")
    assert client.error == errno_of(server.wait()) == "EIO"
    for outcome in (client, latest_as(guest, "server")):
        assert (outcome.reason, outcome.failed_end) == ("completion_error", "server")
        assert re.match(rf"server, while [^:]+: {request_} .*remote access error \(status 10, "
                        r"vendor error 0x88\): .*peer's key", outcome.message)


@pytest.mark.parametrize("kind, end, opcode", [
    ("rlat", "client", "RDMA_READ"), ("bw", "client", "RDMA_WRITE"),
    ("wlat", "client", "RDMA_WRITE"), ("ping", "server", "RDMA_READ"),
    ("bw,mem_mode=rw", "client", "RDMA_WRITE"),
])
def test_a_refused_access_is_named_even_where_the_driver_hides_it(guest, provider, faults, kind,
                                                                  end, opcode):
    """On siw the connection just ends, and a refused WRITE completes as a success."""
    faults.on("bad_rkey")
    outcome = run(guest, f"loopback,addr={guest.addr(provider)},{kind},count=5")
    assert (outcome.error, outcome.failed_end) == ("EIO", end), outcome.message
    assert outcome.reason in ("completion_error", "request_flushed"), outcome.message
    assert f": {opcode} of 64 bytes at 0x" in outcome.message


@pytest.mark.one_kernel
def test_a_peer_is_not_told_kernel_addresses(guest, faults):
    faults.on("bad_rkey")
    server = serve(guest, "addr=192.0.2.1,mem_mode=local_dma_lkey")
    client = run(guest, "client,addr=192.0.2.1,count=1")
    server.wait()
    assert "at 0xffff" in latest_as(guest, "server").message
    assert "RDMA_READ of 64 bytes at (withheld) lkey (withheld) " in client.message


@pytest.mark.one_kernel
def test_a_value_is_withheld_by_name_and_never_from_a_loopback_run(guest, faults):
    def request(line):
        faults.on("bad_rkey")
        done = guest.run(f"krpingctl ping {line} --mem-mode dma --local-dma-lkey --json")
        return json.loads(done.out)["runs"][0]["error"]["request"]

    assert request("192.0.2.1 --loopback")["addr"].startswith("0xffff")
    server = serve(guest, "addr=192.0.2.1")
    told = request("192.0.2.1")
    server.wait()
    assert (told["addr"], told["lkey"]) == (None, None)


@pytest.mark.one_kernel
def test_a_receive_fails_in_the_step_that_waits_for_it(guest):
    server = serve(guest, f"addr={guest.addr('siw')},timeout=60")
    with Peer(guest, "siw") as peer:
        client = Client(peer).join(test=wire.PING, op=0)
        client.data.receive(wire.BEAT)
        client.data.raw(bytes(3000))
        client.verdict()
        client.control.send(wire.RESULT, wire.result(errno.ECONNRESET, b"broke", certainty=1))
        server.wait()
    outcome = latest(guest)[0]
    assert re.match("server, while waiting [^:]+: RECV", outcome.message), outcome.message
    assert "rping" not in outcome.next


@pytest.mark.one_kernel
def test_rdma_rw_does_not_name_a_kernel_address_as_its_sink(guest, faults):
    faults.on("bad_rkey")
    outcome = run(guest, f"loopback,addr={guest.addr('siw')},rlat,mem_mode=rw,count=1")
    assert "RDMA_READ_WITH_INV of 64 bytes at 0x10000000 " in outcome.message


@pytest.mark.one_kernel
@pytest.mark.parametrize("kind, op, nth", [
    ("rlat", "read", 1), ("rlat", "read", 50), ("ping", "read", 50), ("bw,op=read", "read", 50),
    ("lat,op=send", "recv", 50), ("bw,op=read,qps=2", "read", 50)])
def test_stopping_an_endless_run_that_has_just_stalled_is_no_pass(guest, faults, kind, op, nth):
    faults.on("lose_completions", op=op, nth=nth, times=0)
    job = guest.start(f"trap : INT; {write(f'loopback,addr=192.0.2.1,{kind},timeout=600')}")
    guest.wait_until(lambda: faults.hits("lose_completions"))
    job.signal("INT")
    assert job.wait().rc
    guest.wait_until(lambda: not live(guest))
    outcome = latest(guest)[0]
    assert outcome.error == "ETIMEDOUT", outcome.message
    if kind == "rlat":
        assert outcome.reason == "no_completion" and "RDMA_READ" in outcome.message
    else:
        assert outcome.reason in ("no_completion", "no_progress"), outcome.message


@one_kernel_if_short
def test_a_registration_that_rxe_repeats_is_named(pair):
    near, far = pair
    server = serve(far, "timeout=60")
    near.run("tc qdisc add dev eth0 root netem delay 200ms reorder 100% gap 9", check=True)
    try:
        outcome = run(near, f"client,addr={far.addr('rxe')},bw,reg_per_io,size=16K,count=8,"
                            "txdepth=8,timeout=8")
        # Deleting the queue would drop the client's farewell.
        served = server.wait()
    finally:
        near.run("tc qdisc del dev eth0 root", check=True)
    assert RESENT in outcome.message and errno_of(served)
    assert int(near.read("/sys/class/infiniband/rxe0/ports/1/hw_counters/completer_retry_err"))


def test_lost_completions_end_the_run_and_the_next_one_works(guest, provider, faults):
    faults.on("lose_completions", op="read", times=0)
    outcome = run(guest, f"loopback,addr={guest.addr(provider)},rlat,count=5,timeout=2")
    assert (outcome.error, outcome.reason) == ("ETIMEDOUT", "no_completion")
    assert outcome.failed_end == "client" and re.search(r"RDMA_READ .* 2 s\b", outcome.message)

    for op, words in (("send", "the peer has received it"), ("recv", "both ends are on this host")):
        faults.on("lose_completions", op=op, times=0)
        outcome = run(guest, f"loopback,addr={guest.addr(provider)},timeout=1")
        assert outcome.reason == "no_completion" and words in outcome.message, outcome.message
    faults.off()
    passes(guest, f"loopback,addr={guest.addr(provider)},count=1")
