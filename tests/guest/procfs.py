# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs through /proc/krping, as the tests want them."""

import errno
import os
import re
import shlex

from lab.guest import parse_result

MODES = ("fast_reg", "dma_mr", "fmr", "local_dma_lkey", "mr", "rw")
_ERRNOS = {os.strerror(number): name for number, name in errno.errorcode.items()}
_ERRNOS[os.strerror(errno.EOPNOTSUPP)] = "EOPNOTSUPP"


class Outcome(dict):
    """A line of /proc/krping_results, with numbers as numbers."""

    def __getattr__(self, key):
        value = self[key]
        return int(value, 0) if re.fullmatch(r"0|[1-9]\d*|0x[0-9a-f]+", value) else value

    @property
    def error(self):
        return _ERRNOS[os.strerror(self.errno)] if self.errno else None


def write(options):
    return f"echo {shlex.quote(options)} > /proc/krping"


def errno_of(result):
    """The name of the errno that a shell's write met, or None."""
    if not result.rc:
        return None
    return _ERRNOS[result.err.strip().rsplit(": ", 1)[-1]]


def latest(guest, count=1):
    lines = guest.read("/proc/krping_results").splitlines()[-count:]
    return [Outcome(parse_result(line)) for line in lines]


def latest_as(guest, role):
    return next(outcome for outcome in reversed(latest(guest, 20)) if outcome.role == role)


def run(guest, options, timeout=120):
    """One run. Its write must have said what its result says."""
    written = guest.run(write(options), timeout=timeout)
    outcome = next(o for o in reversed(latest(guest, 20)) if "parent" not in o
                   and (o.role != "server" or "server" in options.split(",")))
    assert errno_of(written) == outcome.error, outcome
    return outcome


def passes(guest, options, timeout=120):
    outcome = run(guest, options, timeout)
    assert outcome.result == "pass", outcome.message
    return outcome


def all_pass(guest, strings):
    """Many runs in one shell, which is much quicker than a shell for each."""
    written = guest.run("\n".join(f"{write(options)} || echo refused" for options in strings),
                        timeout=600)
    outcomes = latest(guest, len(strings))
    failed = [f"{o.options}: {o.message}" for o in outcomes if o.result != "pass"]
    assert not failed, "\n".join(failed)
    assert not written.out and len(outcomes) == len(strings)
    return outcomes


def live(guest):
    return guest.read("/proc/krping").splitlines()


def serve(guest, options):
    """Starts a server, and returns its job once it listens."""
    before = sum(line.endswith(" listen") for line in live(guest))
    job = guest.start(write(f"server,{options}"))
    guest.wait_until(lambda: not job.running
                     or sum(line.endswith(" listen") for line in live(guest)) > before)
    return job


def await_traffic(guest, ends=1):
    """Waits until so many ends have passed set-up and moved some data."""
    def busy():
        return sum(any(int(n) > 4 for n in line.split()[2::2]) for line in live(guest)
                   if not line.endswith("listen")) >= ends
    guest.wait_until(busy)


def held(guest):
    """What the module holds of the devices."""
    listing = guest.run("for kind in qp mr cq pd cm_id; do rdma resource show $kind; done",
                        check=True).out
    return [line for line in listing.splitlines() if "krping" in line]
