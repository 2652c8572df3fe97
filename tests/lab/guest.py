# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A running guest, as tests see it."""

import re
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from .arch import HOST
from .channel import TIMEOUT, Channel, Job, Result
from .errors import CommandFailed, CommandTimeout, GuestLost
from .kernels import Kernel
from .machine import Config, Machine
from .network import PROVIDERS, Port

_BOOT_TIMEOUT = 180.0
_CONSOLE_LINES = 150


def _checked(what: str, result: Result) -> Result:
    if result.rc:
        raise CommandFailed(f"exit status {result.rc} from: {what}\n{result.out}{result.err}")
    return result


def parse_result(line: str) -> dict[str, str]:
    """One line of /proc/krping_results."""
    return {key: quoted or bare
            for key, quoted, bare in re.findall(r'([^\s=]+)=(?:"([^"]*)"|(\S*))', line)}


class Guest:
    """Comes from boot() or boot_pair(). As a context manager, it closes itself."""

    def __init__(self, kernel: Kernel, config: Config, host: int = 1,
                 wires: Sequence[socket.socket] = ()) -> None:
        self.kernel = kernel
        self.config = config
        self.name = f"guest{host}"
        self.closed = False
        self.frozen = False
        self._cut: set[str] = set()
        self.wired = bool(wires)
        self._ports = {provider: Port(provider, host) for provider in PROVIDERS}
        self.machine = Machine(kernel, config, list(self._ports.values()), wires)
        self._channel = Channel(self.machine.agent, self._lost)

    def __enter__(self) -> "Guest":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Pulls the plug."""
        self.closed = True
        self.machine.kill()

    def _lost(self, cause: str) -> GuestLost:
        self.close()
        tail = "\n".join(self.machine.console().splitlines()[-_CONSOLE_LINES:])
        return GuestLost(f"{self.name} (Linux {self.kernel.name}) {cause}. Its console:\n{tail}")

    def _set_up(self) -> Job:
        self._channel.wait_for_boot(_BOOT_TIMEOUT)
        return self.start("\n".join([
            "set -e",
            "shopt -s nullglob",
            "modprobe krp_retranslate" if self.kernel.arch == HOST else "",
            "for cpu in /sys/devices/system/cpu/cpu[1-9]*; do echo 1 > $cpu/online; done",
            f"echo {self.name} > /proc/sys/kernel/hostname",
            "ip link set lo up",
            "modprobe -qa rdma_rxe siw rdma_ucm || true",  # they may be built in
            self._ports["siw"].bring_up(),
            "modprobe krp_faults bus=1" if self.config.bus else "",  # after a device, before rxe
            self._ports["rxe"].bring_up(),
            "modprobe rdma_krping",
        ]))

    # Commands and files

    def start(self, command: str) -> Job:
        """Starts a bash command as root."""
        return self._channel.start("R", command.encode(), command)

    def run(self, command: str, timeout: float = TIMEOUT, check: bool = False) -> Result:
        """Runs a bash command as root, and kills it if it takes too long."""
        job = self.start(command)
        try:
            result = job.wait(timeout)
        except CommandTimeout:
            job.signal("KILL")
            raise
        return _checked(command, result) if check else result

    def start_put(self, path: str, data: bytes) -> Job:
        """Starts a write that may block. This is much quicker than a shell's."""
        return self._channel.start("P", path.encode() + b"\0" + data, f"write {path}")

    def put(self, path: str, data: bytes) -> None:
        job = self.start_put(path, data)
        _checked(job.what, job.wait())

    def read(self, path: str) -> str:
        """A file's text. This is much quicker than running cat."""
        what = f"read {path}"
        return _checked(what, self._channel.start("G", path.encode(), what).wait()).out

    def jobs(self) -> list[Job]:
        """Those that are still running."""
        return self._channel.jobs()

    def wait_until(self, done: Callable[[], object], timeout: float = TIMEOUT) -> object:
        """Polls until `done` returns something true, and returns that."""
        deadline, pause = time.monotonic() + timeout, 0.02
        while not (found := done()):
            if time.monotonic() > deadline:
                raise CommandTimeout(f"{self.name} did not reach the awaited state in {timeout} s")
            time.sleep(pause)
            pause = min(2 * pause, 0.1)
        return found

    def await_output(self, done: Callable[[], object], timeout: float = TIMEOUT) -> bool:
        """Waits, without polling, for a condition on the jobs' output or status."""
        return self._channel.wait_until(lambda: bool(done()), timeout)

    def results(self) -> list[dict[str, str]]:
        """The finished runs, oldest first."""
        return [parse_result(line) for line in self.read("/proc/krping_results").splitlines()]

    # The kernel log

    def mark_log(self) -> int:
        if not self.closed and not self.frozen:
            self._channel.sync()
        return len(self._channel.log)

    def log_since(self, mark: int) -> str:
        """The messages after `mark`, without times. Mark 0 is the boot."""
        return "".join(f"{line}\n" for line in self._channel.log[mark:self.mark_log()])

    # The network

    def addr(self, provider: str) -> str:
        return self._ports[provider].addr

    def addr6(self, provider: str) -> str:
        return self._ports[provider].addr6

    def link_local(self, provider: str) -> str:
        """Without a scope: append "%" and the netdev."""
        return self._ports[provider].link_local

    def device(self, provider: str) -> str:
        return self._ports[provider].device

    def netdev(self, provider: str) -> str:
        return self._ports[provider].netdev

    # Mishaps

    def _qmp(self, command: str, **arguments: object) -> None:
        try:
            self.machine.qmp(command, **arguments)
        except OSError:
            raise self._lost("has lost its QEMU") from None

    def _set_link(self, provider: str, up: bool) -> None:
        for name in (self.netdev(provider), *([provider] if self.wired else [])):
            self._qmp("set_link", name=name, up=up)

    def cut_link(self, provider: str) -> None:
        """Pulls this guest's cable: it loses its carrier, and its peer just hears nothing."""
        self._cut.add(provider)
        self._set_link(provider, False)

    def restore_link(self, provider: str) -> None:
        if provider in self._cut:
            self._cut.remove(provider)
            self._set_link(provider, True)
            self.wait_until(lambda: self.frozen or self.read(
                f"/sys/class/net/{self.netdev(provider)}/operstate") == "up\n")

    def freeze(self) -> None:
        """Stops the guest and its clock. What its peer sends meanwhile is lost."""
        # One packet queued for a stopped guest blocks the wire behind it, so they are drained.
        # The carrier stays: Linux would drop its own packets for a while, and rxe dies of that.
        self.frozen = True
        for provider in PROVIDERS if self.wired else ():
            self._qmp("chardev-add", id=f"sink-{provider}", backend={"type": "null", "data": {}})
            self._qmp("object-add", id=f"drain-{provider}", netdev=provider, queue="tx",
                      outdev=f"sink-{provider}", **{"qom-type": "filter-redirector"})
        self._channel.sync()
        self._qmp("stop")

    def thaw(self) -> None:
        if self.frozen:
            self.frozen = False
            self._qmp("cont")
            for provider in PROVIDERS if self.wired else ():
                self._qmp("object-del", id=f"drain-{provider}")
                self._qmp("chardev-remove", id=f"sink-{provider}")


def finish_boot(*guests: Guest) -> None:
    for job in [guest._set_up() for guest in guests]:
        _checked(job.what, job.wait(_BOOT_TIMEOUT))


def boot(kernel: Kernel, config: Config = Config()) -> Guest:
    """Boots a guest whose links lead nowhere."""
    with ExitStack() as undo:
        guest = undo.enter_context(Guest(kernel, config))
        finish_boot(guest)
        undo.pop_all()
    return guest


def boot_pair(kernel: Kernel, config: Config = Config(),
              second_kernel: Kernel | None = None) -> tuple[Guest, Guest]:
    """Boots two guests that are joined by a link for each provider."""
    cables = [socket.socketpair(type=socket.SOCK_DGRAM) for _ in PROVIDERS]
    with ExitStack() as ends, ExitStack() as undo:
        near, far = ([ends.enter_context(cable[side]) for cable in cables] for side in (0, 1))
        first = undo.enter_context(Guest(kernel, config, 1, near))
        second = undo.enter_context(Guest(second_kernel or kernel, config, 2, far))
        finish_boot(first, second)
        undo.pop_all()
    return first, second
