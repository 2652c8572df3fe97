# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Every kind of run in every memory mode, and proof that each mode takes its own path."""

import itertools
import re

import pytest

from support.cases import KINDS, MODES, long_only, makes_sense, one_kernel_if_short
from support.procfs import all_pass, check_every_mode_between, held, latest_as, passes, run, serve


def check_matrix(guest, addr):
    # More messages than slots, so that every slot is used again.
    strings = [f"loopback,addr={addr},mem_mode={mode},{kind},size=5001,count=20,txdepth=4,validate"
               for mode in MODES for kind in KINDS if makes_sense(mode, kind)]
    for options, outcome in zip(strings, all_pass(guest, strings)):
        assert outcome.messages == (40 if "duplex" in options else 20), options
        assert outcome.peer_messages == outcome.messages, options
        assert outcome.peer_mem_mode == ("rw" if outcome.test == "io" else outcome.mem_mode)
        assert outcome.emulated == (outcome.mem_mode == "fmr")
        assert ",fr," in options or outcome.bytes == outcome.messages * 5001, options
    assert held(guest) == []
    guest.run("rmmod rdma_krping", check=True)


def test_mode_matrix(guest, provider):
    check_matrix(guest, guest.addr(provider))


@one_kernel_if_short
def test_mode_matrix_with_bounce_buffers(bus_guest):
    check_matrix(bus_guest, bus_guest.addr("rxe"))


@one_kernel_if_short
def test_large_buffers_with_bounce_buffers(bus_guest):
    all_pass(bus_guest, [f"loopback,addr={bus_guest.addr('rxe')},mem_mode={mode},{kind},validate,"
                         "size=2200001,count=2" for mode in MODES for kind in ("ping", "bw")])


@one_kernel_if_short
def test_every_mode_between_two_guests(pair, provider):
    check_every_mode_between(*pair, provider, "size=20000,count=10")


@pytest.mark.one_kernel
def test_the_ends_may_differ(guest, provider):
    pairs = list(itertools.permutations(MODES, 2))
    outcomes = all_pass(guest, [
        f"loopback,addr={guest.addr(provider)},mem_mode={ours},peer_mem_mode={theirs},"
        "size=300001,count=2,validate" for ours, theirs in pairs])
    assert [(o.mem_mode, o.peer_mem_mode) for o in outcomes] == pairs


COUNTED = ("regs", "invs", "remote_invs", "read_invs", "global_key_uses", "dma_lkey_uses",
           "rw_ctxs", "fmr_batches", "stale_keys_max")
FRESH = dict(regs=80, invs=80)
POOLED = dict(FRESH, fmr_batches=3, stale_keys_max=32)
GLOBAL = dict(global_key_uses=80)
# 40 pings, of two exposures at each end: options, the client's counts, the server's on rxe and siw.
PATHS = [
    ("mem_mode=fast_reg", FRESH, FRESH, FRESH),
    ("mem_mode=dma_mr", GLOBAL, GLOBAL, GLOBAL),
    ("mem_mode=fmr", POOLED, POOLED, POOLED),
    ("mem_mode=local_dma_lkey", FRESH, dict(dma_lkey_uses=80),
     dict(dma_lkey_uses=40, regs=40, invs=40)),
    ("mem_mode=mr", dict(regs=2), dict(regs=1), dict(regs=1)),
    ("mem_mode=rw", FRESH, dict(rw_ctxs=80), dict(rw_ctxs=80, regs=40, invs=40, read_invs=40)),
    ("mem_mode=dma_mr,local_dma_lkey", GLOBAL, dict(dma_lkey_uses=80),
     dict(dma_lkey_uses=40, global_key_uses=40)),
    ("server_inv", dict(FRESH, remote_invs=80), FRESH, FRESH),
    ("read_inv", FRESH, None, dict(FRESH, read_invs=40)),
]


