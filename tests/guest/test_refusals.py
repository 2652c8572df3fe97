# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Each verb fails in turn, in set-up, mid-run and in teardown."""

import errno
import itertools
import re

import pytest

import wire
from faulty_peer import Client, Peer
from lab.faults import VERBS
from procfs import errno_of, serve
from quick import PARAMETERS, PING, PROBE, VARIED, WHOLE, attempt, check_unharmed, loopback

IWARP_ONLY = {"listen", "connect", "accept"}
# A run does without these: it assumes the device's defaults, or polls on a timer.
DISPENSABLE = {"query_port", "req_notify_cq"}
# These are also called in teardown, where a failure changes nothing.
IN_TEARDOWN = {"modify_qp", "post_send", "post_recv", "poll_cq"}


def refusals(guest, faults, verb, options, each=WHOLE):
    """Yields the ending of a run for each call of the verb, or for calls 1, 4, 16..."""
    nth = 1
    while True:
        faults.on("refuse", verb=VERBS.index(verb), errno=errno.EINVAL, nth=nth, times=1)
        ending = attempt(guest, options)
        if not faults.hits("refuse"):
            assert not ending.error, ending.line
            return
        print(verb, nth, ending.line)
        yield ending
        nth = nth + 1 if each else nth * 4


@pytest.mark.one_kernel
@pytest.mark.parametrize("options", VARIED if WHOLE else [PING])
def test_each_verb_may_fail(guest, provider, faults, options):
    unclear, struck = [], set()
    for verb in VERBS:
        for ending in refusals(guest, faults, verb, loopback(guest, provider, options)):
            struck.add(verb)
            if not ending.error:
                # To a probe, a refusal is something to report.
                clear = verb in DISPENSABLE | IN_TEARDOWN or options == PROBE
            else:
                clear = verb not in DISPENSABLE and re.search("EINVAL|-22", ending.line)
            if not clear:
                unclear.append(f"{verb}: {ending.line}")
    faults.off()
    assert unclear == []
    if options == PING:
        assert set(VERBS) - struck == {"create_srq"} | (IWARP_ONLY if provider == "rxe" else set())
    check_unharmed(guest, provider)


@pytest.mark.one_kernel
def test_a_queue_pair_that_will_not_come_up_is_named_at_either_end(guest, faults):
    endings = refusals(guest, faults, "modify_qp", loopback(guest, "rxe", PING), each=True)
    failures = [ending.line for ending in endings if ending.error]
    faults.off()
    assert failures and [line for line in failures if "EINVAL" not in line] == []


@pytest.mark.one_kernel
def test_a_server_that_cannot_post_its_result_has_not_passed(guest, faults):
    with Peer(guest, "rxe") as peer:
        for nth in itertools.count(1):
            server = serve(guest, f"addr={guest.addr('rxe')},timeout=60")
            client = Client(peer).stream()
            client.control.send(wire.RESULT, wire.result())
            faults.on("refuse", verb=VERBS.index("post_send"), nth=nth, times=0)
            client.data.send(wire.STATUS, wire.status(sent=1, last=True))
            error = errno_of(server.wait())
            faults.off()
            if not error:
                break
            assert error == "EIO"
        assert nth > 1 and not client.verdict().error


@pytest.mark.one_kernel
def test_a_probes_regions_count_against_the_budget(guest):
    guest.put(f"{PARAMETERS}/max_mem_mb", b"4")
    few, many = (attempt(guest, loopback(guest, "siw", f"probe=make:what=mrs:n={count}:pages=256"))
                 for count in (10, 1000))
    guest.put(f"{PARAMETERS}/max_mem_mb", b"0")
    assert not few.error
    assert many.error == "ENOMEM" and "max_mem_mb" in many.line
    check_unharmed(guest, "siw")
