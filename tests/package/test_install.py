# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`make install` into a folder, and the man page and the completion that it leaves there."""

import os
import re
from pathlib import Path

import pytest

from lab.host import ROOT
from support.manual import broken_links, pages_in
from support.packaging import files_in, make, run


def commands():
    """The command table, as the source has it. The kinds of run follow its first row."""
    rows = re.findall(r"^ +ROW\((\w+)\)", (ROOT / "userspace/cli/commands.cpp").read_text(), re.M)
    kinds = (ROOT / "userspace/result/test_kinds.cpp").read_text()
    tests = [name.lower() for name in re.findall(r"\.test = KRP_TEST_(\w+)", kinds)]
    assert "serve" in rows and "ping" in tests
    return rows[:1] + tests + rows[1:]


def flags_of(prefix, command):
    return re.findall(r"^  (--\S+)", run(prefix / "bin/krpingctl", command, "--help"), re.M)


def complete(prefix, line, cwd=ROOT):
    """What a tab at the end of `line` offers."""
    words = re.sub("=", " = ", line).split(" ")
    return run("bash", "-c", 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))\n'
               '_krpingctl krpingctl "${@: -1}" "${@: -2:1}"; printf "%s\\n" "${COMPREPLY[@]}"',
               prefix / "share/bash-completion/completions/krpingctl", "krpingctl", *words,
               cwd=cwd, PATH=f"{prefix}/bin:/usr/bin:/bin").strip().splitlines()


def test_without_headers_the_tool_is_installed_alone_and_uninstalled(tmp_path):
    uname = tmp_path / "bin/uname"
    uname.parent.mkdir()
    uname.write_text('#!/bin/sh\n[ "$1" = -r ] && echo 9.9-bare || /bin/uname "$@"\n')
    uname.chmod(0o755)
    place = ("DESTDIR=~/a stage", "PREFIX=/opt/k")
    user = {"HOME": tmp_path, "PATH": f"{uname.parent}:{os.environ['PATH']}"}

    assert "next: apt-get install linux-headers-9.9-bare" in make(
        "install", *place, **user).splitlines()[-1]
    prefix = tmp_path / "a stage/opt/k"
    assert run(prefix / "bin/krpingctl", "--version").startswith("krpingctl ")
    assert "ExecStart=/opt/k/bin/" in (prefix / "lib/systemd/system/krping.service").read_text()
    make("uninstall", *place, **user)
    assert files_in(tmp_path / "a stage") == set()


RHEL_SUDOERS = "# Defaults secure_path = /usr/local/bin\nDefaults    secure_path = /sbin:/usr/bin\n"
DEBIAN_SUDOERS = 'Defaults\tsecure_path="/usr/local/sbin:/usr/local/bin:/usr/bin"\n'


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize("files, prefix, linked", [
    ({"etc/sudoers": RHEL_SUDOERS}, "/usr/local", True),
    ({"etc/sudoers": RHEL_SUDOERS}, "/opt/k", False),
    ({"etc/sudoers": RHEL_SUDOERS, "etc/sudoers.d/site": DEBIAN_SUDOERS}, "/usr/local", False),
    ({"etc/sudoers": "root ALL=(ALL) ALL\n"}, "/usr/local", False),
], ids=["rhel", "own-prefix", "searched", "no-secure-path"])
def test_the_tool_is_linked_where_sudo_would_not_find_it(tmp_path, files, prefix, linked):
    write_files(tmp_path, files)
    place, link = (f"DESTDIR={tmp_path}", f"PREFIX={prefix}"), tmp_path / "usr/bin/krpingctl"
    assert ("since sudo" in make("install-tools", *place)) == linked == link.is_symlink()
    if linked:
        assert link.readlink() == Path("/usr/local/bin/krpingctl")
        assert "sudo does not" not in make("install-tools", *place)
    make("uninstall", *place)
    assert files_in(tmp_path) == set(files)


