# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""One guest for all tests, since a boot and an audit each take long under the checkers."""

import re

import pytest

import lab
from lab import coverage, health
from lab.kernels import DEBUG
from support.leaks import Audit

# See docs/reference/drivers.md. It needs a connection that ends in siw's handshake.
SIW_LOCK = re.compile(r"became SOFTIRQ-irq-unsafe at:\n(.*\n){1,3} +siw_cm_llp_state_change")


@pytest.fixture(scope="session")
def audited(kernel):
    """Gives the audit of a live guest. Bus mode is what makes DMA debugging see anything."""
    if kernel.name != DEBUG:
        pytest.exit("these tests need --kernel=debug", 2)
    coverage.forget()
    audits = []

    def current():
        if not audits or audits[-1].guest.closed:
            audits.append(Audit(lab.boot(kernel, lab.BOUNCING)))
        return audits[-1]

    yield current
    if audits and not audits[-1].guest.closed:
        with audits[-1].guest as guest:
            assert audits[-1].close_books() + audits[-1].unreferenced() == []
            coverage.collect(guest)


@pytest.fixture
def audit(request, audited, watch):
    current = audited()
    guest, = watch([current.guest])
    mark = guest.mark_log()
    yield current
    # A guest whose kernel has complained is about to be closed, and its counts would go with it.
    if not guest.closed and health.complaints(guest.log_since(mark)):
        coverage.collect(guest)
        if SIW_LOCK.search(guest.log_since(mark)):
            request.node.add_marker(pytest.mark.kernel_complains("SOFTIRQ-unsafe lock order"))
            assert current.leftovers() + current.unload() + current.unreferenced() == []


@pytest.fixture
def guest(audit):
    return audit.guest
