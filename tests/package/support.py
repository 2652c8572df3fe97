# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Running programs as a user would, and checks that several tests make."""

import json
import os
import re
import subprocess

from lab.host import ROOT

_OF_MAKE = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKEOVERRIDES", "KERNEL", "KDIR", "PYTEST_ARGS")


def run(*argv, rc=0, cwd=ROOT, **variables):
    """Outside the make that started the tests. Returns both streams together."""
    env = {name: value for name, value in os.environ.items() if name not in _OF_MAKE}
    env |= {"PATH": f"{env['PATH']}:/usr/sbin:/sbin", "PWD": cwd, "LC_ALL": "C.UTF-8"} | variables
    done = subprocess.run(argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, errors="replace")
    assert done.returncode == rc, f"{argv}:\n{done.stdout[-6000:]}"
    return done.stdout


def make(*arguments, **options):
    return run("make", "-C", ROOT, "--no-print-directory", *arguments, **options)


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def package_list(name):
    return re.findall(r"^[^#\n]+", (ROOT / "tests/lab/packages" / name).read_text(), re.M)


def assert_the_unit_serves(guest):
    assert guest.run("systemctl is-enabled krping; systemctl is-active krping").out.split() == [
        "disabled", "inactive"]
    guest.run("echo 'OPTIONS=\"--port 7200 --max-mem 64M\"' > /etc/default/krping\n"
              "systemctl start krping", check=True)
    ping = guest.run(f"krpingctl ping {guest.addr('rxe')} --port 7200 --wait 50 --json", check=True)
    assert [each["messages"] for each in json.loads(ping.out)["runs"]] == [10]
    guest.wait_until(lambda: len(guest.results()) == 2)
    assert {(end["role"], end["result"]) for end in guest.results()} == {
        ("client", "pass"), ("server", "pass")}
    guest.run("systemctl stop krping", check=True)
    assert guest.run("systemctl show -P Result krping").out == "success\n"
    guest.wait_until(lambda: not guest.read("/proc/krping"))
