# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Builds the project's kernel modules under build/, a folder for each kernel."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from .host import BUILD, JOBS, ROOT, locked, run
from .kernels import DEBUG, TESTED, Kernel


@dataclass(frozen=True)
class Module:
    name: str
    top: Path  # holds its Kbuild
    folders: tuple[str, ...]

    def sources(self) -> list[Path]:
        return sorted(path for folder in self.folders
                      for path in (self.top / folder).rglob("*.[ch]")
                      if not path.name.endswith(".mod.c"))


KRPING = Module("rdma_krping", ROOT, ("kmod", "uapi"))
FAULTS = Module("krp_faults", ROOT / "tests/fixtures/faults", (".",))
BARE = Module("krp_bare", ROOT / "tests/bench/bare", (".",))  # only make bench loads it
RETRANSLATE = Module("krp_retranslate", ROOT / "tests/lab/retranslate", (".",))  # for x86 only
MODULES = (KRPING, FAULTS)


def _mirror(module: Module, farm: Path) -> None:
    """Links the sources into `farm`, since Kbuild before 6.13 writes beside them."""
    links = {farm / path.relative_to(module.top): path
             for path in (module.top / "Kbuild", *module.sources())}
    for link in list(farm.rglob("*")):
        if link.is_symlink() and links.get(link) != link.readlink():
            link.unlink()
    for link, target in links.items():
        if not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)


def make(module: Module, kernel: Kernel, farm: Path, *arguments: str) -> str:
    """Runs Kbuild in `farm` and returns what it complained of, by the sources' own paths."""
    with locked(farm):
        _mirror(module, farm)
        output = run(*kernel.make, "-s", f"-j{JOBS}", "-C", kernel.headers, f"M={farm}",
                     "CONFIG_DEBUG_INFO_BTF_MODULES=", "CFLAGS_MODULE=-g0", *kernel.arch.kbuild,
                     *arguments, "modules")
        # Lint shares the folder, and must not find a file that drew a warning up to date.
        if re.search(r":\d+: warning:", output):
            for stale in list(farm.rglob("*.o")):
                stale.unlink()
    return output.replace(str(farm), str(module.top))


def built(module: Module, kernel: Kernel) -> Path:
    return BUILD / kernel.name / module.name / f"{module.name}.ko"


def build(module: Module, kernel: Kernel) -> Path:
    """Brings a module up to date and returns its file."""
    farm = built(module, kernel).parent
    flags = ["W=1"] if kernel.name in TESTED else []  # as lint does, so that one build serves both
    if kernel.name == DEBUG and module == KRPING:
        flags.append("GCOV_PROFILE=y")
    # Guests have their kernel's own RDMA stack, whatever the host has for the same release.
    sys.stderr.write(make(module, kernel, farm, "OFED_DIR=none", *flags))
    return built(module, kernel)
