# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""krpingctl doctor: break a guest, see the finding, paste its command, and see it go."""

import json
import lzma
import shlex
import shutil
import struct
from pathlib import Path

import pytest

from lab import kbuild

pytestmark = pytest.mark.one_kernel

NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
OURS = "/lib/modules/$(uname -r)/rdma_krping.ko"
INDEX = "/lib/modules/$(uname -r)/modules.dep"


def parse(result):
    report = json.loads(result.out)
    errors = [one for one in report["findings"] if one["severity"] == "error"]
    assert result.rc == (1 if errors else 0) and report["ok"] == (not errors), result
    return report


def doctor(guest, line="", prefix=""):
    return parse(guest.run(f"{prefix} krpingctl doctor {line} --json"))


def problems(report):
    return [one for one in report["findings"] if one["severity"] != "info"]


def only(report, name, *evidence, severity="error"):
    """The finding, which must be all that is wrong."""
    (found,) = [one for one in report["findings"] if one["id"] == name] or [report]
    assert found.get("severity") == severity, report["findings"]
    assert problems(report) in ([], [found])
    assert all(words in found["message"] for words in evidence), found
    return found


def paste(guest, finding, stand_ins="", typed=""):
    """Runs the command as printed. `stand_ins` are functions for programs that a guest lacks."""
    script = f'sudo() {{ "$@"; }}\n{stand_ins}\n{finding["next"]}'
    return guest.run(f"bash -c {shlex.quote(script)} <<< {shlex.quote(typed)}", check=True)


def cure(guest, finding, stand_ins="", typed="", line="", prefix=""):
    paste(guest, finding, stand_ins, typed)
    report = doctor(guest, line, prefix)
    assert problems(report) == [] and finding not in report["findings"]


def advice(guest, line, prefix=""):
    result = guest.run(f"{prefix} krpingctl {line} --json")
    assert result.rc == 3, result
    return json.loads(result.out)["error"]["next"]


def advises(guest, line, finding, prefix=""):
    return advice(guest, line, prefix).endswith(f"Run: {finding['next']}")


def apt(package, action):
    return f'apt-get() {{ [ "$*" = "install --reinstall {package}" ] && {action}; }}'


def make(action):
    return (apt("linux-headers-$(uname -r)", "true")
            + f'\nmake() {{ [ "$1" = module ] || {{ [ "$1" = install-module ] && {action}; }}; }}')


@pytest.fixture(autouse=True)
def no_patient_is_passed_on(request, pool):
    failed = request.session.testsfailed
    yield
    if request.session.testsfailed > failed:
        pool.keep_only(None, ())


@pytest.fixture
def sh(guest):
    return lambda command: guest.run(f"set -e\n{command}", check=True).out


def test_a_healthy_guest_has_nothing_wrong(guest):
    assert doctor(guest)["findings"] == []
    assert guest.run("krpingctl doctor", check=True).out == "found nothing wrong\n"
    assert [one["id"] for one in doctor(guest, prefix=NOBODY)["findings"]] == ["memlock-finite"]


def test_bad_usage_is_refused(guest):
    for line in ("--port 5", "192.0.2.1 --port 70000", "192.0.2.1 --timeout 1,bw", "192.0.2",
                 "--memlock lots"):
        assert guest.run(f"krpingctl doctor {line}").rc == 2, line


def test_no_device_and_no_modules(guest, sh):
    sh("rdma link del rxe0; rdma link del siw0; rmmod rdma_ucm rdma_rxe siw ib_uverbs")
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
    sh("krpingctl ping --loopback --count 1 --engine user; rdma link add siw0 type siw netdev eth1")


@pytest.mark.parametrize("node, harm, name", [
    ("rdma_cm", "rm $node", "node-missing"),
    ("uverbs0", "rm $node; mknod $node c 1 3", "node-missing"),
    ("rdma_cm", "chmod 600 $node", "node-not-writable"),
    ("uverbs1", "chmod 644 $node", "node-not-writable"),
])
def test_nodes(guest, sh, node, harm, name):
    sh(f"node=/dev/infiniband/{node}; mv $node /dev/kept; cp -a /dev/kept $node; {harm}")
    finding = only(doctor(guest, prefix=NOBODY), name, node)
    assert finding["next"].startswith("sudo ")
    if node == "rdma_cm" and name == "node-not-writable":
        assert advises(guest, "ping --loopback --engine user", finding, NOBODY)
    cure(guest, finding, prefix=NOBODY)
    sh(f"mv /dev/kept /dev/infiniband/{node}")  # devtmpfs removes only the nodes that it made


