# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Under each adapter's profile, `check` blames that driver's deviations and nothing else."""

import json
import re

import pytest

from lab.adapters import ADAPTERS
from support.cases import pick, under
from support.check import KEY_BYTE, check, named, stock_failures

pytestmark = pick(short=[pytest.mark.one_kernel], long=[])

RESETS = {"qp/reset-each", "qp/reset-discards", "qp/reuse"}
# Beyond the base's own: each cause that is reported, and its cases.
DEVIATIONS = {
    "bnxt_re": [{"transfer/inline"},
                {f"protection/rights/{case}" for case in ("read-sink", "atomic-sink", "receive")}],
    "irdma": [RESETS],
    "irdma_gen3": [{"transfer/fetch-and-add", "transfer/compare-and-swap"}, RESETS],
    "cxgb4": [{"order/fence", "order/fence-after-reads", "errors/flush/remote"},
              {"signal/solicited"}],
    "qedr": [{"layout/sg-offset", "layout/partial-entry"}],
    "hfi1": [{"protection/local-dma-key-as-rkey"}, {"keys/register-twice",
                                                    "errors/status/invalidate"}],
}
# These cannot run the kernel's storage drivers, so most cases are out of their reach.
PARTIAL = ("hns", "hns_hip08")
# The short form runs the whole catalogue for one adapter of each transport. For the others it runs
# their deviations, and the cases that depend most on an adapter's limits.
WHOLE = pick(short=("mlx5", "cxgb4"), long=ADAPTERS)


@under(*(name for name in ADAPTERS if name != "mana"))
def test_check_reports_the_drivers_deviations_and_no_others(adapter):
    guest, name = adapter.guest, adapter.name
    expected = DEVIATIONS.get(name, [])
    only = () if name in WHOLE else sorted({"storage", "limits"}.union(*expected))
    result = guest.run(f"krpingctl check {adapter.device} --json"
                       + "".join(f" --only {case}" for case in only), timeout=300)
    report = json.loads(result.out)
    assert report.get("error", {"code": "fault"})["code"] == "fault"
    stock = stock_failures(guest, adapter.provider)
    assert named(report, "fail") - stock == set().union(*expected) - stock
    causes = [set(cause["cases"]) for cause in report["causes"] if cause["verdict"] == "fail"]
    assert [cases for cases in expected if cases not in causes] == [], report["causes"]
    assert name in PARTIAL or "storage/nvme/io" in named(report, "pass")
    if only:
        return

    answer = "unknown" if name in PARTIAL else "yes"
    assert report["devices"][0]["storage"] == {"NVMe-oF": answer, "NFS/RDMA": answer}
    assert bool(adapter.faults.values("adapter")["error_state_refused"]) == (name == "cxgb4")
    if name not in PARTIAL:
        assert len(named(report, "pass") | named(report, "note")) > 190
        assert KEY_BYTE.isdisjoint(named(report, "skip"))


@under("mlx5", "mlx5_no_atomic_right")
def test_atomics_that_cannot_be_posted_are_skipped_and_never_passed(adapter):
    report = check(adapter.guest, "rxe0 --only '*atomic*' --only 'transfer/*-and-*' "
                                  "--only transfer/no-sges", 0)
    assert named(report, "pass") == {"transfer/no-sges"}
    assert "errors/status/unaligned-atomic" in named(report, "skip")


@under("mana")
def test_a_driver_without_kernel_queue_pairs_is_not_called_faulty(adapter):
    error = check(adapter.guest, "rxe0", 3)["error"]
    assert error["code"] == "EOPNOTSUPP" and "--engine user" in error["message"] + error["next"]


@under("mana")
def test_a_driver_without_kernel_queue_pairs_has_its_port_checked(adapter):
    adapter.faults.on("constant_speed")
    assert named(check(adapter.guest, "rxe0", 1), "fail") == {"query/speed"}


@under("bnxt_re", "cxgb4", *pick(short=(), long=("hns", "mlx5")))
def test_exploring_does_no_harm(adapter):
    device = adapter.guest.device(adapter.provider)
    report = json.loads(adapter.guest.run(
        f"krpingctl check {device} --explore {pick(short=2, long=30)} --seed 1 --json",
        timeout=300).out)
    assert "explore/1" in named(report, "pass")
    assert not any("not mapped whole" in cause["cause"] for cause in report["causes"])
    *tried, skipped = map(int, re.findall(r"\d+", report["cases"][-1]["detail"]))
    # Shrinking a failure can use up the time, and a few probes say nothing of their shares.
    assert skipped < max(sum(tried), 10)


@pytest.mark.one_kernel
def test_a_userspace_client_finds_an_atomic_right_that_outlives_its_registration(guest, faults):
    guest.run("krpingctl serve --detach --allow-probe", check=True)
    case = f"rxe0 --engine user --peer {guest.addr('rxe')} --only keys/previous/atomic-right"
    assert named(check(guest, case, 0), "pass")
    guest.run("krpingctl stop --all", check=True)

    faults.emulate("mlx5")
    guest.run("krpingctl serve --detach --allow-probe", check=True)
    assert "is accepted" in check(guest, case, 1)["causes"][0]["cause"]
    guest.run("krpingctl stop --all", check=True)
