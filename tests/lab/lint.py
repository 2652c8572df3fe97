# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Checks the kernel code with the kernel's own tools."""

from collections.abc import Sequence

from . import kbuild
from .errors import LabError
from .host import BUILD, ROOT, run, say
from .kernels import DEFAULT, Kernel, get_kernel


def _checkpatch(kernel: Kernel) -> str:
    sources = [path.relative_to(ROOT) for module in kbuild.MODULES for path in module.sources()]
    if not sources:
        return ""
    try:
        # The licence check needs a whole kernel tree.
        return run("perl", kernel.source / "scripts/checkpatch.pl", "--strict", "--no-tree",
                   "--terse", "--quiet", "--show-types", "--file", *sources, cwd=ROOT)
    except LabError as error:
        return str(error).partition("\n")[2] + "\n"


def _compile(module: kbuild.Module, kernel: Kernel) -> str:
    return kbuild.make(module, kernel, BUILD / kernel.name / f"{module.name}-lint",
                       "W=1", "KCFLAGS=-Werror", "C=2")


def main(names: Sequence[str]) -> int:
    say("checkpatch")
    findings = _checkpatch(get_kernel(DEFAULT))
    for kernel in map(get_kernel, names):
        say(f"W=1 and sparse with Linux {kernel.release}")
        findings += "".join(_compile(module, kernel) for module in kbuild.MODULES)
    print(findings, end="")
    return 1 if findings else 0
