# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Makes each call of a verb, or each allocation, fail in turn."""

import errno
import re

from lab import host, kbuild
from lab.faults import VERBS
from support.cases import LONG
from support.leaks import DEBUGFS
from support.procfs import PING, PROBE, VARIED, attempt, check_unharmed, loopback

IWARP_ONLY = {"listen", "connect", "accept"}
# A run does without these: it assumes the device's defaults, or polls on a timer.
DISPENSABLE = {"query_port", "req_notify_cq"}
# These are also called in teardown, where a failure changes nothing.
IN_TEARDOWN = {"modify_qp", "post_send", "post_recv", "poll_cq"}
DEEPEST = 32  # frames that the kernel's filter can search


def refusals(guest, faults, verb, options, each=LONG):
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


def is_clear(verb, options, ending):
    if ending.error:
        return verb not in DISPENSABLE and re.search("EINVAL|-22", ending.line)
    # To a probe, a refusal is something to report.
    return verb in DISPENSABLE | IN_TEARDOWN or options == PROBE


def check_refusals(guest, provider, faults, refused):
    """Takes the verb, the options and the ending of each run. Returns the verbs never refused."""
    faults.off()
    assert [f"{verb}: {ending.line}" for verb, options, ending in refused
            if not is_clear(verb, options, ending)] == []
    check_unharmed(guest, provider)
    called = set(VERBS) - (IWARP_ONLY if provider == "rxe" else set())
    return called - {verb for verb, *_ in refused}


def check_each_verb_may_fail(guest, provider, faults, options, each=LONG):
    spared = check_refusals(guest, provider, faults, [
        (verb, options, ending) for verb in VERBS
        for ending in refusals(guest, faults, verb, loopback(guest, provider, options), each)])
    assert options != PING or spared == {"create_srq"}


def check_each_call_stack_may_fail(guest, provider, faults):
    """Runs share most of their stacks, and a spin repeats one thousands of times."""
    refused = []
    faults.on("refuse", new_stacks=1, times=1)
    for options in VARIED:
        while True:
            ending = attempt(guest, loopback(guest, provider, options))
            values = faults.values("refuse")
            if values["hits"] == len(refused):
                break
            print(VERBS[values["verb"]], ending.line)
            refused.append((VERBS[values["verb"]], options, ending))
            faults.change("refuse", times=len(refused) + 1)
        assert not ending.error, ending.line
    assert check_refusals(guest, provider, faults, refused) == set()


def kernel_function(guest, name):
    """Its range of addresses. Reading /proc/kallsyms would take the guest a minute."""
    table = (guest.kernel.headers / "System.map").read_text()
    found = re.search(rf"^(\w+) [tT] {name}\n(\w+) ", table, re.M)
    return int(found[1], 16), int(found[2], 16)


def module_text(guest):
    sizes = host.run("size", "-A", kbuild.built(kbuild.KRPING, guest.kernel))
    start = int(guest.read("/sys/module/rdma_krping/sections/.text"), 16)
    return start, start + int(re.search(r"^\.text +(\d+)", sizes, re.M)[1])


class Allocator:
    """Fails the nth allocation that some code makes. `kind` is failslab or fail_page_alloc.

    The kernel fails a call when its count of calls is a multiple of `interval`. It neither shows
    nor resets that count, but the count stops at a failure, and so is known after each.
    """

    def __init__(self, guest, kind):
        self.guest, self.kind = guest, kind
        self.count = 0
        self.aimed_at = None

    def _set(self, **settings):
        for name, value in settings.items():
            self.guest.put(f"{DEBUGFS}/{self.kind}/{name.replace('_', '-')}", str(value).encode())

    def watch(self, callers, depth):
        """Counts the allocations that have an address in `callers` within `depth` frames."""
        # kmemleak has a pool to fall back on, so its own allocations would only waste runs.
        spared = kernel_function(self.guest, "__alloc_object")
        self._set(require_start=hex(callers[0]), require_end=hex(callers[1]),
                  reject_start=hex(spared[0]), reject_end=hex(spared[1]), stacktrace_depth=depth,
                  ignore_gfp_wait=0, verbose=0, times=0, probability=100)
        if self.kind == "fail_page_alloc":
            self._set(min_order=0, ignore_gfp_highmem=0)

    def fail(self, nth):
        self.aimed_at = self.count + nth
        self._set(interval=self.aimed_at, times=1)

    def has_failed(self):
        if self.guest.read(f"{DEBUGFS}/{self.kind}/times") != "0\n":
            return False
        # An interval of 1 is not counted.
        self.count = self.aimed_at if self.aimed_at > 1 else 0
        return True

    def rest(self):
        self._set(probability=0)

    def sweep(self, action, first=1, stride=1):
        """Yields what `action` returns with each allocation failing, until it makes too few."""
        nth = first
        while True:
            self.fail(nth)
            result = action()
            if not self.has_failed():
                break
            yield nth, result
            nth += stride
        # The count is unknown until this failure has come too.
        for _ in range(first + stride):
            action()
            if self.has_failed():
                return
        raise AssertionError(f"{self.kind} sees no allocation")
