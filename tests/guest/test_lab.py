# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The lab keeps the promises that the other tests rely on."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import lab
from lab import health, host, kernels
from lab.guest import parse_result

one_kernel = pytest.mark.one_kernel


def reaches(guest, address):
    return guest.run(f"ping -c 1 -W 1 {address}").rc == 0


@one_kernel
def test_a_command_gives_its_status_and_both_streams(guest):
    assert guest.run("echo out; echo err >&2; exit 3") == (3, "out\n", "err\n")
    assert "No space left on device" in guest.run("echo x > /dev/full").err
    with pytest.raises(lab.CommandFailed, match="why"):
        guest.run("echo why >&2; false", check=True)


@one_kernel
def test_large_files_travel_whole(guest):
    text = "".join(f"{n}\n" for n in range(200_000))
    guest.put("/tmp/large", text.encode())
    assert guest.read("/tmp/large") == text
    assert guest.run("cat /tmp/large; rm /tmp/large").out == text
    with pytest.raises(lab.CommandFailed, match="No such file"):
        guest.read("/tmp/large")


@one_kernel
def test_a_blocked_command_holds_up_no_other(guest):
    job = guest.start("exec sleep 1000")
    with pytest.raises(lab.CommandTimeout):
        job.wait(0.1)
    assert guest.run(f"kill -0 {job.pid}").rc == 0
    job.signal("TERM")
    assert job.wait().rc == 128 + signal.SIGTERM


@one_kernel
def test_a_command_that_overruns_is_killed(guest):
    with pytest.raises(lab.CommandTimeout, match="sleep 1000"):
        guest.run("sleep 1000", timeout=0.1)
    guest.wait_until(lambda: not guest.jobs())


@one_kernel
def test_the_log_starts_at_the_mark(guest):
    guest.run("echo before > /dev/kmsg")
    mark = guest.mark_log()
    guest.run(r"echo 'after \ that' > /dev/kmsg")
    assert "after \\ that\n" in guest.log_since(mark)
    assert "before" not in guest.log_since(mark)


def test_the_boot_is_clean(guest):
    assert guest.kernel.release in guest.log_since(0)
    assert health.complaints(guest.log_since(0)) == []


def test_a_guest_has_the_device_and_addresses_that_it_names(guest, provider):
    assert "PORT_ACTIVE" in guest.run(f"ibv_devinfo -d {guest.device(provider)}").out
    shown = guest.run(f"ip address show {guest.netdev(provider)}").out
    for address in (guest.addr(provider), guest.addr6(provider), guest.link_local(provider)):
        assert f" {address}/" in shown


@one_kernel
def test_a_cut_link_is_silent_until_restored(pair):
    near, far = pair
    far.cut_link("rxe")
    assert not reaches(near, far.addr("rxe"))
    near.wait_until(lambda: reaches(near, far.addr("siw")))
    far.restore_link("rxe")
    near.wait_until(lambda: reaches(near, far.addr("rxe")))


@one_kernel
def test_a_frozen_guest_is_silent_until_thawed_and_keeps_its_carrier(pair):
    near, far = pair
    before = far.read("/sys/class/net/eth0/carrier_changes")
    far.freeze()
    assert not reaches(near, far.addr("siw"))
    far.thaw()
    near.wait_until(lambda: reaches(near, far.addr("siw")))
    assert far.read("/sys/class/net/eth0/carrier_changes") == before


@one_kernel
def test_a_packet_dropped_locally_leaves_rxe_unfit(pair):
    near, far = pair
    assert not health.has_lost_qp1(near)
    near.run(f"ip neighbour replace {far.addr('rxe')} dev eth0 lladdr 02:00:00:00:01:02\n"
             "tc qdisc add dev eth0 root pfifo limit 0", check=True)
    near.run(f"echo client,addr={far.addr('rxe')},timeout=1 > /proc/krping")
    near.wait_until(lambda: health.has_lost_qp1(near))
    near.close()


@one_kernel
def test_a_crash_is_reported_with_the_console(kernel):
    with lab.boot(kernel, lab.Config(memory=256)) as doomed:
        with pytest.raises(lab.GuestLost, match="Kernel panic"):
            doomed.run("echo 2 > /proc/sys/vm/panic_on_oom; tail /dev/zero")
        assert not Path(f"/proc/{doomed.machine.pid}").exists()


