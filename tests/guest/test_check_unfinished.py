# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""krpingctl check passes only what it has tried."""

import json
from xml.etree import ElementTree

import pytest

from support.check import check
from support.tool import await_text

pytestmark = pytest.mark.one_kernel

# Its cases pass on both providers, and exploring keeps it going until something stops it.
ENDLESS = "--only transfer/write --only transfer/read --only address --explore 3600 --seed 1"
ONE = "--only transfer/write/small"
TRIALS = 3  # the strings with which a check learns what rxe can do, before its first case
JOBS = 4


def start_check(guest, arguments, begun=TRIALS + JOBS + 1):
    """Returns once so many strings have begun: by default, so many that a case has ended."""
    guest.put("/tmp/log", b"")
    job = guest.start(f"exec krpingctl check {arguments} --jobs {JOBS} --log /tmp/log "
                      "--junit /tmp/junit --json")
    guest.wait_until(lambda: guest.read("/tmp/log").count("\n") >= begun or not job.running)
    assert job.running, job.wait()
    return job


def junit_failures(guest):
    suites = ElementTree.fromstring(guest.read("/tmp/junit"))
    failures = [failure.get("message") for failure in suites.iter("failure")]
    assert sum(int(suite.get("failures")) for suite in suites) == len(failures)
    return failures


def assert_cut_short(guest, job, rc):
    done = job.wait(120)
    assert done.rc == rc, done.err
    report = json.loads(done.out)
    message = report["error"]["message"]
    assert "cut short" in message
    verdicts = [case["verdict"] for case in report["cases"]]
    assert "pass" in verdicts and "fail" not in verdicts, report["causes"]
    assert report["devices"][0]["storage"]["NVMe-oF"] == "unknown"
    assert junit_failures(guest) == [message]


@pytest.mark.parametrize("device", ("rxe0", ""), ids=("named", "any"))
def test_a_device_that_goes_ends_the_check_and_keeps_its_verdicts(guest, device):
    guest.run("rdma link delete siw0", check=True)
    job = start_check(guest, f"{device} {ENDLESS}")
    guest.run("rdma link delete rxe0", check=True)
    assert_cut_short(guest, job, 1)
    guest.close()


def test_a_module_that_goes_ends_the_check_and_keeps_its_verdicts(guest):
    job = start_check(guest, f"rxe0 {ENDLESS}")
    guest.run("rmmod rdma_krping", check=True)
    assert_cut_short(guest, job, 3)


def test_a_peer_that_goes_ends_the_check_and_keeps_its_verdicts(guest):
    guest.run("krpingctl serve --detach --allow-probe", check=True)
    job = start_check(guest, f"--peer 192.0.2.1 {ENDLESS}")
    guest.run("krpingctl stop $(krpingctl list | awk '/persist/ { print $1 }')", check=True)
    assert_cut_short(guest, job, 1)


@pytest.mark.parametrize("signal", ("INT", "KILL"))
def test_a_check_that_is_stopped_leaves_no_junit_that_passes(guest, signal):
    check(guest, f"rxe0 {ONE} --junit /tmp/junit", 0)
    assert junit_failures(guest) == []
    job = start_check(guest, f"rxe0 {ENDLESS}")
    job.signal(signal)
    assert job.wait().rc
    assert len(junit_failures(guest)) == 1


def test_cases_that_found_no_memory_are_no_pass(guest):
    guest.run("krpingctl serve --detach --allow-probe --max-mem 1M", check=True)
    report = check(guest, f"--peer 192.0.2.1 {ONE} --only layout/pages/most", 3)
    guest.run("krpingctl stop --all", check=True)
    assert [case["verdict"] for case in report["cases"]] == ["pass", "skip"]
    assert report["error"]["code"] == "untried" and "1 case " in report["error"]["message"]


def test_cases_that_wait_too_long_for_a_place_run_later(guest):
    """On this slow link, one case keeps the only place for longer than the others wait."""
    guest.run("krpingctl serve --detach --allow-probe --max-clients 1", check=True)
    guest.run("tc qdisc add dev lo root netem delay 80ms", check=True)
    try:
        report = check(guest, f"--peer {guest.addr('siw')} --only 'protection/rights/read*'", 0)
    finally:
        guest.run("tc qdisc del dev lo root; krpingctl stop --all", check=True)
    assert len(report["cases"]) > 2 and {case["verdict"] for case in report["cases"]} == {"pass"}


def test_exploring_that_runs_out_of_memory_is_no_pass(guest):
    guest.run("krpingctl serve --detach --allow-probe --max-mem 200K", check=True)
    report = check(guest, "--peer 192.0.2.1 --explore 2 --seed 1 --jobs 1", 3)
    guest.run("krpingctl stop --all", check=True)
    assert report["error"]["code"] == "untried"
    assert not report["cases"][-1]["detail"].startswith("random probes: 0 passed")


def test_ports_that_are_left_out_are_named_and_missed(guest):
    guest.put("/tmp/both", json.dumps(check(guest, ONE, 0)).encode())
    guest.put("/tmp/siw", json.dumps(check(guest, f"siw0 {ONE}", 0)).encode())
    for change, reason in (("ip address flush dev eth1", "it has no IP address"),
                           ("ip link set eth1 down", "it is down")):
        guest.run(change, check=True)
        assert f"siw0 port 1: {reason}" in check(guest, ONE, 0)["devices"][0]["not_covered"]
    for baseline in ("both", "siw"):
        assert check(guest, f"{ONE} --expect /tmp/{baseline}", 1)["gone"] == ["siw0"]
        check(guest, f"rxe0 {ONE} --expect /tmp/{baseline}", 0)
    guest.close()


@pytest.mark.kernel_complains("WARNING: made up")
def test_a_warning_during_the_first_probe_is_a_failure(guest):
    server = guest.start("exec krpingctl serve --engine user --allow-probe")
    await_text(guest, server, "listening on")
    server.signal("STOP")
    job = start_check(guest, f"--peer 192.0.2.1 {ONE}", begun=1)
    guest.put("/dev/kmsg", b"WARNING: made up\n")
    server.signal("CONT")
    done = job.wait()
    assert done.rc == 1, done.err
    (cause,) = json.loads(done.out)["causes"]
    assert "WARNING: made up" in cause["detail"] and "probe=setup" in cause["reproduce"]
