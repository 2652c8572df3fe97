# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The host's side: folders, locks and programs."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import LabError

LAB = Path(__file__).resolve().parent
ROOT = LAB.parents[1]
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "krping-ng"
JOBS = len(os.sched_getaffinity(0))
# Put before a command, this runs the host's own program even from the lab's Debian.
ON_HOST = (str(LAB / "own-debian"), "host") if os.environ.get("LAB_HOST_ENV") else ()

# Kbuild would take these from the make that started the lab.
_NOT_INHERITED = {"MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKEOVERRIDES", "KERNEL"}


def say(text: str) -> None:
    print(f"lab: {text}", file=sys.stderr, flush=True)


def find_program(name: str) -> Path | None:
    """Finds the distribution's build of a program, whatever the user's PATH holds."""
    found = shutil.which(name, path="/usr/bin:/usr/sbin:/bin:/sbin") or shutil.which(name)
    return Path(found) if found else None


def need_program(name: str) -> Path:
    found = find_program(name)
    if not found:
        raise LabError(f"{name} is not installed\n  next: run 'make setup'")
    return found


def need_tool() -> None:
    if not (BUILD / "bin/krpingctl").exists():
        raise LabError("krpingctl is not built\n  next: run 'make setup tools'")


def run(*argv: str | Path, cwd: Path | None = None) -> str:
    """Runs a program to success and returns its output, both streams together."""
    env = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    done = subprocess.run(
        [need_program(str(argv[0])), *argv[1:]], cwd=cwd, env=env | {"LC_ALL": "C"},
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        text=True, errors="replace")
    if done.returncode:
        command = " ".join(map(str, argv))
        raise LabError(f"'{command}' exited with {done.returncode}:\n{done.stdout.rstrip()}")
    return done.stdout


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other processes off `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path.with_name(f".{path.name}.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Returns `folder`, which `fill` has filled exactly once.

    Kernel trees record their own path, so the folder is filled in place. It counts as there
    only once it has its stamp, and an interrupted attempt starts afresh.
    """
    stamp = folder / ".complete"
    if stamp.exists():
        return folder
    with locked(folder):
        if not stamp.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            stamp.touch()
    return folder
