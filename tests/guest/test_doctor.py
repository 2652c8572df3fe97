# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""krpingctl doctor on devices, ports, limits and uDAPL."""

import shlex
import shutil
from pathlib import Path

import pytest

from support.doctor import (LIBRARIES, advice, advises, apt, cure, doctor, only, parse, paste,
                            problems, sh)
from support.doctor import close_guests_after_a_failure  # noqa: F401
from support.standin import stock_module
from support.tool import NOBODY, tool

pytestmark = pytest.mark.one_kernel


def test_a_healthy_guest_has_nothing_wrong(guest):
    assert doctor(guest)["findings"] == []
    assert guest.run("krpingctl doctor", check=True).out == "found nothing wrong\n"
    assert [one["id"] for one in doctor(guest, prefix=NOBODY)["findings"]] == ["memlock-finite"]


def test_bad_usage_is_refused(guest):
    for line in ("--port 5", "192.0.2.1 --port 70000", "192.0.2.1 --timeout 1,bw", "192.0.2",
                 "--memlock lots"):
        assert guest.run(f"krpingctl doctor {line}").rc == 2, line


def test_no_device_and_no_modules(guest):
    sh(guest, "rdma link del rxe0; rdma link del siw0; rmmod rdma_ucm rdma_rxe siw ib_uverbs")
    before = guest.read("/proc/modules")
    device, uverbs, ucm = doctor(guest)["findings"]
    assert guest.read("/proc/modules") == before
    assert (device["id"], uverbs["id"], ucm["id"]) == ("no-device", "no-ib-uverbs", "no-rdma-ucm")
    assert "rdma link add siw0 type siw netdev eth0" in device["message"]
    assert advises(guest, "ping --loopback", device)
    assert advises(guest, "ping 192.0.2.2", device)

    paste(guest, uverbs)
    assert doctor(guest)["findings"] == [device, ucm]
    paste(guest, device)
    only(doctor(guest), "no-rdma-ucm", "/dev/infiniband/rdma_cm")
    cure(guest, ucm)
    sh(guest, "krpingctl ping --loopback --count 1 --engine user\n"
              "rdma link add siw0 type siw netdev eth1")


@pytest.mark.parametrize("node, harm, name", [
    ("rdma_cm", "rm $node", "node-missing"),
    ("uverbs0", "rm $node; mknod $node c 1 3", "node-missing"),
    ("rdma_cm", "chmod 600 $node", "node-not-writable"),
    ("uverbs1", "chmod 644 $node", "node-not-writable"),
])
def test_nodes(guest, node, harm, name):
    sh(guest, f"node=/dev/infiniband/{node}\n"
              f"mv $node /dev/kept; cp -a /dev/kept $node; {harm}")
    finding = only(doctor(guest, prefix=NOBODY), name, node)
    assert finding["next"].startswith("sudo ")
    if node == "rdma_cm" and name == "node-not-writable":
        assert advises(guest, "ping --loopback --engine user", finding, NOBODY)
    cure(guest, finding, prefix=NOBODY)
    sh(guest, f"mv /dev/kept /dev/infiniband/{node}")  # devtmpfs removes only its own nodes


@pytest.mark.parametrize("controller, setting, name, evidence", [
    ("devices", 'echo "c $(cat /sys/class/misc/rdma_cm/dev) w" > devices.deny', "node-blocked",
     "rdma_cm"),
    ("rdma", "echo rxe0 hca_handle=0 > rdma.max", "cannot-open", "hca_handle"),
], ids=["devices", "rdma"])
def test_a_control_group_forbids_it(guest, controller, setting, name, evidence):
    top = f"/tmp/{controller}"
    sh(guest, f"mkdir {top}; mount -t cgroup -o {controller} none {top}\n"
              f"mkdir {top}/job; cd {top}/job; {setting}")
    inside = f"echo $$ > {top}/job/cgroup.procs;"
    finding = only(doctor(guest, prefix=inside), name, evidence)
    systemd = f"systemd-run() {{ echo $$ > {top}/cgroup.procs; }};"
    assert doctor(guest, prefix=f"{inside} {systemd} {finding['next']};")["findings"] == []
    if controller == "rdma":  # a group that goes with a limit set corrupts the device's list
        guest.put(f"{top}/job/rdma.max", b"rxe0 hca_handle=max")
    sh(guest, f"rmdir {top}/job; umount {top}; rmdir {top}")


