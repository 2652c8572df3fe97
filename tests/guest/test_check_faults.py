# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""krpingctl check finds each bug of the fault module, and its reproducer shows that bug alone.

To save time, each check runs only the cases named here. LONG=1 runs them all each time.
"""

import errno
import json
from fnmatch import fnmatch

import pytest

from lab.faults import FOLDER, VERBS
from support.bugs import FOUND_BY, ON_SIW
from support.cases import LONG, MODES
from support.check import stock_failures, stock_notes

pytestmark = pytest.mark.one_kernel

DANGEROUS = {"events/cq-overflow"}
# Storage would meet these, though the cases that play its own sequences do not.
BREAK_STORAGE = {"ring_wrap", "stale_page", "length_16", "key_wrap", "first_page", "lazy_local_inv"}
RUNGS = ["query", "pd", "cq", "qp", "connect", "send", "registration", "rdma"]
# These have tests of their own, here or with the runs.
OTHERS = {"dma_4g", "corrupt", "bad_rkey", "lose_completions", "wrong_opcode", "sink_rights",
          "adapter", "count", "exercise", "refuse", "tripwire"}


def check(guest, provider, *globs):
    only = "" if LONG else " ".join(f"--only '{glob}'" for glob in globs)
    if DANGEROUS.intersection(globs):
        only = f"--dangerous --only {' --only '.join(globs)}"
    run = guest.run(f"krpingctl check {guest.device(provider)} --json {only}", timeout=600)
    assert run.rc in (0, 1), run.out + run.err
    return run.rc, json.loads(run.out)


def names_with(verdicts, guest, provider, *globs):
    cases = check(guest, provider, *globs)[1]["cases"]
    return {case["name"] for case in cases if case["verdict"] in verdicts}


def assert_found(guest, faults, provider, glob, fault, **settings):
    faults.on(fault, **settings)
    status, report = check(guest, provider, glob)
    # A whole check may stop at the ladder.
    cases = [case for case in report["cases"]
             if fnmatch(case["name"], glob) or case["name"].startswith("ladder/")]
    failed = [case for case in cases if case["verdict"] == "fail"]
    assert failed and status == 1, f"{faults.hits(fault)} hits, and yet {cases}"

    reproduce = f"krpingctl run '{failed[0]['reproduce']}'"
    faults.on(fault, **settings)
    faulty = guest.run(reproduce)
    assert faulty.rc == 1, faulty.out + faulty.err
    faults.off()
    guest.run(reproduce, check=True)
    return report


def test_every_fault_is_tried(guest, faults):
    assert set(guest.run(f"ls {FOLDER}", check=True).out.split()) == OTHERS | set(FOUND_BY)


@pytest.mark.parametrize("fault", FOUND_BY)
def test_check_finds(guest, faults, fault):
    report = assert_found(guest, faults, "siw" if fault in ON_SIW else "rxe", FOUND_BY[fault],
                          fault)
    if fault in BREAK_STORAGE:
        assert report["devices"][0]["storage"] == {"NVMe-oF": "no", "NFS/RDMA": "no"}


@pytest.mark.parametrize("verb, rung", [
    ("alloc_pd", "pd"), ("create_cq", "cq"), ("create_qp", "qp"), ("modify_qp", "connect"),
    ("post_send", "send"), ("alloc_mr", "registration"), ("map_mr_sg", "registration")])
def test_the_ladder_stops_at_the_rung_that_breaks(guest, faults, verb, rung):
    faults.on("refuse", verb=VERBS.index(verb), errno=errno.EINVAL)
    status, report = check(guest, "rxe", "*")
    assert status == 1 and [cause["cases"] for cause in report["causes"]] == [[f"ladder/{rung}"]]
    below = RUNGS.index(rung)
    verdicts = [case["verdict"] for case in report["cases"]]
    assert verdicts[:below] == ["pass"] * below and set(verdicts[below + 1:]) == {"skip"}
    assert report["cases"][-1]["detail"] == f"not tried, as ladder/{rung} fails"
    assert guest.run(f"krpingctl run '{report['causes'][0]['reproduce']}'").rc == 1


def test_the_ladder_tells_why_a_chosen_case_cannot_connect(guest, faults):
    faults.on("refuse", verb=VERBS.index("create_cq"), errno=errno.EINVAL)
    assert names_with({"fail"}, guest, "rxe", "transfer/empty") == {"ladder/cq"}


@pytest.mark.parametrize("fault, cause", [
    ("first_page", "data is wrong, with bytes beyond a region's first page"),
    ("sign_extend", "a valid request fails, with a region that starts between 2^31 and 2^32")])
def test_one_bug_is_one_cause(guest, faults, fault, cause):
    faults.on(fault)
    report = check(guest, "rxe", "address", "layout", "transfer", "storage")[1]
    stock = stock_failures(guest, "rxe") | stock_notes(guest, "rxe")
    assert [one["cause"] for one in report["causes"] if set(one["cases"]) - stock] == [cause]
    assert "key fails" not in report["devices"][0]["summary"]


def test_check_finds_one_wrong_byte_in_megabytes(guest, faults):
    assert_found(guest, faults, "rxe", "transfer/stream/bytes", "corrupt", op="write",
                 offset=1_000_003, period=1_000_003)


def test_check_finds_a_lost_completion(guest, faults):
    assert_found(guest, faults, "rxe", "transfer/read/page-edges", "lose_completions", op="read")


def test_check_tells_how_far_the_dma_key_reaches(high_guest, faults_in):
    report = assert_found(high_guest, faults_in(high_guest), "rxe", "dma/local/*", "dma_4g")
    assert "4 GiB - 1" in report["devices"][0]["summary"]
    assert {case["verdict"] for case in report["cases"] if "local/low/" in case["name"]} == {"pass"}


def test_ping_explains_a_dma_key_that_ends_at_4_gib(high_guest, faults_in):
    ping = f"krpingctl run loopback,addr={high_guest.addr('rxe')},count=3,size=7360,validate"
    high_guest.run(f"{ping},mem_mode=dma,place=high", check=True)
    faults_in(high_guest).on("dma_4g")
    failed = high_guest.run(f"{ping},mem_mode=dma,place=high")
    assert failed.rc == 1
    assert all(words in failed.err for words in ("EINVAL", "4 GiB", "fast_reg")), failed.err
    high_guest.run(f"{ping},mem_mode=fast_reg,place=high", check=True)
    high_guest.run(f"{ping},mem_mode=dma,place=low", check=True)


def test_a_sink_that_needs_remote_write_is_no_fault(guest, faults):
    reads = ("transfer/read", "protection/rights", "dma/local", "keys/invalidated/by-read",
             "storage/nvme/target", "storage/nfs/calls")
    stock = names_with({"fail", "note"}, guest, "siw", *reads)
    faults.on("sink_rights")
    assert names_with({"fail", "note"}, guest, "siw", *reads) == stock
    for mode in MODES:
        guest.put("/proc/krping",
                  f"loopback,addr={guest.addr('siw')},mem_mode={mode},count=2,validate".encode())


def test_the_opcode_of_an_error_is_no_fault_and_is_not_believed(guest, faults):
    errors = ("errors/status", "errors/flush")
    stock = names_with({"fail"}, guest, "rxe", *errors)
    faults.on("wrong_opcode")
    assert names_with({"fail"}, guest, "rxe", *errors) == stock
    assert faults.hits("wrong_opcode")
    faults.on("bad_rkey", op="write")
    failed = guest.run(f"krpingctl run loopback,addr={guest.addr('rxe')},count=1")
    assert failed.rc == 1 and "RDMA_WRITE of 64 bytes" in failed.err, failed.err
