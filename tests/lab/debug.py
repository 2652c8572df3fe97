# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Builds the kernel that has the checkers, in a cache folder like those of fetch.py."""

import hashlib
import re
import shutil
from pathlib import Path

from .errors import LabError
from .host import JOBS, LAB, run, say

_FRAGMENT = LAB / "debug.config"
# Code that never handles a run's memory goes unchecked, which speeds both the build and the guest.
# From the environment, these yield to the kernel's own exceptions. External modules get it all.
_CHECKED = ("KASAN_SANITIZE=$(if $(filter arch/% fs fs/% drivers/acpi% drivers/pci% drivers/tty%,"
            "$(obj)),n)",
            "UBSAN_SANITIZE=$(if $(filter drivers/infiniband/%,$(obj)),,n)")


def _options(config: Path) -> list[str]:
    return re.findall(r"^CONFIG_.*", config.read_text(), re.M)


def key(source: Path) -> str:
    """Changes with the options and with the kernel's version, which its Makefile holds."""
    recipe = (*_options(_FRAGMENT), *_CHECKED, (source / "Makefile").read_text())
    return hashlib.sha256("\n".join(recipe).encode()).hexdigest()[:8]


def build(source: Path, folder: Path) -> None:
    say(f"building the debug kernel in {folder} (once, about 10 minutes on two cores)")
    headers = folder / "headers"
    make = ("env", *_CHECKED, "make", "-s", f"-j{JOBS}", f"O={headers}")
    run(*make, f"KCONFIG_ALLCONFIG={_FRAGMENT}", "allnoconfig", cwd=source)
    lost = set(_options(_FRAGMENT)) - set(_options(headers / ".config"))
    if lost:
        raise LabError(f"the kernel in {source} drops {' '.join(sorted(lost))}\n"
                       f"  next: add what they now depend on to {_FRAGMENT}")
    run(*make, "vmlinux", "modules", cwd=source)

    (folder / "source").symlink_to(source)
    (folder / "image").symlink_to("headers/vmlinux")
    (folder / "modules").mkdir()
    for module in headers.rglob("*.ko"):
        shutil.copy(module, folder / "modules")