def test_provider_library(guest):
    folder = LIBRARIES / "libibverbs"
    sh(guest, f"mv {folder}/librxe* /tmp")
    finding = only(doctor(guest), "no-provider", "rxe0", "librxe", "ibverbs-providers")
    assert advises(guest, "ping 192.0.2.1 --loopback --engine user", finding)
    # It is no reason for another device, or the kernel, to fail.
    assert "ibverbs-providers" not in advice(guest, "ping 198.51.100.1 --wait 0 --engine user")
    assert "ibverbs-providers" not in advice(guest, "ping 203.0.113.1")
    cure(guest, finding, apt("ibverbs-providers", f"mv /tmp/librxe* {folder}"))

    sh(guest, "rm /etc/libibverbs.d/siw.driver")
    cure(guest, only(doctor(guest), "no-provider", "siw0", "/etc/libibverbs.d"))


def test_port_down(guest, provider):
    netdev = guest.netdev(provider)
    sh(guest, f"ip link set {netdev} down")
    finding = only(doctor(guest), "port-down", netdev, "switched off", severity="warning")
    assert advises(guest, f"ping {guest.addr(provider)}0", finding)
    paste(guest, finding)
    guest.wait_until(lambda: not doctor(guest)["findings"])

    guest.cut_link(provider)
    guest.wait_until(lambda: guest.read(f"/sys/class/net/{netdev}/operstate") != "up\n")
    finding = only(doctor(guest), "port-down", "no carrier", severity="warning")
    assert "NO-CARRIER" in paste(guest, finding).out
    guest.restore_link(provider)
    assert doctor(guest)["findings"] == []
    sh(guest, f"krpingctl ping --loopback {guest.addr(provider)} --count 1")


def test_rxe_cannot_connect_after_its_link_was_down(guest):
    sh(guest, "ip link set eth0 down; ip link set eth0 up")
    guest.wait_until(lambda: [one["id"] for one in doctor(guest)["findings"]] == ["qp1-failed"])
    only(doctor(guest, prefix=NOBODY), "qp1-failed", "rxe0", severity="warning")
    finding = only(doctor(guest, "192.0.2.2"), "qp1-failed")
    ping = "ping --loopback 192.0.2.1 --count 1"
    assert advises(guest, f"{ping} --timeout 0.5", finding)
    paste(guest, finding)
    guest.wait_until(lambda: not doctor(guest)["findings"])
    sh(guest, f"krpingctl {ping}")


def test_an_interface_with_a_hostile_name_gets_a_device_and_an_address(guest):
    name = "$(>pwned)';\x1b"
    word = shlex.quote(name)
    sh(guest, f"modprobe dummy numdummies=0; ip link add {word} up type dummy\n"
              f"ip address add 203.0.113.1/24 dev {word}")
    only(doctor(guest), "address-without-rdma", "203.0.113.1", severity="info")
    assert "\x1b" not in guest.run("krpingctl doctor").out
    finding = only(doctor(guest, "203.0.113.2"), "route-without-rdma", name)
    assert advises(guest, "ping 203.0.113.2", finding)
    sh(guest, f"ip address add 192.0.2.77/32 dev {word}")
    (shares,) = problems(doctor(guest))
    assert shares["id"] == "address-without-rdma"
    cure(guest, shares)

    sh(guest, f"ip -4 address flush dev {word}")
    finding = only(doctor(guest), "no-address", "rxe1", severity="warning")
    paste(guest, finding, typed="203.0.113.1/24")
    guest.wait_until(lambda: not doctor(guest)["findings"])
    sh(guest, f"test ! -e pwned; krpingctl ping --loopback 203.0.113.1 --count 1\n"
              f"ip link del {word}")
    guest.wait_until(lambda: "rxe1" not in sh(guest, "ls /sys/class/infiniband"))


