# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The tracepoints show what the driver was given, and what it gave back."""

import re
from collections import Counter

import pytest

from lab.faults import VERBS
from lab.guest import parse_result
from procfs import write

pytestmark = pytest.mark.one_kernel


def trace(guest, provider, options):
    """The events of one run, each as its fields and its "name" and "text"."""
    lines = guest.run(f"""
        mount -t tracefs none /sys/kernel/tracing; cd /sys/kernel/tracing
        echo 1 > events/krping/enable
        {write(f'loopback,addr={guest.addr(provider)},{options}')}
        echo 0 > events/krping/enable; cat trace; echo > trace""", timeout=300, check=True).out
    return [parse_result(text) | {"name": name, "text": text}
            for name, text in re.findall(r"krping_(\w+): (.*)", lines)]


def named(events, name, pattern=""):
    return [event for event in events
            if event["name"] == name and re.search(pattern, event["text"])]


def requests(events):
    return Counter((event["qp"], event["id"]) for event in events)


def check_completions(events):
    """Each completion has its request, and each signalled request its completion."""
    sends, done = named(events, "post"), requests(named(events, "completion"))
    assert done <= requests(sends + named(events, "post_recv"))
    assert requests(send for send in sends if int(send["flags"], 0) & 2) <= done


def test_the_trace_of_a_ping(guest, provider):
    events = trace(guest, provider, "count=1,size=100")
    assert len(named(events, "cm_event", "event=connect request")) == 2
    assert len(named(events, "cm_event", "event=established")) == 4
    assert len(named(events, "create_qp", f"device={guest.device(provider)} .* err=0")) == 4
    keys = {event["key"] for event in named(events, "register", "iova=0x10000000 len=100 ")}
    assert len(keys) == 4
    assert {event["key"] for event in named(events, "post", "LOCAL_INV")} == keys
    read, = named(events, "post", "RDMA_READ addr=0x10000000 len=100 .* remote=0x10000000")
    assert {read["lkey"], read["rkey"]} < keys
    check_completions(events)


def test_the_trace_has_the_requests_that_rdma_rw_makes(guest):
    events = trace(guest, "siw", "rlat,mem_mode=rw,count=1,size=100")
    read, = named(events, "post", "RDMA_READ_WITH_INV")
    assert named(events, "register", f"qp={read['qp']} key={read['lkey']} ")


def test_the_trace_of_a_probe(guest):
    events = trace(guest, "rxe", "probe=setup:srq/reg:a:len=99/reg:x:len=99:rights=lwa/add:a:x/"
                                 "send:a:x:sges=3:rsges=2:imm/read:a:x")
    target, = named(events, "register", "len=99 page_size=4096 rights=0xb")
    assert named(events, "post", f"FETCH_AND_ADD .* len=8 .* rkey={target['key']}")
    assert named(events, "post", "SEND_WITH_IMM .* len=99 .* sges=3 ")
    assert named(events, "post_recv", f"len=99 lkey={target['key']} sges=2")
    read, = named(events, "post", "RDMA_READ")
    assert named(events, "completion", f"qp={read['qp']} id={read['id']} status=10 ")
    check_completions(events)


def test_the_trace_of_a_refusal(guest, faults):
    faults.on("refuse", verb=VERBS.index("post_send"), times=1)
    events = trace(guest, "rxe", "count=1")
    refused, = named(events, "refused", "queue=send err=-22")
    assert named(events, "post", f"qp={refused['qp']} id={refused['id']} SEND")


def test_the_trace_of_an_event(guest):
    events = trace(guest, "siw", "probe=reg:a:len=64/reg:x:len=64:rights=r/write:a:x")
    assert named(events, "async_event", "QP")
