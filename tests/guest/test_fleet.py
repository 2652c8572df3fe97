# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""krpingctl fleet on this host, over real clush and ssh, against four guests on a switch."""

import json
import shlex
import signal
import subprocess

import pytest

from lab.cluster import USER, Cluster
from lab.host import BUILD
from support.cases import pick

pytestmark = pytest.mark.one_kernel

TOOL = BUILD / "bin/krpingctl"
NAMES = [f"node{n}" for n in range(1, 5)]
# However loaded this machine is, a sound guest is neither slow nor silent by these.
PATIENT = "--login-timeout 120 --timeout 30"
# For the kernel engine: rxe fails a registration when a late ACK makes it send again.
SIW = "--device siw0"
# One message at a time, each a round trip: siw finishes a WRITE as soon as TCP has it.
PACED = f"{SIW} --op read --size 4K --tx-depth 1"
BRIEF = "--size 4K --count 3 --tolerance 1000000"


@pytest.fixture(scope="module")
def clusters():
    booted = []
    yield booted
    for cluster in booted:
        cluster.close()


@pytest.fixture
def cluster(clusters, kernel, pool, watch, tmp_path_factory):
    pool.keep_only(None, ())
    if clusters and any(guest.closed for guest in clusters[0].guests):
        clusters.pop().close()
    if not clusters:
        clusters.append(Cluster(kernel, len(NAMES), tmp_path_factory.mktemp("cluster")))
    watch(clusters[0].guests)
    yield clusters[0]
    for switch in clusters[0].switches.values():
        switch.delays.clear()


