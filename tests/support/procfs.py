# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs through /proc/krping, as the tests want them."""

import errno
import os
import re
import shlex
from typing import NamedTuple

from lab.guest import parse_result
from support.cases import MODES

PARAMETERS = "/sys/module/rdma_krping/parameters"
PING = "ping,size=5000,count=2,validate"
RW = "bw,op=read,mem_mode=rw,size=5000,count=3,txdepth=2,validate"
PROBE = "probe=setup:srq/reg:a:len=200K/reg:x:len=64:foreign/reg:y:len=64/send:a:y/make:what=mrs"
# Between them, these make every call that a run can make.
VARIED = (PING, RW, PROBE, "wlat,mem_mode=mr,count=2", "fr,count=2,validate,qps=2",
          "lat,op=send,mem_mode=dma_mr,size=300K,count=2",
          "rlat,mem_mode=fmr,peer_mem_mode=local_dma_lkey,count=2",
          "io,size=5000,count=4,txdepth=2,seed=1,srq,qps=2")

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
    """One run. Its write must agree with its result, and a failure must have a reason."""
    written = guest.run(write(options), timeout=timeout)
    outcome = next(o for o in reversed(latest(guest, 20)) if "parent" not in o
                   and (o.role != "server" or "server" in options.split(",")))
    assert errno_of(written) == outcome.error, outcome
    assert not outcome.error or outcome.reason != "none", outcome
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
    """Waits until so many ends have moved data. Setting up three QPs takes at most 16 messages."""
    def busy():
        return sum(any(int(n) > 16 for n in line.split()[2::2]) for line in live(guest)
                   if not line.endswith("listen")) >= ends
    guest.wait_until(busy)


def held(guest):
    """What the module holds of the devices."""
    listing = guest.run("for kind in qp mr cq pd cm_id; do rdma resource show $kind; done",
                        check=True).out
    return [line for line in listing.splitlines() if "krping" in line]


# For runs by the hundred: no shell and no /proc/krping_results, which cost more than a run.

class Ending(NamedTuple):
    error: str | None  # the write's errno
    line: str  # of the kernel log


def attempt(guest, options):
    """One run, whose log line must agree with its write and give a next step."""
    mark = guest.mark_log()
    error = errno_of(guest.start_put("/proc/krping", options.encode()).wait(300))
    lines = re.findall(r"^krping: run \d+ (.*)", guest.log_since(mark), re.M)
    # Without memory for a run there is nothing to log, and the errno says it all.
    if not lines and error == "ENOMEM":
        return Ending(error, "no memory for the write")
    assert lines, f"{options}: {error}, and no log line"
    assert re.match(rf"failed with {error}: .+; next: \S" if error else "passed: ", lines[-1])
    return Ending(error, lines[-1])


def loopback(guest, provider, options):
    return f"loopback,addr={guest.addr(provider)},timeout=20,{options}"


def must_pass(guest, provider, options):
    ending = attempt(guest, loopback(guest, provider, options))
    assert not ending.error, ending.line
    return ending


def check_unharmed(guest, provider):
    assert held(guest) == []
    assert guest.read(f"{PARAMETERS}/held_bytes") == "0\n"
    must_pass(guest, provider, PING)


def check_every_mode_between(near, far, provider, shape):
    """`near` is the client, and `shape` has the size and the count of its validated runs."""
    addr = far.addr(provider)
    for mode in MODES:
        server = serve(far, f"addr={addr},mem_mode={mode},persist,allow={near.addr(provider)}")
        outcomes = all_pass(near, [f"client,addr={addr},mem_mode={mode},{kind},{shape},validate"
                                   for kind in ("ping", "bw,op=read", "bw,duplex", "wlat")])
        assert {outcome.peer_mem_mode for outcome in outcomes} == {mode}
        server.signal("INT")
        server.wait()