def test_a_packaged_tool_is_not_replaced_by_the_link_for_sudo(tmp_path):
    write_files(tmp_path, {"etc/sudoers": RHEL_SUDOERS, "usr/bin/krpingctl": "from the RPM"})
    assert "runs the other krpingctl" in make("install-tools", f"DESTDIR={tmp_path}")
    make("uninstall", f"DESTDIR={tmp_path}")
    assert (tmp_path / "usr/bin/krpingctl").read_text() == "from the RPM"


@pytest.mark.parametrize("vendor", ["mlnx-ofed-kernel", "mlnx-ofa_kernel"])
def test_dkms_is_told_to_build_a_vendors_stack_first(tmp_path, vendor):
    def depends():
        return run("bash", "-c", 'source packaging/dkms.conf && echo "${BUILD_DEPENDS[@]}"',
                   dkms_tree=tmp_path).split()

    write_files(tmp_path, {f"{vendor}/25.10/source/dkms.conf": ""})
    assert depends() == [vendor]
    (tmp_path / vendor / "25.10/source/dkms.conf").unlink()
    assert depends() == []


@pytest.mark.parametrize("makefile, words", [(False, "next: give KDIR="), (True, "is built")])
def test_a_kdir_that_is_given_must_do(tmp_path, makefile, words):
    if makefile:
        (tmp_path / "Makefile").touch()
    assert words in make("install", f"KDIR={tmp_path}", f"DESTDIR={tmp_path}/stage", rc=2)
    assert not (tmp_path / "stage").exists()


def test_each_header_compiles_by_itself(installed):
    headers = sorted((installed / "include/krping").iterdir())
    assert [path.name for path in headers] == sorted(p.name for p in (ROOT / "uapi").glob("*.h"))
    run("gcc", "-Wall", "-Werror", "-fsyntax-only", "-xc", *headers, cwd=Path("/"))


def test_the_manual_is_installed_whole_and_its_links_work(installed):
    manual = installed / "share/doc/krping-ng"
    assert ([page.relative_to(manual) for page in pages_in(manual)] ==
            [page.relative_to(ROOT) for page in pages_in(ROOT)])
    assert broken_links(manual) == []


def test_the_man_page_has_every_line_of_every_commands_help(installed):
    page = run("man", "--warnings", "--nh", "--nj", "-l", installed / "share/man/man1/krpingctl.1",
               MANWIDTH="500")
    assert "warning:" not in page and "@COMMANDS@" not in page
    page = " ".join(page.split())
    for command in commands():
        for line in run(installed / "bin/krpingctl", command, "--help").splitlines():
            assert " ".join(re.sub(r"^(Usage: krpingctl|Flags:|  #)", "", line).split()) in page


def test_completion_offers_every_command_and_flag(installed):
    assert complete(installed, "") == commands()
    for command in commands():
        assert complete(installed, f"{command} --") == ["--help", *flags_of(installed, command)]


@pytest.mark.parametrize("line, offers", [
    ("--json pi", ["ping"]),
    ("bw node7 --validate --du", ["--duration", "--duplex"]),
    ("bw --op r", ["read"]),
    ("bw --engine=u", ["user"]),
    ("bw --count ", []),
    ("bw localh", ["localhost"]),
    ("check --expect a", ["a result.json"]),
    ("report a", ["a result.json"]),
])
def test_completion_knows_a_values_kind(installed, tmp_path, line, offers):
    (tmp_path / "a result.json").touch()
    assert complete(installed, line, tmp_path)[:len(offers) or None] == offers


def test_completion_offers_every_memory_mode(installed):
    modes = re.findall(r"^KRP_\w+_MODE\(\w+, (\w+)",
                       (ROOT / "kmod/portable/spec/mode_list.h").read_text(), re.M)
    assert sorted(complete(installed, "ping --mem-mode ")) == sorted(modes)


def test_the_tool_takes_format_from_the_header_that_every_fmt_has_it_in():
    """In newer releases core.h has no fmt::format(), and Debian's fmt would hide that."""
    sources = [*ROOT.glob("userspace/**/*.?pp"), *ROOT.glob("tests/**/*.?pp")]
    assert sources and [path for path in sources if "<fmt/core.h>" in path.read_text()] == []
