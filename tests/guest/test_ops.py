# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Atomics and immediate data on real verbs. tests/unit/session/stream_test.cpp has their faults."""

import pytest

from support.cases import one_kernel_if_short
from support.procfs import all_pass, held, run, serve
from support.tool import tool

OPS = ("op=add", "op=cas", "op=write,imm,size=5001", "op=send,imm,size=5001")
SHAPE = "count=40,txdepth=8"


@one_kernel_if_short
def test_each_runs_in_every_mode_that_has_it(bus_guest):
    strings = [f"loopback,addr={bus_guest.addr('rxe')},{kind},{op},{SHAPE},{memory}"
               for op in OPS for kind in ("bw", "bw,duplex,validate", "lat,validate")
               for memory in ("mem_mode=fast_reg", "mem_mode=mr,peer_mem_mode=fmr")]
    strings += [f"loopback,addr={bus_guest.addr('rxe')},bw,{op},{SHAPE},validate,{memory}"
                for op in OPS for memory in ("mem_mode=dma_mr,peer_mem_mode=local_dma_lkey",
                                             "reg_per_io")]
    for options, outcome in zip(strings, all_pass(bus_guest, strings)):
        assert outcome.messages == (80 if "duplex" in options else 40), options
        assert outcome.bytes == outcome.messages * (5001 if "imm" in options else 8), options
    assert held(bus_guest) == []


@pytest.mark.one_kernel
def test_the_engines_agree_on_operands_and_byte_order(guest):
    addr = guest.addr("rxe")
    server = serve(guest, f"addr={addr},persist")
    for flags, sample in (("--op add", "a whole atomic"), ("--op cas", "a whole atomic"),
                          ("--imm", "half a round trip"), ("--op send --imm", "half a round trip")):
        line = f"{addr} --engine user {flags} --count 30 --validate"
        assert tool(guest, f"bw {line} --duplex --mem-mode mw")["runs"][0]["messages"] == 60
        assert tool(guest, f"lat {line}")["runs"][0]["latency_of"] == sample
    server.signal("INT")
    server.wait()


@pytest.mark.one_kernel
@pytest.mark.parametrize("op, words", [("op=cas", "siw0 has no atomics"),
                                       ("imm", "siw0 cannot post RDMA_WRITE_WITH_IMM"),
                                       ("op=send,imm", "siw0 cannot post SEND_WITH_IMM")])
def test_siw_is_refused_by_name(guest, op, words):
    options = f"loopback,addr={guest.addr('siw')},bw,{op},count=5"
    outcome = run(guest, options)
    assert outcome.reason == "unsupported" and words in outcome.message
    error = tool(guest, f"run {options} --engine user", rc=3)["error"]
    assert error["reason"] == "unsupported" and words in error["message"]
