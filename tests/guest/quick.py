# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""For runs by the hundred: no shell and no /proc/krping_results, which cost more than a run."""

import os
import re
from typing import NamedTuple

from procfs import errno_of, held

WHOLE = bool(os.environ.get("WHOLE"))  # asks for the long form of a test
PARAMETERS = "/sys/module/rdma_krping/parameters"
PING = "ping,size=5000,count=2,validate"
RW = "bw,op=read,mem_mode=rw,size=5000,count=3,txdepth=2,validate"
PROBE = "probe=setup:srq/reg:a:len=200K/reg:x:len=64:foreign/reg:y:len=64/send:a:y/make:what=mrs"
# Between them, these make every call that a run can make.
VARIED = (PING, RW, PROBE, "wlat,mem_mode=mr,count=2", "fr,count=2,validate,qps=2",
          "lat,op=send,mem_mode=dma_mr,size=300K,count=2",
          "rlat,mem_mode=fmr,peer_mem_mode=local_dma_lkey,count=2")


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