@pytest.fixture
def start(cluster, cleanup):
    def popen(line, **variables):
        process = cleanup.enter_context(subprocess.Popen(
            [TOOL, *shlex.split(line)], env=cluster.environment | variables, text=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        cleanup.callback(process.kill)
        return process
    return popen


def output(process, rc):
    out, err = process.communicate(timeout=300)
    assert process.returncode == rc, out + err
    return out


@pytest.fixture
def fleet(start):
    def result(line, rc=0, **variables):
        return json.loads(output(start(f"fleet {line} --json", **variables), rc))
    return result


def runs_of(result):
    return {(host["name"], server) for host in result["hosts"]
            for server, value in host["to"].items() if value}


def every_pair(names):
    return {(a, b) for a in names for b in names if a != b}


def blamed(result):
    return [(finding["id"], finding["hosts"]) for finding in result["findings"]
            if finding["severity"] == "error"]


def wait_for_runs(guest):
    """Until it has a connection beside its server."""
    guest.wait_until(lambda: len(guest.read("/proc/krping").splitlines()) > 1, 120)


def assert_nothing_is_left(cluster):
    for guest in cluster.guests:
        guest.wait_until(lambda: not guest.read("/proc/krping") and guest.run("pidof krpingctl").rc)


def test_four_sound_hosts_pass_with_two_logins_at_a_time(cluster, fleet):
    result = fleet(f"node[1-4] --fanout 2 {SIW} {BRIEF} --validate {PATIENT}")
    assert result["findings"] == []
    assert runs_of(result) == every_pair(NAMES)
    assert [host["address"] for host in result["hosts"]] == [g.addr("siw") for g in cluster.guests]
    for guest in cluster.guests:
        assert sum(run.get("role") == "client" for run in guest.results()) >= 3
    assert_nothing_is_left(cluster)


def test_a_slurm_job_without_root_runs_a_ring(cluster, fleet):
    result = fleet(f"--user {USER} --engine user --test lat --pattern ring {BRIEF} {PATIENT}",
                   SLURM_JOB_NODELIST="node[1-4]")
    assert runs_of(result) == every_pair(NAMES) - {
        ("node1", "node3"), ("node3", "node1"), ("node2", "node4"), ("node4", "node2")}
    assert result["unit"] == "p50_ns"
    assert result["hosts"][2]["address"] == cluster.guests[2].addr("rxe")
    assert_nothing_is_left(cluster)


def test_io_gives_the_medians_of_its_figures(fleet):
    result = fleet(f"node[1-3] --test io --like nfs --mix 8K:50,9999:50 --tx-depth 2 --count 20 "
                   f"--tolerance 1000000 {SIW} {PATIENT}")
    assert runs_of(result) == every_pair(NAMES[:3])
    assert result["io"]["client_regs"] == result["io"]["remote_invs"] == 20
    assert result["io"]["iops"] > 0 and result["io"]["read_p99_ns"] > 0


def test_an_incast_takes_its_hosts_from_a_file_and_goes_through_sudo(cluster, start, tmp_path):
    for guest in cluster.guests:  # a stand-in: the real one needs PAM
        guest.put("/bin/sudo", b'#!/bin/sh\necho "$1 $2" > /tmp/sudo; shift; exec "$@"\n')
        guest.run("chmod +x /bin/sudo; ln -f /bin/krpingctl '/tmp/our $tool'", check=True)
    hosts = tmp_path / "hosts"
    hosts.write_bytes(b"\xef\xbb\xbf# rack 1\r\nnode1 slots=4\r\n\r\nnode[2-5]  # new\r\nnode1\r\n")
    text = output(start(
        f"fleet --hostfile '{hosts}' --exclude node5 --sudo --remote-path '/tmp/our $tool' "
        f"--pattern incast --target node2 --network 198.51.100.0/24 {BRIEF} {PATIENT}"), 0)
    assert "incast: 3 runs between 4 of 4 hosts, on siw0 in 198.51.100.0/24" in text
    assert "node4  4    .\n" in text
    assert cluster.guests[3].read("/tmp/sudo") == "-n /tmp/our $tool\n"


def test_a_launcher_replaces_ssh_and_sudo_need_not_know_the_path(cluster, fleet, tmp_path):
    for guest in cluster.guests:  # a stand-in with a path of its own, as the real one has
        guest.put("/bin/sudo", b'#!/bin/sh\nshift; PATH=/nowhere exec "$@"\n')
        guest.run("chmod +x /bin/sudo", check=True)
    # Like kubectl exec, it passes its arguments on as they are.
    launcher = tmp_path / "exec-in"
    launcher.write_text('#!/bin/bash\nhost=$1; shift\n[ $host != node3 ] || exit 1\n'
                        'exec ssh -F "$HOME/ssh_config" "$host" "${*@Q}"\n')
    launcher.chmod(0o755)
    result = fleet(f"node[1-3] --launcher '{launcher} %h' --sudo {SIW} {BRIEF} {PATIENT}", rc=1)
    assert blamed(result) == [("host_down", ["node3"])]
    assert runs_of(result) == every_pair(NAMES[:2])
    assert result["left_out"] == ["rxe0@node1", "rxe0@node2"]


def test_of_four_rails_the_slow_adapter_and_the_one_without_an_address_are_named(cluster, fleet,
                                                                                 cleanup):
    for number, guest in enumerate(cluster.guests, 1):
        for rail in (1, 2, 3):
            cleanup.callback(guest.run, f"rdma link del siw{rail}; ip link del rail{rail}")
            address = "true" if (number, rail) == (2, 1) else (
                f"ip address add 10.0.{rail}.{number}/24 dev rail{rail}")
            guest.run(f"""set -e
                ip link add link eth1 name rail{rail} type vlan id {rail}
                ip link set rail{rail} up; {address}
                rdma link add siw{rail} type siw netdev rail{rail}""", check=True)
    cluster.guests[2].run("tc qdisc add dev rail3 root netem rate 64kbit", check=True)
    result = fleet("node[1-4] --device 'siw*' --op read --size 4K --tx-depth 1 --count 3 "
                   f"--tolerance 10 {PATIENT}", rc=1)
    assert blamed(result) == [("cannot_serve", ["siw1@node2"]), ("bad_host", ["siw3@node3"])]
    assert result["rails"] == ["siw0", "siw1", "siw2", "siw3"]
    assert len(runs_of(result)) == 3 * 12 + 6
    assert_nothing_is_left(cluster)


def test_a_dead_port_is_named_though_another_network_works(cluster, fleet, cleanup):
    cleanup.callback(cluster.guests[1].restore_link, "siw")
    cluster.guests[1].cut_link("siw")
    cluster.guests[1].wait_until(lambda: "DOWN" in cluster.guests[1].read(
        "/sys/class/infiniband/siw0/ports/1/state"))
    result = fleet(f"node[1-3] --test ping {BRIEF} {PATIENT}", rc=1)
    assert blamed(result) == [("cannot_serve", ["node2"])]
    assert runs_of(result) == every_pair(["node1", "node3"])


def test_rails_are_tested_without_rdma_cm(cluster, fleet, cleanup):
    """In a ring, each host must serve by TCP while it is a client itself."""
    names = "".join(f"{guest.addr('siw')} {name}\n" for name, guest in zip(NAMES, cluster.guests))
    for guest in cluster.guests:
        cleanup.callback(guest.put, "/etc/hosts", guest.read("/etc/hosts").encode())
        guest.put("/etc/hosts", names.encode())
        cleanup.callback(guest.run, "rdma link del rxe1")
        guest.run("rdma link add rxe1 type rxe netdev eth1", check=True)
    result = fleet(f"node[1-4] --connect direct --device all --pattern ring --mtu 1024 "
                   f"--mem-mode mr {BRIEF} {PATIENT}", rc=0)
    assert result["rails"] == ["rxe0", "rxe1"]
    assert len(runs_of(result)) == 2 * 8
    assert_nothing_is_left(cluster)


def test_a_name_that_a_host_cannot_resolve_is_no_bad_link(cluster, fleet):
    error = fleet(f"node[1-2] --connect direct {BRIEF} {PATIENT}", rc=3)["error"]
    assert error["code"] == "unknown_host" and "cannot resolve 'node" in error["message"]
    assert_nothing_is_left(cluster)


def test_hosts_that_cannot_take_part_are_told_apart(cluster, fleet, cleanup):
    cluster.guests[2].run("mv /bin/krpingctl /bin/elsewhere", check=True)
    cleanup.callback(cluster.guests[2].run, "mv /bin/elsewhere /bin/krpingctl")
    result = fleet(f"node[1-3] --user {USER} {PATIENT}", rc=3)
    assert blamed(result) == [("cannot_serve", ["node1", "node2"]), ("no_tool", ["node3"])]
    assert "--sudo" in result["findings"][0]["next"]
    assert "command not found" in result["findings"][1]["message"]


def test_the_login_timeout_outlasts_that_of_clush(cluster, start, cleanup, tmp_path):
    # The long form leaves clush its stock 15 s.
    (tmp_path / "clustershell").mkdir()
    (tmp_path / "clustershell/clush.conf").write_text(
        f"[Main]\nssh_options: -F '{cluster.environment['HOME']}/ssh_config'\n"
        + pick("connect_timeout: 2\n", ""))
    settings = {"XDG_CONFIG_HOME": str(tmp_path)}
    slow, prompt = cluster.guests[:2]
    slow.run("kill -STOP $(pidof dropbear)", check=True)
    resume = "kill -CONT $(pidof dropbear)"
    cleanup.callback(slow.run, resume)
    process = start(f"fleet node[1-2] {SIW} {BRIEF} {PATIENT} --json", **settings)
    prompt.wait_until(lambda: prompt.run("pidof krpingctl").rc == 0, 120)
    # A plain clush that starts later gives up, so the wait of fleet is longer still.
    plain = subprocess.run(["clush", "-w", "node1", "true"], env=cluster.environment | settings,
                           stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=100)
    assert "timed out" in plain.stderr
    slow.run(resume, check=True)
    assert runs_of(json.loads(output(process, 0))) == every_pair(NAMES[:2])


def test_doctor_folds_equal_answers_and_singles_out_the_odd_host(cluster, fleet):
    for provider in cluster.switches:
        cluster.guests[1].cut_link(provider)
    cluster.guests[1].wait_until(lambda: cluster.guests[1].run("krpingctl doctor").rc)
    result = fleet(f"node[1-4] --test doctor {PATIENT}", rc=1)
    assert {tuple(hosts) for _, hosts in blamed(result)} == {("node2",)}
    assert NAMES in [finding["hosts"] for finding in result["findings"]]


def test_check_runs_on_each_host(cluster, start):
    case = cluster.guests[0].run("krpingctl check --list", check=True).out.split()[0]
    text = output(start(f"fleet node[1-4] --test check --device rxe0 --only {case} {PATIENT}"), 0)
    assert "check passed on 4 of 4 hosts: node[1-4]" in text
    assert "probe=" in cluster.guests[3].read("/proc/krping_results")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=lambda stop: stop.name)
def test_no_server_outlives_the_tool(cluster, start, stop):
    process = start(f"fleet node[1-2] --duration 600 {PACED} {PATIENT} --json")
    wait_for_runs(cluster.guests[0])
    process.send_signal(stop)
    if stop == signal.SIGINT:
        assert json.loads(output(process, 3))["error"]["code"] == "ECANCELED"
    assert_nothing_is_left(cluster)


def test_a_member_stops_when_told_and_leaves_when_its_leader_has_vanished(cluster):
    member = cluster.guests[0].run("""
        coproc krpingctl fleet --member 3
        pid=$COPROC_PID
        read -r _ hello <&"${COPROC[0]}"
        tell() { echo "${hello:10:16} $1" >&"${COPROC[1]}"; }
        heard() { echo >&"${COPROC[1]}"; read -r line <&"${COPROC[0]}"; [[ $line = *result* ]]; }
        tell '["serve", "--port=7200"]'
        until heard; do sleep 0.1; done
        tell '["ping", "--loopback", "--device=siw0", "--duration=600"]'
        until heard; [ "$(wc -l < /proc/krping)" -gt 1 ]; do sleep 0.1; done
        tell stop
        until heard; do sleep 0.1; done
        echo "$line"
        wait $pid""")
    assert member.rc == 3 and '"code":"ECANCELED"' in member.out
    assert_nothing_is_left(cluster)


def test_a_host_that_hangs_is_named_and_its_partners_are_not(cluster, start):
    # The delay holds node3 in its first run until it has been frozen.
    cluster.switches["siw"].delays = {frozenset((3, other)): 0.5 for other in (1, 2)}
    process = start(f"fleet node[1-3] {PACED} --count 10 --tolerance 1000000 "
                    "--login-timeout 120 --timeout 8 --json")
    wait_for_runs(cluster.guests[2])
    cluster.guests[2].freeze()
    result = json.loads(output(process, 1))
    assert blamed(result) == [("host_lost", ["node3"])]
    assert runs_of(result) == every_pair(NAMES[:2])
    cluster.guests[2].thaw()
    assert_nothing_is_left(cluster)


def test_a_slow_link_and_a_dead_host_are_named_and_nothing_else(cluster, fleet, start):
    # A message takes 2 s there, and milliseconds elsewhere.
    cluster.switches["siw"].delays[frozenset((1, 3))] = 2
    cluster.guests[3].close()
    result = fleet(f"node[1-4] {PACED} --duration 0.3 --tolerance 20 {PATIENT}", rc=1)
    assert blamed(result) == [("host_down", ["node4"]), ("bad_link", ["node1", "node3"])]
    assert runs_of(result) == every_pair(NAMES[:3]), result["findings"]

    down, link = (finding["reproduce"] for finding in result["findings"])
    said = subprocess.run(down, shell=True, env=cluster.environment, stdin=subprocess.DEVNULL,
                          capture_output=True, text=True).stderr
    assert "Connection refused" in said
    assert "from node" in output(start(link.removeprefix("krpingctl ") + " --count 1"), 1)