@pytest.mark.parametrize("options, client, on_rxe, on_siw", PATHS, ids=[row[0] for row in PATHS])
def test_a_mode_takes_its_own_path(guest, provider, faults, options, client, on_rxe, on_siw):
    server = on_rxe if provider == "rxe" else on_siw
    faults.on("count")
    outcome = run(guest, f"loopback,addr={guest.addr(provider)},count=40,validate,{options}")
    if server is None:
        assert outcome.reason == "unsupported" and "iWARP" in outcome.message
        return
    assert outcome.result == "pass", outcome.message
    for prefix, expected in (("", client), ("peer_", server)):
        counts = {key: int(outcome[prefix + key]) for key in COUNTED}
        assert {key: n for key, n in counts.items() if n} == expected

    # The device must have seen what the results claim.
    def both(key):
        return client.get(key, 0) + server.get(key, 0)
    seen = faults.values("count")
    assert seen["reg_mr"] == both("regs")
    assert seen["send_with_inv"] == both("remote_invs")
    assert seen["read_with_inv"] == both("read_invs")
    assert seen["local_inv"] == both("invs") - both("remote_invs") - both("read_invs")
    assert seen["global_rkey"] == (80 if "dma_mr" in options else 0)
    assert seen["send_other_key"] == seen["recv_other_key"] == 0


@pytest.mark.one_kernel
def test_fast_reg_gives_the_least_rights(guest, provider, faults):
    faults.on("count")
    passes(guest, f"loopback,addr={guest.addr(provider)},count=10")
    seen = faults.values("count")
    assert seen["reg_remote_read"] == 10
    assert seen["reg_remote_write"] == (20 if provider == "siw" else 10)


@pytest.mark.one_kernel
def test_a_read_sink_has_remote_write_on_iwarp(guest, faults):
    faults.on("sink_rights")
    all_pass(guest, [f"loopback,addr={guest.addr('siw')},mem_mode={mode},{kind},count=3,validate"
                     for mode in MODES for kind in ("ping", "ping,local_dma_lkey", "rlat")])


@pytest.mark.one_kernel
def test_benchmarks_register_once_unless_told_otherwise(guest, provider):
    start = f"loopback,addr={guest.addr(provider)},count=300,"
    once, each, timed, loop = all_pass(guest, [start + kind for kind in (
        "bw", "bw,reg_per_io", "rlat,reg_per_io", "fr,size=64K")])
    assert (once.regs, once.invs, once.write_msgs) == (1, 1, 300)
    assert (each.regs, each.invs, each.peer_regs) == (300, 300, 1)
    assert (timed.regs, timed.invs, timed.read_msgs) == (300, 300, 300)
    assert 0 < timed.lat_min_ns <= timed.lat_p50_ns <= timed.lat_p99_ns <= timed.lat_max_ns
    assert (loop.regs, loop.invs) == (300, 300)
    assert 300 * 65536 // 3 < loop.bytes < 300 * 65536 * 2 // 3


@pytest.mark.one_kernel
def test_read_inv_in_a_benchmark(guest):
    outcome = passes(guest, f"loopback,addr={guest.addr('siw')},bw,op=read,reg_per_io,read_inv,"
                            "peer_mem_mode=dma_mr,size=1200001,count=5,validate")
    assert outcome.regs == outcome.invs == outcome.read_invs == 10


@pytest.mark.one_kernel
def test_inline(guest, provider, faults):
    faults.on("count")
    start = f"loopback,addr={guest.addr(provider)},inline,validate,count=10,"
    all_pass(guest, [start + "bw", start + "lat,op=send"])
    assert faults.values("count")["inline"] == 30
    assert run(guest, start + "bw,size=1M").error == "EOPNOTSUPP"


@pytest.mark.one_kernel
def test_sizes_around_the_boundaries(guest, provider):
    sizes = (1, 2, 13, 64, 65, 4095, 4096, 4097, 262145, 1 << 20, (2 << 20) + 1)
    kinds = ("ping", "ping,mem_mode=dma_mr", "bw,op=read,mem_mode=rw", "wlat",
             "bw,op=send,peer_mem_mode=dma_mr")
    cases = list(itertools.product(sizes, kinds))
    outcomes = all_pass(guest, [
        f"loopback,addr={guest.addr(provider)},{kind},size={size},count=2,txdepth=2,validate"
        for size, kind in cases])
    assert [outcome.bytes for outcome in outcomes] == [2 * size for size, _ in cases]