def test_provider_library(guest, sh):
    folder = LIBRARIES / "libibverbs"
    sh(f"mv {folder}/librxe* /tmp")
    finding = only(doctor(guest), "no-provider", "rxe0", "librxe", "ibverbs-providers")
    assert advises(guest, "ping 192.0.2.1 --loopback --engine user", finding)
    # It is no reason for another device, or the kernel, to fail.
    assert "ibverbs-providers" not in advice(guest, "ping 198.51.100.1 --wait 0 --engine user")
    assert "ibverbs-providers" not in advice(guest, "ping 203.0.113.1")
    cure(guest, finding, apt("ibverbs-providers", f"mv /tmp/librxe* {folder}"))

    sh("rm /etc/libibverbs.d/siw.driver")
    cure(guest, only(doctor(guest), "no-provider", "siw0", "/etc/libibverbs.d"))


def test_port_down(guest, sh, provider):
    netdev = guest.netdev(provider)
    sh(f"ip link set {netdev} down")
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
    sh(f"krpingctl ping --loopback {guest.addr(provider)} --count 1")


def test_an_interface_with_a_hostile_name_gets_a_device_and_an_address(guest, sh):
    name = "$(>pwned)';\x1b"
    word = shlex.quote(name)
    sh(f"modprobe dummy numdummies=0; ip link add {word} up type dummy\n"
       f"ip address add 203.0.113.1/24 dev {word}")
    only(doctor(guest), "address-without-rdma", "203.0.113.1", severity="info")
    assert "\x1b" not in guest.run("krpingctl doctor").out
    finding = only(doctor(guest, "203.0.113.2"), "route-without-rdma", name)
    assert advises(guest, "ping 203.0.113.2", finding)
    sh(f"ip address add 192.0.2.77/32 dev {word}")
    (shares,) = problems(doctor(guest))
    assert shares["id"] == "address-without-rdma" and shares["next"] == finding["next"]
    cure(guest, shares)

    sh(f"ip -4 address flush dev {word}")
    finding = only(doctor(guest), "no-address", "rxe1", severity="warning")
    paste(guest, finding, typed="203.0.113.1/24")
    guest.wait_until(lambda: not doctor(guest)["findings"])
    sh(f"test ! -e pwned; krpingctl ping --loopback 203.0.113.1 --count 1; ip link del {word}")
    guest.wait_until(lambda: "rxe1" not in sh("ls /sys/class/infiniband"))


def test_an_address_that_missed_a_full_gid_table(guest, sh):
    size = int(sh("ls /sys/class/infiniband/rxe0/ports/1/gids | wc -l"))
    spare = "".join(f"address add 198.18.{n >> 8}.{n & 255}/16 dev eth0\n" for n in range(size))
    guest.put("/tmp/spare", spare.encode())
    mark = guest.mark_log()
    sh("ip -batch /tmp/spare; ip address add 203.0.113.1/24 dev eth0")
    guest.wait_until(lambda: "ffff:cb00:7101" in guest.log_since(mark))
    sh("ip address del 198.18.0.0/16 dev eth0")  # the others are its secondaries
    finding = only(doctor(guest), "no-gid", "203.0.113.1", severity="warning")
    assert advises(guest, "ping --loopback 203.0.113.1", finding)
    paste(guest, finding)
    guest.wait_until(lambda: not doctor(guest)["findings"])
    sh("krpingctl ping --loopback 203.0.113.1 --count 1; ip address del 203.0.113.1/24 dev eth0")


@pytest.mark.parametrize("mode", ["shared", "exclusive"])
def test_another_namespace(guest, sh, mode):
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


# Modules

def with_other_crc(module, symbol):
    """An entry of __versions is a 64-bit CRC and a name, in 64 bytes."""
    at = module.index(symbol.encode().ljust(56, b"\0")) - 8
    return module[:at] + struct.pack("<Q", 0x12345678) + module[at + 8:]


def stock_module(guest, name):
    (path,) = guest.kernel.modules.rglob(f"{name}.ko*")
    return lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()


def test_module_missing_or_installed_for_another_kernel(guest, sh):
    sh(f"rmmod rdma_krping; cp {INDEX} /tmp/index; sed -i /^rdma_krping/d {INDEX}")
    missing = only(doctor(guest), "module-missing", severity="warning")
    assert advises(guest, "ping --loopback", missing)
    sh("cd /lib/modules; mkdir 5.10.0-1; echo updates/rdma_krping.ko: > 5.10.0-1/modules.dep")
    finding = only(doctor(guest), "module-other-kernel", "5.10.0-1")
    cure(guest, finding, make(f"cp /tmp/index {INDEX}"))
    cure(guest, only(doctor(guest), "module-not-loaded", severity="info"))
    sh("rm -r /lib/modules/5.10.0-1")


