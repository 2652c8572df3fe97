# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Networks that are subtly wrong: doctor or the run names the cause, and its fix makes a run pass.

`near` runs doctor and the client, and `far` the server.
"""

import re

import pytest

from lab.network import PROVIDERS, Port
from support.doctor import advice, advises, doctor, only, paste, paste_there, problems, sh
from support.doctor import close_guests_after_a_failure  # noqa: F401
from support.standin import stock_module
from support.tool import NOBODY, tool

pytestmark = pytest.mark.one_kernel

HOST = "192.0.2.2"
QUICK = "--timeout 3"
BRIDGE = ("llc", "stp", "bridge")

UNDO = """
    krpingctl stop --all
    for device in /sys/class/infiniband/*; do rdma link del ${device##*/}; done
    for link in /sys/class/net/*/; do
        link=${link%/}
        [[ $link = */@(lo|eth?) ]] || ip link del ${link##*/}
    done
    for setting in arp_ignore arp_announce rp_filter; do
        echo 0 > /proc/sys/net/ipv4/conf/all/$setting
    done
    ip -force -batch - <<< 'rule del table 20
        route flush table 20
        address flush dev eth0 scope global
        address flush dev eth1 scope global
        neigh flush all'
    tc qdisc del dev eth0 clsact
    tc qdisc del dev eth1 clsact
    set -e
"""


@pytest.fixture(scope="module", autouse=True)
def close_guests_at_the_end(pool):
    """Their modules and mounts stay from test to test."""
    yield
    pool.keep_only(None, ())


@pytest.fixture
def near(pair):
    yield pair[0]
    jobs = [guest.start(UNDO + "".join(Port(one, host).bring_up() for one in PROVIDERS))
            for host, guest in enumerate(pair, 1)]
    assert [job.wait().rc for job in jobs] == [0, 0]


@pytest.fixture
def far(pair, near):
    return pair[1]


def load(guest, *names):
    for name in names:
        if not re.search(rf"^{name} ", guest.read("/proc/modules"), re.M):
            guest.put("/tmp/module.ko", stock_module(guest, name))
            sh(guest, "insmod /tmp/module.ko")


def serve(guest):
    sh(guest, "krpingctl serve --detach")


def passes(guest, line=HOST, prefix=""):
    return tool(guest, f"ping {line} --count 2 --size 16K", prefix=prefix)["ok"]


def drop(guest, match, action="drop", netdev="eth0"):
    """Filters what arrives, as a firewall or a bad link would."""
    load(guest, "sch_ingress", "cls_u32", "act_gact")
    sh(guest, f"tc qdisc add dev {netdev} clsact\n"
              f"tc filter add dev {netdev} ingress protocol ip u32 {match} action {action}")


def add_vlan(guest, netdev, address):
    load(guest, "llc", "stp", "garp", "mrp", "8021q")
    sh(guest, f"ip link add {netdev}.7 link {netdev} up type vlan id 7\n"
              f"ip address add {address} dev {netdev}.7")


def await_gid(guest, address):
    gid = "ffff:{:02x}{:02x}:{:02x}{:02x}".format(*map(int, address.split(".")))
    guest.wait_until(lambda: gid in guest.run("cat /sys/class/infiniband/*/ports/1/gids/?").out)


# Several ports in one subnet

def test_two_ports_in_one_subnet(near, far):
    """The bridge stands for the switch, and n0 and n1 for the two ports."""
    load(far, *BRIDGE)
    sh(far, """rdma link del rxe0; ip address flush dev eth0 scope global; modprobe veth
        ip link add sw arp off up type bridge; ip link set eth0 master sw
        for i in 0 1; do
            ip link add n$i mtu 9000 address 02:00:00:00:09:0$i up type veth peer name p$i mtu 9000
            ip link set p$i master sw up; ip address add 192.0.2.$((i + 2))/24 dev n$i
            rdma link add rxe$i type rxe netdev n$i
        done""")
    far.wait_until(lambda: sh(far, "rdma link").count("ACTIVE") == 3)
    serve(far)
    finding = only(doctor(far), "arp-flux", "n0 and n1", "arp_ignore=0", severity="warning")

    # Which port answers first is a race, so the wrong one is made to win.
    sh(near, f"ip neigh replace {HOST} lladdr 02:00:00:00:09:01 dev eth0")
    shared = only(doctor(near, f"{HOST} {QUICK}"), "duplicate-address", ":09:00 and", ":09:01")
    assert finding["next"] in paste_there(far, shared, HOST).out

    # It is the port that answers for the other whose settings count.
    sh(far, "sysctl -w net.ipv4.conf.n0.arp_ignore=1 net.ipv4.conf.n0.arp_announce=2")
    only(doctor(far), "arp-flux", "n1 has arp_ignore=0", severity="warning")
    paste(far, finding)
    sh(near, f"ip neigh del {HOST} dev eth0; ip neigh flush all")
    assert passes(near) and passes(near, "192.0.2.3")

    sh(far, "sysctl -w net.ipv4.conf.all.rp_filter=1")
    sh(near, "ip neigh flush all")
    assert near.run("ping -c 1 -W 1 192.0.2.3").rc == 1
    paste(far, only(doctor(far), "reverse-path", "n1 has rp_filter=1", severity="warning"))
    sh(near, "ip neigh flush all")
    assert passes(near, "192.0.2.3") and problems(doctor(far)) == []


def test_a_fault_that_goes_away_is_not_an_engines(near, far):
    sh(far, "ip address add 192.0.2.9/24 dev eth0")
    serve(far)
    sh(near, "ip neigh replace 192.0.2.9 lladdr 02:00:00:00:09:09 dev eth0")
    # Mends the neighbour entry once the first engine's trial has failed.
    job = near.start(f"""krpingctl doctor 192.0.2.9 {QUICK} --json &
        until grep -q 'addr=192.0.2.9' /proc/krping_results; do sleep 0.05; done
        ip neigh del 192.0.2.9 dev eth0
        wait $!""")
    result = job.wait()
    assert result.rc == 0 and '"intermittent"' in result.out and "local-end" not in result.out


# Stacked interfaces and routes

@pytest.mark.parametrize("provider, kind, modules", [
    ("rxe", "bridge", BRIDGE), ("siw", "bond mode active-backup", ("tls", "bonding"))],
    ids=["bridge", "bond"])
def test_a_software_device_on_a_member(near, far, provider, kind, modules):
    netdev, device = near.netdev(provider), near.device(provider)
    remake = f"rdma link del {device}; rdma link add {device} type {provider} netdev {netdev}"
    load(near, *modules)
    serve(far)
    sh(near, f"""ip link add top mtu 9000 type {kind}; ip link set {netdev} down
        ip link set {netdev} master top; ip link set {netdev} up; ip link set top up
        {remake}""")
    near.wait_until(lambda: near.read("/sys/class/net/top/operstate") == "up\n")
    paste(near, only(doctor(near), "stacked-interface", "belongs there", severity="warning"))
    assert passes(near, far.addr(provider))

    sh(near, remake)
    finding = only(doctor(near), "stacked-interface", f"{netdev}, which is a port of top",
                   severity="warning")
    assert only(doctor(near, far.addr(provider)), "stacked-interface")["next"] == finding["next"]
    paste(near, finding)
    assert passes(near, far.addr(provider))


def test_a_vlan_works_and_a_macvlan_needs_a_device(near, far):
    for host, guest in enumerate((near, far), 1):
        add_vlan(guest, "eth0", f"203.0.113.{host}/25")
    sh(far, "ip address add 203.0.113.130/25 dev eth0")
    serve(far)
    assert problems(doctor(near, "203.0.113.2", NOBODY)) == []

    load(near, "macvlan")
    sh(near, "ip link add top link eth0 up type macvlan; ip address add 203.0.113.129/25 dev top")
    await_gid(near, "203.0.113.129")
    finding = only(doctor(near), "stacked-interface", "macvlan top", severity="warning")
    assert advises(near, "ping 203.0.113.130 --timeout 1", finding)
    paste(near, finding)
    assert passes(near, "203.0.113.130") and passes(near) and problems(doctor(near)) == []


def test_siw_listens_on_a_vlan_only_by_its_address(near, far):
    for host, guest in enumerate((near, far), 1):
        add_vlan(guest, "eth1", f"203.0.113.{host}/24")
    serve(far)
    only(doctor(near, "203.0.113.2", NOBODY), "peer-no-server", "serve --bind 203.0.113.2")
    sh(far, "krpingctl stop --all; krpingctl serve --bind 203.0.113.2 --detach")
    assert passes(near, "203.0.113.2")


def test_a_software_device_in_a_vrf(near, far):
    load(near, "vrf")
    serve(far)
    sh(near, "ip link add red up type vrf table 9; ip link set eth0 master red\n"
             "rdma link del rxe0; rdma link add rxe0 type rxe netdev eth0")
    paste(near, only(doctor(near, HOST), "stacked-interface", "VRF red"))
    assert passes(near)


def test_a_route_only_from_the_ports_address(near, far):
    serve(far)
    sh(near, """rdma link del siw0; ip route del 192.0.2.0/24 dev eth0
        ip route add 192.0.2.0/24 dev eth0 table 20; ip rule add from 192.0.2.1 lookup 20
        ip route add default via 198.51.100.2 dev eth1""")
    only(doctor(near), "route-needs-source", "192.0.2.0/24", severity="info")
    (finding,) = problems(doctor(near, HOST))
    assert finding["id"] == "route-needs-source" and "--device rxe0" in finding["message"]
    assert finding["next"].endswith("--source 192.0.2.1") and advises(near, f"ping {HOST}", finding)
    assert paste(near, finding).out.count(" pass\n") == 10
    assert problems(doctor(near, f"{HOST} --device rxe0", NOBODY)) == []
    assert near.run(f"krpingctl doctor {HOST} --source 192.0.2.7").rc == 2


# Addresses

def test_an_address_that_both_hosts_have(near, far):
    sh(far, f"ip address del {HOST}/24 dev eth0; ip address add 192.0.2.1/24 dev eth0")
    for guest in near, far:
        serve(guest)
    finding = only(doctor(near), "duplicate-address", "02:00:00:00:01:02")
    # Only root can probe.
    only(doctor(near, "192.0.2.1", NOBODY), "host-is-local", severity="warning")
    paste(near, finding, typed="192.0.2.3/24")
    await_gid(near, "192.0.2.3")
    (run,) = tool(near, "ping 192.0.2.1 --count 1")["runs"]
    assert run["local"]["gid"] != run["peer"]["gid"] and problems(doctor(near)) == []


def test_a_management_name(near, far):
    for guest in near, far:
        sh(guest, "rdma link del siw0")
    serve(far)
    sh(near, "echo 198.51.100.2 nodeb >> /etc/hosts")
    report = doctor(near, "nodeb")
    finding = only(report, "route-without-rdma", "management", "192.0.2.0/24 (rxe0)")
    assert not any("rdma link add" in one["next"] for one in report["findings"])
    assert advises(near, "ping nodeb", finding)
    listed = paste_there(far, finding, "198.51.100.2").out
    assert passes(near, re.findall(r"192\.0\.2\.\d+", listed)[0])


def test_a_name_that_is_a_loopback_address_and_one_that_is_a_device(guest, pair):
    sh(guest, "echo 127.0.1.1 myself >> /etc/hosts")
    for flags in ("--bind myself", "--bind 127.0.0.1 --engine user"):
        assert "loopback" in tool(guest, f"serve --detach {flags}", rc=2)["error"]["message"]
    paste(guest, only(doctor(guest, "myself"), "route-without-rdma", "loopback address"))

    assert doctor(guest, "rxe0")["findings"] == []
    assert "--device rxe0" in tool(guest, "ping rxe0", rc=2)["error"]["next"]
    for line in ("ping --loopback --device rxe0:2", "doctor rxe0:2"):
        assert advice(guest, line) == "use rxe0:1"


# IP works, and RDMA does not

@pytest.mark.parametrize("provider, match, words", [
    ("rxe", "match ip protocol 17 0xff match ip dport 4791 0xffff", "UDP port 4791"),
    ("siw", "match ip protocol 6 0xff match ip sport 7174 0xffff", "TCP port 7174")],
    ids=PROVIDERS)
def test_a_firewall(near, far, provider, match, words):
    host, netdev = far.addr(provider), near.netdev(provider)
    serve(far)
    drop(near, match, netdev=netdev)
    finding = only(doctor(near, f"{host} {QUICK}"), "port-blocked", "answers ARP and ping", words)
    assert "action drop" in paste(near, finding).out
    sh(near, f"tc qdisc del dev {netdev} clsact")
    assert passes(near, host)


def test_iwarp_against_roce(near, far):
    sh(near, "rdma link del rxe0; rdma link add siw1 type siw netdev eth0")
    for guest in near, far:
        serve(guest)
    finding = only(doctor(near, HOST, NOBODY), "peer-no-server", "not iWARP", "rdma link")
    assert "RoCE" in paste_there(far, finding, HOST).out
    only(doctor(far, f"192.0.2.1 {QUICK}", NOBODY), "port-blocked")
    sh(near, "krpingctl stop --all; rdma link del siw1; rdma link add rxe0 type rxe netdev eth0")
    assert passes(near)


# Loss, the traffic class and sizes

def test_loss_one_way(near, far):
    serve(far)
    drop(far, "match ip protocol 17 0xff", "pass random determ drop 23")
    assert "had to be resent" in sh(near, f"krpingctl bw {HOST} --count 4")
    paste(near, only(doctor(near, HOST, NOBODY), "packets-resent", "completer_retry_err",
                     severity="warning"))
    sh(far, "tc qdisc del dev eth0 clsact")
    assert passes(near)


def test_a_run_survives_a_lost_greeting(near, far):
    """It is the client's second SEND. On rxe, a resent request breaks a registration behind it."""
    serve(far)
    drop(far, "match u8 4 0xff at 28", "pass random determ drop 2")  # the opcode SEND Only
    job = near.start(f"exec krpingctl lat {HOST} --count 1 --timeout 60")
    far.wait_until(lambda: "dropped 0" not in sh(far, "tc -s filter show dev eth0 ingress"))
    sh(far, "tc qdisc del dev eth0 clsact")
    assert job.wait().rc == 0, job.stderr


def test_a_default_traffic_class_that_is_lossy(near, far):
    serve(far)
    drop(far, "match ip dsfield 0x68 0xfc", "pass random determ drop 20")
    load(near, "configfs")
    folder = "/sys/kernel/config/rdma_cm/rxe0"
    sh(near, f"mount -t configfs none /sys/kernel/config; mkdir {folder}\n"
             f"echo 104 > {folder}/ports/1/default_roce_tos")
    text = sh(near, f"krpingctl bw {HOST} --count 4")
    assert "type of service 104" in text.splitlines()[0] and "another --tos" in text
    for flags, shown in (("", (104, "default_roce_tos")), ("--tos 32", (32, "option"))):
        (run,) = tool(near, f"lat {HOST} --count 1 {flags}")["runs"]
        assert (run["tos"], run["tos_from"]) == shown
    finding = only(doctor(near, HOST, NOBODY), "packets-resent", "type of service 104",
                   severity="warning")
    dropped = "tc -s filter show dev eth0 ingress | grep -o 'dropped [0-9]*'"
    before = sh(far, dropped)
    assert "type of service 0" in paste(near, finding).out and sh(far, dropped) == before
    sh(near, f"rmdir {folder}; umount /sys/kernel/config")


def test_ends_whose_mtus_differ(near, far):
    sh(far, "ip link set eth0 mtu 1500")
    serve(far)
    error = tool(near, f"bw {HOST} --op read --count 20 --timeout 2", rc=1)["error"]
    assert "4096 at the client and 1024" in error["message"]
    assert "driver" not in error["message"] + error["next"]
    paste(near, only(doctor(near, f"{HOST} {QUICK}", NOBODY), "mtu-differs", "4096 here and 1024"))
    assert passes(near)


def test_a_smaller_mtu_on_the_way(near, far):
    serve(far)
    drop(far, "match u16 0x1000 0x1000 at 2")  # an IP length of 4096 or more
    paste(near, only(doctor(near, f"{HOST} {QUICK}", NOBODY), "path-drops", "has 2048 bytes"))
    assert passes(near)


# Control groups

@pytest.mark.parametrize("version", [1, 2])
def test_a_control_group_above_the_jobs_limits_objects(pair, version):
    """Each version has a guest of its own, since the controller stays with the first."""
    guest, top = pair[version - 1], "/tmp/groups"
    mount = (f"mount -t cgroup -o rdma none {top}" if version == 1 else
             f"mount -t cgroup2 none {top}; echo +rdma > {top}/cgroup.subtree_control")
    sh(guest, f"mkdir {top}; {mount}; mkdir -p {top}/job/step\n"
              f"echo rxe0 hca_handle=8 hca_object=3 > {top}/job/rdma.max")
    inside = f"echo $$ > {top}/job/step/cgroup.procs;"
    line = f"--loopback {guest.addr('rxe')} --engine user"
    finding = only(doctor(guest, prefix=inside), "cgroup-limit", f"{top}/job/rdma.max",
                   "hca_object=3")
    if version == 2:
        assert finding in doctor(guest, guest.addr("rxe"), inside)["findings"]
    assert advice(guest, f"ping {line}", inside) == f"{finding['message']}. Run: {finding['next']}"
    paste(guest, finding)
    assert passes(guest, line, inside)
    guest.put(f"{top}/job/rdma.max", b"rxe0 hca_handle=max")