@pytest.mark.one_kernel
def test_a_send_of_more_pieces_than_receives(guest):
    """136 pieces, which is past the receive queue and past one message of keys."""
    all_pass(guest, [f"loopback,addr={guest.addr('siw')},mem_mode=dma_mr,{kind},size=34M,count=2,"
                     "txdepth=1,validate" for kind in ("lat,op=send", "bw,op=read")])


@pytest.mark.one_kernel
@long_only
def test_one_gibibyte(high_guest):
    outcome = passes(high_guest, f"loopback,addr={high_guest.addr('siw')},size=1G,count=1,validate",
                     timeout=900)
    assert (outcome.bytes, outcome.regs, outcome.peer_read_msgs) == (1 << 30, 2048, 1024)


@pytest.mark.parametrize("place", ("low", "high"))
@one_kernel_if_short
def test_place(high_guest, place):
    for outcome in all_pass(high_guest, [
            f"loopback,addr={high_guest.addr('rxe')},mem_mode={mode},place={place},size=64K,"
            "count=2,validate" for mode in MODES]):
        edges = (outcome.dma_first, outcome.dma_last, outcome.peer_dma_first, outcome.peer_dma_last)
        assert all(edge and (edge >= 1 << 32) == (place == "high") for edge in edges), outcome


@pytest.mark.one_kernel
def test_place_is_refused_where_the_device_would_see_another_address(bus_guest):
    bounced = run(bus_guest, f"loopback,addr={bus_guest.addr('rxe')},place=high,count=1")
    assert bounced.reason == "unsupported" and re.search("place=high.* 0x", bounced.message)
    software = run(bus_guest, f"loopback,addr={bus_guest.addr('siw')},place=low,count=1")
    assert software.reason == "unsupported" and "software device" in software.message


@pytest.mark.one_kernel
@pytest.mark.parametrize("server, client, mode", [
    ("", "mem_mode=fmr", "fmr"),
    ("", "mem_mode=dma_mr", "fast_reg"),
    ("", "mem_mode=fmr,peer_mem_mode=rw", "rw"),
    ("mem_mode=mr", "peer_mem_mode=dma_mr", "mr"),
    ("bw,duplex,size=7,count=1,src_addr=192.0.2.9", "", "fast_reg"),
])
def test_whose_options_govern_the_server(guest, server, client, mode):
    job = serve(guest, f"addr=192.0.2.1,{server}")
    outcome = passes(guest, f"client,addr=192.0.2.1,count=3,size=100,{client}")
    assert job.wait().rc == 0
    served = latest_as(guest, "server")
    assert outcome.peer_mem_mode == served.mem_mode == mode
    assert (served.test, served.messages, served.size) == ("ping", 3, 100)


@pytest.mark.one_kernel
@pytest.mark.parametrize("asked, error", [("dma_mr", "EPERM"), ("mw", "EOPNOTSUPP")])
def test_a_client_cannot_have_every_mode(guest, asked, error):
    mark = guest.mark_log()
    job = serve(guest, "addr=192.0.2.1")
    outcome = run(guest, f"client,addr=192.0.2.1,count=1,peer_mem_mode={asked}")
    assert (outcome.error, outcome.failed_end) == (error, "server")
    assert job.wait().rc
    assert "unsafe global rkey" not in guest.log_since(mark)


@pytest.mark.one_kernel
def test_no_mode_refills_pages_that_siw_has_lent_to_tcp(pair):
    """On a slow link, TCP reads them long after the WRITE has completed."""
    near, far = pair
    near.run("tc qdisc add dev eth1 root netem delay 20ms", check=True)
    try:
        for mode, kind in itertools.product(MODES, ("bw,duplex,txdepth=1", "wlat")):
            server = serve(near, f"addr={near.addr('siw')},mem_mode={mode}")
            passes(far, f"client,addr={near.addr('siw')},{kind},size=70000,count=6,validate")
            server.wait()
    finally:
        near.run("tc qdisc del dev eth1 root", check=True)
