# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Checks the C code with the kernel's own tools."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from . import kbuild
from .errors import LabError
from .host import JOBS, LAB, ROOT, run, say
from .kernels import DEFAULT, Kernel, get_kernel

_MODULES = (*kbuild.MODULES, kbuild.BARE, kbuild.RETRANSLATE)


def _checkpatch(kernel: Kernel, source: Path) -> str:
    try:
        return run("perl", kernel.source / "scripts/checkpatch.pl", "--strict", "--no-tree",
                   "--terse", "--no-summary", "--show-types", "--file", source.relative_to(ROOT),
                   cwd=ROOT)
    except LabError as error:
        return str(error).partition("\n")[2] + "\n"


def _compile(module: kbuild.Module, kernel: Kernel) -> str:
    output = kbuild.make(module, kernel, kbuild.built(module, kernel).parent, "W=1", "C=2")
    output, skipped = re.subn(r".*sparse is not available or not up to date\n", "", output)
    if skipped:
        say(f"  {module.name}: W=1 only, as this kernel needs a newer sparse")
    return output


def main(names: Sequence[str]) -> int:
    say("checkpatch")
    sources = [LAB / "agent.c", LAB / "verified_io.c",
               *(path for module in _MODULES for path in module.sources())]
    with ThreadPoolExecutor(JOBS) as pool:
        findings = "".join(pool.map(partial(_checkpatch, get_kernel(DEFAULT)), sources))
    print(findings, end="", flush=True)
    for kernel in map(get_kernel, names):
        say(f"W=1 and sparse with Linux {kernel.release}")
        for module in _MODULES:
            output = _compile(module, kernel)
            print(output, end="", flush=True)
            findings += output
    return 1 if findings else 0
