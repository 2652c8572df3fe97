# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs krpingctl check in a guest, and passes unless it finds something new."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path

from . import trial
from .errors import LabError
from .guest import boot
from .host import BUILD, LAB, need_tool, say
from .kernels import Kernel
from .machine import Config

KNOWN = LAB / "known-findings.json"
_FAULT = 1  # of krpingctl's exit codes
_TIMEOUT = 3600.0  # each case has its own limit, so this catches only a hung kernel


def _summary(report: dict[str, list[dict[str, str]]], compared: bool) -> str:
    """Each cause with its reproducer, and then what decided the verdict."""
    lines = [f"{cause['verdict']:<5} {cause['device']}: {cause['cause']}\n"
             f"      krpingctl run {shlex.quote(cause['reproduce'])}"
             for cause in report.get("causes", ())]
    cases = {(case["device"], case["name"]): case for case in report.get("cases", ())}
    for change in report.get("worse", ()):
        case = cases[change["device"], change["name"]]
        lines.append(f"NEW   {case['device']}: {case['name']}: {case['detail']}")
    verdicts = [case["verdict"] for case in cases.values()]
    counts = ", ".join(f"{verdicts.count(one)} {one}" for one in ("pass", "fail", "note", "skip"))
    news = f"; {len(report.get('worse', ()))} worse than expected" if compared else ""
    return "\n".join([*lines, f"\n{counts}{news}"])


def main(kernel: Kernel, expect: str, arguments: Sequence[str]) -> bool:
    need_tool()
    expected = None if expect == "none" else Path(expect).expanduser().read_bytes()
    command = ["krpingctl", "check", "--json", *arguments]

    say(f"building the module and booting a guest with Linux {kernel.release}")
    with boot(kernel, Config(faults=False)) as guest, trial.under_test(guest):
        if expected is not None:
            guest.put("/tmp/expected.json", expected)
            command += ["--expect", "/tmp/expected.json"]
        say(shlex.join(command))
        done = guest.run(shlex.join(command), _TIMEOUT)
        if done.rc not in (0, _FAULT):
            raise LabError(f"krpingctl check exited with {done.rc}\n{done.err.rstrip()}")
        saved = BUILD / kernel.name / "check.json"
        saved.write_text(done.out)
        print(_summary(json.loads(done.out), expected is not None))
        print(f"The result is in {saved}; a copy of it serves as EXPECT=.", flush=True)
    return not done.rc
