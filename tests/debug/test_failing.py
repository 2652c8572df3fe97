# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Each allocation and each verb fails in turn. The error is clear, and nothing is left."""

from functools import partial

import pytest

import lab
from support.cases import LONG
from support.failing import (DEEPEST, Allocator, check_each_call_stack_may_fail,
                             check_each_verb_may_fail, kernel_function, module_text)
from support.procfs import PING, PROBE, RW, VARIED, attempt, check_unharmed, loopback

# Frames from the kernel's filter to the caller of the allocator.
OWN = {"failslab": 4, "fail_page_alloc": 8}


@pytest.fixture
def allocator(request, audit):
    """One for each guest, as it has to remember the kernel's count."""
    kept = audit.allocators.setdefault(request.param, Allocator(audit.guest, request.param))
    yield kept
    if not audit.guest.closed:
        kept.rest()


def sweep(guest, provider, allocator, runs, **steps):
    endings = []
    for options in runs:
        run = partial(attempt, guest, loopback(guest, provider, options))
        for nth, ending in allocator.sweep(run, **steps):
            print(options, nth, ending.line)
            endings.append(ending)
    allocator.rest()
    check_unharmed(guest, provider)
    assert any(ending.error == "ENOMEM" for ending in endings)
    return endings


@pytest.mark.parametrize("provider", lab.PROVIDERS if LONG else ["rxe"])
def test_each_verb_may_fail(guest, provider, faults):
    check_each_verb_may_fail(guest, provider, faults, PING, each=False)
    if LONG:
        check_each_call_stack_may_fail(guest, provider, faults)


@pytest.mark.parametrize("provider, allocator", [
    (provider, kind) for provider in lab.PROVIDERS for kind in OWN
    if LONG or (provider, kind) != ("siw", "fail_page_alloc")], indirect=["allocator"])
def test_each_allocation_of_ours_may_fail(guest, provider, allocator):
    allocator.watch(module_text(guest), OWN[allocator.kind])
    runs = VARIED if LONG else [RW if provider == "rxe" else PROBE]
    endings = sweep(guest, provider, allocator, runs, stride=1 if LONG else 5)
    # A run that passes had another way: a second attempt, smaller chunks, or another zone.
    assert [e.line for e in endings if e.error and "memory" not in e.line] == []


@pytest.mark.parametrize("allocator", ["failslab"], indirect=True)
def test_each_allocation_on_our_behalf_may_fail(guest, allocator):
    """Those of the RDMA core, the driver and the network, which may answer with any errno.

    siw does not survive this: see docs/reference/drivers.md.
    """
    allocator.watch(module_text(guest), DEEPEST)
    sweep(guest, "rxe", allocator, [PING], first=2, stride=1 if LONG else 97)


@pytest.mark.parametrize("allocator", ["failslab"], indirect=True)
def test_each_allocation_of_loading_may_fail(audit, guest, allocator):
    """When a load fails, busybox tries again by another system call, and that has to work."""
    def load():
        mark = guest.mark_log()
        guest.run("insmod /rdma_krping.ko && rmmod rdma_krping", timeout=300, check=True)
        return audit.not_freed(mark)

    assert audit.unload() == []
    allocator.watch(kernel_function(guest, "do_one_initcall"), DEEPEST)
    left = dict(allocator.sweep(load, stride=1 if LONG else 7))
    assert left and not any(left.values()), left
