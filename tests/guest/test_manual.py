# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The manual's links lead somewhere, and its shell examples work as they are printed."""

import re
from pathlib import Path

import pytest

import lab
from support.manual import broken_links, pages_in

ROOT = Path(__file__).parents[2]
PAGES = pages_in(ROOT)
SOURCE = ("kmod", "uapi", "userspace", "packaging", "tests")
SOURCE_SUFFIXES = {".c", ".h", ".cpp", ".hpp", ".py", ".mk", ".spec", ".scd"}

# These change the host, or need several or a GPU. Other tests run their like.
NOT_IN_A_GUEST = re.compile(r"\b(make|git|apt-get|dnf|systemctl|mokutil|fleet|cuda)\b|"
                            r"tests/lab/|/etc/default/")

# One guest plays every host, and the benchmarks are cut short, so any comparison may come of them.
STAGE = r"""
set -e -o pipefail
sudo() { "$@"; }
krpingctl() {
    case "$*" in
    io*--reconnect*) command krpingctl "${@/%1m/1ms}" --count 20 --tx-depth 1 ;;
    io*) command krpingctl "$@" --count 2 ;;
    *--count*|*--duration*) command krpingctl "$@" ;;
    bw*|lat*|reg*) set -- "${@/%..8M/..128}"; command krpingctl "$@" --count 2 ;;
    check*--only*) command krpingctl "$@" || [ $? = 1 ] ;;
    check*) command krpingctl "$@" --only 'storage/*' || [ $? = 1 ] ;;
    compare*) command krpingctl "$@" || [[ $? = [13] ]] ;;
    *) command krpingctl "$@" ;;
    esac
}
await_listener() {
    until rdma resource show cm_id | grep -q LISTEN; do kill -0 $!; sleep 0.1; done
}
"""


def examples(page):
    """Each block's commands."""
    for block in re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.M | re.S):
        block = re.sub(r"'[^']*'", lambda quoted: quoted[0].replace("\n", "; "), block)
        lines = (re.sub(r"(^|\s+)#.*", "", line) for line in block.replace("\\\n", "").splitlines())
        yield [line for line in lines if line]


def as_script(commands):
    def staged(command):
        serves = re.search(r"echo server,|krpingctl serve|rping -s", command)
        if serves and "--detach" not in command:
            return f"{command.rstrip('& ')} &\nawait_listener"
        return command
    text = "\n".join(map(staged, commands))
    if "node7" in text and "krpingctl serve" not in text:
        text = f"krpingctl serve --detach\n{text}"
    return f"{STAGE}\n{text}"


def test_links_lead_somewhere():
    assert broken_links(ROOT) == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"\| \[[^]]*\]\(([\w/-]+\.md)\)", PAGES[0].read_text())
    assert {ROOT / name for name in listed} == set(PAGES[1:])


def test_the_pages_that_the_source_names_exist():
    files = [ROOT / "Makefile", *(path for folder in SOURCE for path in (ROOT / folder).rglob("*")
                                  if path.is_file() and path.suffix in SOURCE_SUFFIXES)]
    named = {(name, path) for path in files
             for name in re.findall(r"docs/[\w/-]+\.md", path.read_text())}
    assert len(named) > 20
    assert [(name, path) for name, path in named if not (ROOT / name).exists()] == []


def test_the_netlink_page_names_every_command_and_attribute():
    names = set(re.findall(r"^\tKRP_(?:CMD|A|[A-Z]+_A)_(\w+),",
                           (ROOT / "uapi/krping_netlink.h").read_text(), re.M)) - {"UNSPEC"}
    page = (ROOT / "docs/reference/netlink.md").read_text()
    assert len(names) > 50
    assert [name for name in names if f"`{name}`" not in page] == []


def test_make_has_every_target_that_is_named():
    rules = "".join(path.read_text() for path in (ROOT / "Makefile", *ROOT.glob("*/rules.mk"),
                                                  *ROOT.glob("tests/*/*.mk")))
    targets = {word for line in re.findall(r"^([a-z][\w -]*):", rules, re.M)
               for word in line.split()}
    for page in PAGES:
        named = re.findall(r"(?:^|`|&& |sudo )make ([a-z][\w-]*)", page.read_text(), re.M)
        # The kernel's own targets are there for those who bring a kernel.
        assert set(named) <= targets | {"bzImage", "olddefconfig"}, page.name


@pytest.mark.one_kernel
def test_the_examples_work(new_guest):
    guest = new_guest()
    guest.run(f"""set -e
        rdma dev set {guest.device('rxe')} name mlx5_0
        echo {guest.addr('rxe')} node7 >> /etc/hosts
        mount -t tracefs trace /sys/kernel/tracing
        echo 48 > /proc/sys/vm/nr_hugepages""", check=True)
    failures, ran = [], 0
    for page in PAGES:
        for commands in examples(page):
            commands = [command for command in commands if not NOT_IN_A_GUEST.search(command)]
            if not commands:
                continue
            ran += len(commands)
            try:
                guest.run(f"cd /tmp\nexec &> out\n{as_script(commands)}", timeout=180, check=True)
            except (lab.CommandFailed, lab.CommandTimeout):
                failures.append(f"{page.name}: {commands}\n{guest.read('/tmp/out')[-2000:]}")
            guest.run("krpingctl stop --all; killall -q krpingctl rping")
            guest.wait_until(lambda: guest.run("pidof krpingctl rping").rc)
    assert not failures, "\n".join(failures)
    assert ran > 20