def test_an_address_that_missed_a_full_gid_table(guest):
    size = int(sh(guest, "ls /sys/class/infiniband/rxe0/ports/1/gids | wc -l"))
    spare = "".join(f"address add 198.18.{n >> 8}.{n & 255}/16 dev eth0\n" for n in range(size))
    guest.put("/tmp/spare", spare.encode())
    mark = guest.mark_log()
    sh(guest, "ip -batch /tmp/spare; ip address add 203.0.113.1/24 dev eth0")
    guest.wait_until(lambda: "ffff:cb00:7101" in guest.log_since(mark))
    sh(guest, "ip address del 198.18.0.0/16 dev eth0")  # the others are its secondaries
    finding = only(doctor(guest), "no-gid", "203.0.113.1", severity="warning")
    assert advises(guest, "ping --loopback 203.0.113.1", finding)
    paste(guest, finding)
    guest.wait_until(lambda: not doctor(guest)["findings"])
    sh(guest, "krpingctl ping --loopback 203.0.113.1 --count 1\n"
              "ip address del 203.0.113.1/24 dev eth0")


def test_a_bonds_standby_member_is_healthy(guest):
    for name in ("tls", "bonding"):
        guest.put(f"/tmp/{name}.ko", stock_module(guest, name))
    sh(guest, "modprobe dummy numdummies=0; insmod /tmp/tls.ko; insmod /tmp/bonding.ko\n"
              "echo active-backup > /sys/class/net/bond0/bonding/mode\n"
              "for n in 1 2; do\n"
              "  ip link add member$n type dummy; ip link set member$n master bond0\n"
              "  rdma link add rxe$n type rxe netdev member$n\n"
              "done\n"
              "ip link set bond0 up; ip address add 203.0.113.1/24 dev bond0")

    def owners():
        return guest.run("grep -l ffff:cb00:7101 /sys/class/infiniband/*/ports/1/gids/?").out

    guest.wait_until(lambda: "rxe1" in owners())
    assert "rxe2" not in owners()
    # Unlike an adapter, rxe cannot use the bond. That is all that is wrong.
    assert [one["id"] for one in doctor(guest)["findings"]] == ["stacked-interface"]
    sh(guest, "ip link set member2 down")
    down, _ = problems(doctor(guest))
    assert (down["id"], down["severity"]) == ("port-down", "warning") and "rxe2" in down["message"]
    sh(guest, "rdma link del rxe1; rdma link del rxe2\n"
              "for name in bond0 member1 member2; do ip link del $name; done; rmmod bonding tls")


@pytest.mark.parametrize("mode", ["shared", "exclusive"])
def test_another_namespace(guest, mode):
    # The mode cannot change until the kernel has cleared earlier namespaces away.
    guest.wait_until(lambda: guest.run(f"rdma system set netns {mode}").rc == 0)
    inside = """unshare -nm sh -c 'mount -t sysfs sys /sys && exec "$@"' sh"""
    findings = problems(doctor(guest, prefix=inside))
    assert {(one["id"], one["severity"]) for one in findings} == {("namespace", "error")}
    assert advises(guest, "ping 192.0.2.2", findings[0], inside)
    back = guest.run(f"{inside} {findings[0]['next']} <<< 'krpingctl doctor --json'")
    assert parse(back)["findings"] == []
    guest.wait_until(lambda: guest.run("rdma system set netns shared").rc == 0)