@one_kernel
def test_a_guest_survives_patches_to_code_that_another_cpu_runs(guest):
    """Each switch patches the scheduler. Without krp_retranslate, one in a hundred is an oops."""
    switch = "/proc/sys/kernel/sched_schedstats"
    busy = guest.start("exec taskset 2 sh -c 'yes | cat > /dev/null'")
    guest.run(f"""taskset -p 1 $$
        for i in $(seq 200); do echo 1 > {switch}; echo 0 > {switch}; done""", 300, check=True)
    assert busy.running
    busy.signal("KILL")


@one_kernel
def test_qemu_dies_with_a_killed_lab(request, kernel):
    script = ("import lab, os, sys\n"
              "guest = lab.Guest(lab.get_kernel(sys.argv[1]), lab.Config())\n"
              "print(guest.machine.qmp('query-status') and guest.machine.pid, flush=True)\n"
              "os.kill(os.getpid(), 9)")
    # QEMU inherits the pipe, so this returns only when QEMU has let go of it.
    done = subprocess.run([sys.executable, "-c", script, request.node.callspec.params["kernel"]],
                          env=os.environ | {"PYTHONPATH": str(host.LAB.parent)},
                          stdout=subprocess.PIPE, timeout=120)
    assert done.returncode == -signal.SIGKILL
    assert int(done.stdout) > 0


@pytest.mark.parametrize("line", [
    "WARNING: CPU: 1 PID: 7 at drivers/infiniband/core/cq.c:321 ib_free_cq+0x10/0x20",
    "BUG: sleeping function called from invalid context",
    "watchdog: BUG: soft lockup - CPU#0 stuck for 22s!",
    "INFO: task krping:91 blocked for more than 120 seconds.",
    "kmemleak: 2 new suspected memory leaks",
])
def test_kernel_bugs_stand_out_from_a_log(line):
    log = f"rdma_rxe: loaded\n{line}\nDEBUG is no bug\n"
    assert health.complaints(log) == [line]
    assert health.complaints(log, expected=[line[:8]]) == []


def test_a_result_line_keeps_quoted_values_whole():
    assert parse_result('id=1 options=client,port=9 message="a b=c" device=') == {
        "id": "1", "options": "client,port=9", "message": "a b=c", "device": ""}


def test_a_users_kernel_is_told_what_it_lacks(tmp_path):
    (tmp_path / ".config").write_text("CONFIG_RDMA_RXE=m\n# CONFIG_RDMA_SIW is not set\n")
    with pytest.raises(lab.LabError, match="CONFIG_RDMA_SIW=m") as refusal:
        lab.get_kernel(str(tmp_path))
    assert "RDMA_RXE" not in str(refusal.value)


def test_an_unknown_kernel_is_told_the_known_ones():
    with pytest.raises(lab.LabError, match=", ".join(kernels.NAMED)):
        lab.get_kernel("6.0")


def test_an_interrupted_download_starts_afresh(tmp_path):
    def interrupted(folder):
        (folder / "half").touch()
        raise InterruptedError

    with pytest.raises(InterruptedError):
        host.cached(tmp_path / "k", interrupted)
    folder = host.cached(tmp_path / "k", lambda folder: (folder / "whole").touch())
    assert host.cached(folder, interrupted) == folder
    assert [path.name for path in folder.glob("[a-z]*")] == ["whole"]


RACE = "client DISCONNECT EVENT...\nrdma_get_cm_event: Bad file descriptor\n"


@pytest.mark.parametrize("said, status, judged", [
    ("", 0, 0), (RACE, 255, 0), (f"data mismatch!\n{RACE}", 255, 255), ("", 3, 3),
], ids=("pass", "race", "both", "silent"))
def test_rping_is_forgiven_only_the_race_at_its_exit(tmp_path, said, status, judged):
    (tmp_path / "rping").write_text(f"#!/bin/sh\necho $*; printf '{said}' >&2; exit {status}")
    (tmp_path / "rping").chmod(0o755)
    done = subprocess.run([host.LAB / "rootfs/bin/steady-rping", "-c"], capture_output=True,
                          text=True, env={"PATH": f"{tmp_path}:{os.defpath}"})
    assert (done.returncode, done.stdout, done.stderr) == (judged, "-c\n", said)
