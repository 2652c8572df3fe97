# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The final audit, and proof that each checker would have spoken. It ends the guest."""

import re

import pytest

from lab import health, host, kbuild
from lab.faults import FOLDER

REPORTS = {
    # First, since KASAN's report turns lockdep off.
    "lockdep": "WARNING: possible circular locking dependency detected",
    "kasan": "BUG: KASAN: slab-out-of-bounds in kasan",
    "ubsan": "UBSAN: shift-out-of-bounds in .*tripwire.c",
    "atomic_sleep": "BUG: sleeping function called from invalid context at .*tripwire.c",
    "dma": "DMA-API: .*krp_tripwire.* sync DMA memory (outside|it has not) allocated",
}


def test_the_module_is_instrumented(kernel, guest):
    needs = host.run("nm", "--undefined-only", kbuild.built(kbuild.KRPING, kernel))
    for checker in ("__asan_", "__ubsan_", "mutex_lock_nested", "__might_sleep"):
        assert checker in needs


@pytest.mark.kernel_complains(*REPORTS.values(), "suspected memory leak", r"WARNING: .*dma/debug")
def test_nothing_is_left_and_each_checker_is_live(audit, guest):
    assert audit.close_books() == []

    guest.put(f"{FOLDER}/tripwire/kmemleak", b"1")
    leaks = audit.unreferenced()
    assert leaks
    others = [leak for leak in leaks if not re.search(r"kmemleak\+\S+ \[krp_faults\]", leak)]
    assert not others, "".join(others)

    for name, report in REPORTS.items():
        mark = guest.mark_log()
        guest.put(f"{FOLDER}/tripwire/{name}", b"1")
        assert re.search(report, "\n".join(health.complaints(guest.log_since(mark)))), name
    assert audit.leftover_mappings() == 1
    assert audit.resting() == ["lockdep is off"]
