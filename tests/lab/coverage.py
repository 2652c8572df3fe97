# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Line coverage of kmod/, from the counts that guests of the debug kernel keep."""

import io
import json
import shutil
import sys
import tarfile
import tempfile
from collections import defaultdict
from pathlib import Path

from .errors import LabError
from .guest import Guest
from .host import BUILD, run
from .kbuild import KRPING
from .kernels import DEBUG

TARGET = 90.0  # percent
_OBJECTS = BUILD / DEBUG / KRPING.name
_COUNTS = BUILD / DEBUG / "coverage"


def forget() -> None:
    shutil.rmtree(_COUNTS, ignore_errors=True)


def collect(guest: Guest) -> None:
    """Saves the counts of every load of the module in this guest."""
    # The kernel's files claim to be empty, which tar believes and cp does not.
    job = guest.start(f"cp -a '/sys/kernel/debug/gcov{_OBJECTS}' /tmp/gcov && tar -cC /tmp/gcov .")
    if job.wait(300).rc:
        raise LabError(f"{guest.name} has no coverage to give: {job.stderr.decode()}")
    _COUNTS.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=_COUNTS))
    with tarfile.open(fileobj=io.BytesIO(job.stdout)) as archive:
        archive.extractall(folder, [m for m in archive if m.name.endswith(".gcda")])
    for counts in folder.rglob("*.gcda"):
        notes = counts.relative_to(folder).with_suffix(".gcno")
        shutil.copy(_OBJECTS / notes, folder / notes)


def _lines() -> dict[str, dict[int, bool]]:
    """Whether each line ran, by file."""
    counts = sorted(_COUNTS.rglob("*.gcda"))
    if not counts:
        raise LabError("there are no counts\n  next: run 'make coverage'")
    files: dict[str, dict[int, bool]] = defaultdict(dict)
    for unit in counts:
        report = json.loads(run("gcov", "--json-format", "--stdout", unit))
        for source in report["files"]:
            path = Path(report["current_working_directory"], source["file"]).resolve()
            if path.is_relative_to(KRPING.top / "kmod"):
                ran = files[str(path.relative_to(KRPING.top))]
                for line in source["lines"]:
                    number = line["line_number"]
                    ran[number] = ran.get(number, False) or line["count"] > 0
    return files


def main() -> int:
    files = _lines()
    for name, ran in sorted(files.items()):
        missed = [str(number) for number in sorted(ran) if not ran[number]]
        print(f"{100 * sum(ran.values()) / len(ran):5.1f}% of {len(ran):4}  {name}"
              + (f"  not run: {' '.join(missed)}" if missed else ""))
    every = [done for ran in files.values() for done in ran.values()]
    percent = 100 * sum(every) / len(every)
    print(f"{percent:5.1f}% of {len(every):4}  in all; the target is {TARGET:.0f}%")
    return int(percent < TARGET)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except LabError as error:
        sys.exit(f"lab: {error}")