@pytest.mark.parametrize("limit, command", [("-Sl 64", "ulimit -l 8192"), ("-l 64", "prlimit")])
def test_locked_memory(guest, limit, command):
    limited = f"ulimit {limit};"
    finding = only(doctor(guest, prefix=f"{limited} {NOBODY}"), "memlock-low", "64K", "8M")
    assert command in finding["next"]
    run = f"{NOBODY} krpingctl ping --loopback --engine user --size 512K --count 1"
    assert guest.run(f"{limited} {run}").rc == 3
    mended = f'sudo() {{ "$@"; }}; {limited} {finding["next"]} && {run} >&2 && {NOBODY}'
    assert problems(doctor(guest, prefix=mended)) == []


def test_the_amount_of_locked_memory_is_the_jobs(guest):
    only(doctor(guest, "--memlock 1G", NOBODY), "memlock-low", "ulimit -l 1048576")
    assert doctor(guest, "--memlock 1G")["findings"] == []


# uDAPL

def entry(device, library="libdaplofa.so.2"):
    return f'mine u2.0 nonthreadsafe default {library} dapl.2.0 "{device}" ""\n'


def dtest(guest, name="mine"):
    """What uDAPL itself makes of an entry."""
    job = guest.start(f"exec /tmp/dtest -s -b 64 -B 1 -P {name}")
    guest.wait_until(lambda: not job.running or " 0A " in guest.read("/proc/net/tcp"))
    if job.running:
        job.signal("KILL")
        job.wait()
        return "listens"
    result = job.wait()
    return result.out + result.err


@pytest.fixture
def udapl(guest):
    guest.put("/tmp/dtest", Path(shutil.which("dtest")).read_bytes())
    for name in ("libdat2.so.2", "libdaplofa.so.2", "libdaploscm.so.2", "libdl.so.2",
                 "libpthread.so.0"):
        guest.put(f"/usr/lib/{name}", (LIBRARIES / name).read_bytes())
    sh(guest, "chmod +x /tmp/dtest; cp /etc/hosts /tmp/hosts")
    yield
    sh(guest, "rm /etc/dat.conf* /usr/lib/lib*.so.*; mv /tmp/hosts /etc/hosts")


def test_dat_conf_entries(guest, udapl):
    sh(guest, "echo 127.0.1.1 guest1 >> /etc/hosts")
    for line, name, evidence, says in [
        (entry("ib0 0"), "dat-interface", "'ib0'", "DAT_INVALID_ADDRESS"),
        (entry("192.0.2.9 0"), "dat-address", "not an address", "DAT_INVALID_ADDRESS"),
        (entry("guest1 0"), "dat-host-name", "127.0.1.1", "DAT_INVALID_ADDRESS"),
        (entry("eth0 0", "/opt/libdaplofa.so.2"), "dat-library", "/opt/", "DAT_"),
        (entry("mlx4_0 1", "libdaploscm.so.2"), "dat-device", "mlx4_0", "DAT_"),
        ("mine u2.0 default\n", "dat-syntax", "3 fields", "DAT_"),
    ]:
        guest.put("/etc/dat.conf", f"# A comment\n\n{line}".encode())
        assert says in dtest(guest)
        cure(guest, only(doctor(guest), name, "line 3", evidence))
        assert dtest(guest) == "listens"

    sh(guest, "mv /usr/lib/libdaplofa.so.2 /tmp")
    cure(guest, only(doctor(guest), "dat-library"),
         apt("libdapl2", "mv /tmp/libdaplofa.so.2 /usr/lib"))


def test_debians_own_dat_conf_is_one_finding(guest, udapl):
    guest.put("/etc/dat.conf", Path("/etc/dat.conf").read_bytes())
    cure(guest, only(doctor(guest), "dat-no-entry", severity="warning"))
    only(doctor(guest), "dat-examples", "ofa-v2-local", severity="info")
    assert dtest(guest, "ofa-v2-local") == "listens"


def test_a_mistyped_device_is_not_only_taken_for_a_host(guest):
    error = tool(guest, "doctor mlx5_7", rc=3)["error"]
    assert error["code"] == "unknown_host" and "no device" in error["message"]