@pytest.mark.parametrize("spoil, name, evidence", [
    (lambda ko: ko.replace(b" SMP ", b" UP  "), "module-other-kernel", "vermagic"),
    (lambda ko: with_other_crc(ko, "module_layout"), "module-other-kernel", "module_layout"),
    (lambda ko: with_other_crc(ko, "rdma_connect"), "module-other-stack", "rdma_connect"),
], ids=["vermagic", "layout", "stack"])
def test_module_built_for_something_else(guest, sh, spoil, name, evidence):
    guest.put("/tmp/bad.ko", spoil(kbuild.build(kbuild.KRPING, guest.kernel).read_bytes()))
    sh(f"rmmod rdma_krping; mv {OURS} /tmp/good.ko; mv /tmp/bad.ko {OURS}")
    finding = only(doctor(guest), name, evidence)
    assert advises(guest, "ping --loopback", finding)  # so the kernel does refuse it
    cure(guest, finding, make(f"mv /tmp/good.ko {OURS}"))


@pytest.mark.parametrize("name", ["nvme-rdma", "rpcrdma"])
def test_a_module_that_a_vendors_stack_left_behind(guest, sh, name):
    folder = f"/lib/modules/{guest.kernel.release}"
    stock = stock_module(guest, name)
    sh(f"mkdir {folder}/updates; cp {INDEX} /tmp/index; echo updates/{name}.ko: >> {INDEX}")
    guest.put(f"{folder}/{name}.ko", stock)
    guest.put(f"{folder}/updates/{name}.ko", with_other_crc(stock, "rdma_resolve_addr"))
    finding = only(doctor(guest), "upper-module-other-stack", name, "rdma_resolve_addr",
                   severity="warning")
    cure(guest, finding, f"depmod() {{ test ! -e {folder}/updates/{name}.ko && "
                         f"sed -i s,^updates/,, {INDEX}; }}")
    sh(f"mv /tmp/index {INDEX}; rm -r {folder}/updates {folder}/{name}.ko")


def test_boot_options_and_signatures(new_guest):
    def boot(cmdline):
        return new_guest(cmdline=cmdline,
                         qemu_args=("-machine", "q35", "-device", "intel-iommu"))

    guest = boot("intel_iommu=on swiotlb=32768,force")
    bounce, iommu = doctor(guest)["findings"]
    assert (bounce["id"], iommu["id"]) == ("bounce-buffers", "iommu-translated")
    guest.run("mkdir /etc/default", check=True)
    guest.put("/etc/default/grub", f'GRUB_CMDLINE_LINUX="{guest.config.cmdline}"\n'.encode())
    update = 'update-grub() { . /etc/default/grub && echo "$GRUB_CMDLINE_LINUX"; }'
    paste(guest, bounce, update)
    cmdline = paste(guest, iommu, update).out.strip()

    guest.run("mount -t securityfs none /sys/kernel/security && "
              "echo integrity > /sys/kernel/security/lockdown", check=True)
    paste(guest, only(doctor(guest), "lockdown", "dma_mr", severity="info"))
    guest.run("rmmod rdma_krping", check=True)
    unsigned = only(doctor(guest), "module-unsigned", "lockdown=integrity")
    assert advises(guest, "ping --loopback", unsigned)
    guest.run(f"bash -n <<< {shlex.quote(unsigned['next'])}", check=True)
    # A guest has no firmware to enrol a key, so a module that Debian signed stands in for ours.
    guest.run(f"cp /lib/modules/*/veth.ko {OURS}", check=True)
    assert problems(doctor(guest)) == []

    guest.run("echo 1 > /proc/sys/kernel/modules_disabled", check=True)
    paste(guest, only(doctor(guest), "module-loading-disabled"))
    assert guest.read("/etc/modules-load.d/krping.conf").split() == ["rdma_krping"]
    guest.close()
    assert doctor(boot(cmdline))["findings"] == []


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
def udapl(guest, sh):
    guest.put("/tmp/dtest", Path(shutil.which("dtest")).read_bytes())
    for name in ("libdat2.so.2", "libdaplofa.so.2", "libdaploscm.so.2", "libdl.so.2",
                 "libpthread.so.0"):
        guest.put(f"/usr/lib/{name}", (LIBRARIES / name).read_bytes())
    sh("chmod +x /tmp/dtest; cp /etc/hosts /tmp/hosts")
    yield
    sh("rm /etc/dat.conf* /usr/lib/lib*.so.*; mv /tmp/hosts /etc/hosts")


