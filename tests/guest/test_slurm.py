# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""krpingctl fleet --launcher srun, on the login node of Debian's Slurm."""

import json

import pytest

from lab.slurm import Slurm
from support.cases import long_only

pytestmark = [pytest.mark.one_kernel, long_only]

AS_USER = "cd /tmp; exec setpriv --reuid 1000 --regid 65534 --clear-groups"
FLEET = ("krpingctl fleet --launcher srun --engine user --device siw0 --size 4K --json "
         "--tolerance 1000000 --timeout 30")
BRIEF = f"{FLEET} --count 3 --login-timeout 60"


@pytest.fixture(scope="module")
def booted():
    clusters = []
    yield clusters
    for cluster in clusters:
        cluster.close()


@pytest.fixture
def slurm(booted, kernel, pool, watch):
    pool.keep_only(None, ())
    if booted and any(guest.closed for guest in booted[0].guests):
        booted.pop().close()
    if not booted:
        booted.append(Slurm(kernel, 4))
    watch(booted[0].guests)
    yield booted[0]
    if not any(guest.closed for guest in booted[0].guests):
        booted[0].ask("scancel --partition all")
        booted[0].wait_until_idle()


def start(slurm, command):
    return slurm.guests[0].start(f"{AS_USER} {command}")


def result_of(job, rc):
    done = job.wait(300)
    assert done.rc == rc, done.out + done.err
    return json.loads(done.out)


def clients_of(result):
    return [host["name"] for host in result["hosts"] if host["to"] and all(host["to"].values())]


def jobs(slurm):
    return sorted(slurm.ask("squeue -h -o '%j %T'").splitlines())


def wait_for_jobs(slurm, *wanted):
    slurm.guests[0].wait_until(lambda: jobs(slurm) == sorted(wanted))


def occupy(slurm, node):
    slurm.ask(f"sbatch --exclusive -J other -w {node} -o /dev/null --wrap 'sleep 1000'")
    wait_for_jobs(slurm, "other RUNNING")


def assert_no_agent_is_left(slurm):
    for guest in slurm.guests:
        guest.wait_until(lambda: guest.run("pidof krpingctl srun").rc)


def test_a_batch_job_is_tested_beside_a_step_that_fills_it(slurm):
    slurm.guests[0].put("/tmp/job", f"""#!/bin/bash
        read -r _ < <(srun sh -c "echo; exec sleep 1000")
        {BRIEF} > /tmp/result""".encode())
    assert start(slurm, "sbatch -w node[2-4] --ntasks-per-node 2 /tmp/job").wait().rc == 0
    slurm.guests[0].wait_until(lambda: not jobs(slurm), 300)
    result = json.loads(slurm.guests[1].read("/tmp/result"))
    assert result["ok"], result
    assert clients_of(result) == ["node2", "node3", "node4"]


def test_an_interrupt_leaves_no_job_running_or_queued(slurm):
    occupy(slurm, "node2")
    fleet = start(slurm, f"{FLEET} node[1-2] --login-timeout 1000")
    wait_for_jobs(slurm, "other RUNNING", "krpingctl RUNNING", "krpingctl PENDING")
    fleet.signal("INT")
    assert result_of(fleet, 3)["error"]["code"] == "ECANCELED"
    wait_for_jobs(slurm, "other RUNNING")
    assert_no_agent_is_left(slurm)


def test_no_job_outlives_a_fleet_that_is_killed_in_a_run(slurm):
    fleet = start(slurm, f"{FLEET} node[2-3] --duration 600 --tx-depth 1 --login-timeout 120")
    node = slurm.guests[1]
    node.wait_until(lambda: "RTS" in node.run("rdma resource show qp link siw0").out, 120)
    fleet.signal("KILL")
    wait_for_jobs(slurm)
    assert_no_agent_is_left(slurm)


def test_nodes_that_are_busy_down_or_unknown_are_named_and_the_rest_are_tested(slurm):
    occupy(slurm, "node3")
    slurm.ask("scontrol update nodename=node4 state=down reason=test")
    try:
        result = result_of(start(slurm, f"{BRIEF} node[1-5]"), 1)
        assert clients_of(result) == ["node1", "node2"]
        queued, unknown = result["findings"]
        assert (queued["id"], queued["hosts"]) == ("host_down", ["node3", "node4"])
        assert "sinfo" in queued["next"]
        assert (unknown["id"], unknown["hosts"]) == ("host_down", ["node5"])
        assert "Invalid node name" in unknown["message"]
        wait_for_jobs(slurm, "other RUNNING")
    finally:
        slurm.ask("scontrol update nodename=node4 state=resume")


def test_nodes_without_the_tool_and_one_outside_the_allocation_are_told_apart(slurm, cleanup):
    for guest in slurm.guests[1:3]:
        guest.run("mv /bin/krpingctl /bin/elsewhere", check=True)
        cleanup.callback(guest.run, "mv /bin/elsewhere /bin/krpingctl")
    result = result_of(start(slurm, f"salloc -w node[1-3] {BRIEF} node[1-4]"), 3)
    missing, outside = result["findings"]
    assert (missing["id"], missing["hosts"]) == ("no_tool", ["node2", "node3"])
    assert "No such file" in missing["message"] and "--remote-path" in missing["next"]
    assert (outside["id"], outside["hosts"]) == ("host_down", ["node4"])