def test_dat_conf_entries(guest, sh, udapl):
    sh("echo 127.0.1.1 guest1 >> /etc/hosts")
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

    sh("mv /usr/lib/libdaplofa.so.2 /tmp")
    cure(guest, only(doctor(guest), "dat-library"),
         apt("libdapl2", "mv /tmp/libdaplofa.so.2 /usr/lib"))


def test_debians_own_dat_conf_is_one_finding(guest, udapl):
    guest.put("/etc/dat.conf", Path("/etc/dat.conf").read_bytes())
    cure(guest, only(doctor(guest), "dat-no-entry", severity="warning"))
    only(doctor(guest), "dat-examples", "ofa-v2-local", severity="info")
    assert dtest(guest, "ofa-v2-local") == "listens"


# doctor HOST

def serve(guest, flags=""):
    job = guest.start(f"exec krpingctl serve --json {flags}")
    guest.wait_until(lambda: b"listening on" in job.stderr or not job.running)
    assert job.running, job.wait()
    return job


def stop(*jobs):
    for job in jobs:
        job.signal("TERM")
        job.wait()


def paste_there(far, finding, address):
    ssh, host, command = finding["next"].split(" ", 2)
    assert (ssh, host) == ("ssh", address)
    return paste(far, {"next": command})


def test_every_end_is_tried_in_both_directions(pair, provider):
    near, far = pair
    servers = serve(far), serve(far, "--engine user --port 7175")
    report = doctor(near, f"{far.addr(provider)} --port 7174 --port 7175")
    assert report["findings"] == []
    assert report["route"] == {"address": far.addr(provider), "source": near.addr(provider),
                               "interface": near.netdev(provider)}
    ends = ("kernel", "user")
    assert sorted((run["trial"], run["engine"], run["peer"]["engine"]) for run in report["runs"]
                  if run["ok"]) == sorted(
        [("loopback", end, end) for end in ends]
        + [(trial, ours, theirs) for trial in ("connect", "to-peer", "from-peer")
           for ours in ends for theirs in ends])
    text = near.run(f"{NOBODY} krpingctl doctor {far.link_local(provider)}%{near.netdev(provider)}",
                    check=True).out
    assert "kernel end was not tried" in text and text.count(" pass\n") == 4
    stop(*servers)


def test_no_route_and_no_server(pair, provider):
    near, far = pair
    host = far.addr(provider)
    finding = only(doctor(near, host), "peer-no-server", "7174")
    pid = json.loads(paste_there(far, {"next": finding["next"] + " --json"}, host).out)["pid"]
    assert doctor(near, host)["findings"] == []
    if provider == "rxe":
        near.run("ip route del 192.0.2.0/24", check=True)
        cure(near, only(doctor(near, host), "no-route", "eth0"), line=host)
        near.run(f"ip route del {host} && ip route add 192.0.2.0/24 dev eth0", check=True)
    far.run(f"kill {pid}; while grep -qs krpingctl /proc/{pid}/cmdline; do sleep 0.1; done")


def test_the_end_at_fault_is_named(pair, faults_in):
    near, far = pair
    host = far.addr("rxe")
    server = serve(far)
    faults_in(near).on("corrupt", op="write", offset=10, period=64, times=0)
    only(doctor(near, host), "local-end", "kernel end", "by loopback")
    faults_in(near).off()

    faults_in(far).on("corrupt", op="write", offset=10, period=64, times=0)
    only(doctor(near, host), "wrong-data", host)
    faults_in(far).off()
    assert doctor(near, host)["findings"] == []
    stop(server)

    server = serve(far, "--allow 203.0.113.0/24")
    only(doctor(near, host), "peer-end", "does not allow")
    stop(server)


def test_the_path_at_fault_is_named(pair):
    near, far = pair
    line = f"{far.addr('rxe')} --timeout 4"
    server = serve(far, "--engine user")
    far.cut_link("rxe")
    only(doctor(near, line, NOBODY), "peer-unreachable", "eth0")
    far.restore_link("rxe")

    far.run("ip link set eth0 mtu 1500", check=True)
    drops, mtu = problems(doctor(near, line, NOBODY))
    assert drops["id"] == "path-drops" and "large ones do not" in drops["message"]
    assert mtu["id"] == "mtu-differs" and "4096 here and 1024" in mtu["message"]
    cure(near, mtu, line=far.addr("rxe"))
    stop(server)
    for guest in pair:
        guest.run("ip link set eth0 mtu 9000", check=True)
