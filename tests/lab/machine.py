# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""One QEMU process."""

import json
import os
import re
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from . import initramfs
from .arch import HOST, Arch
from .errors import LabError
from .host import BUILD, LAB, locked, need_program, run
from .kernels import DEBUG, TESTED, Kernel
from .network import Port

_BARE = ("-nodefaults", "-no-user-config", "-display", "none", "-no-reboot")
_KVM = ("-accel", "kvm", "-cpu", "host")
_TCG = ("-accel", "tcg,tb-size=256")
_CMDLINE = ("loglevel=5 log_buf_len=4M printk.devkmsg=on panic=-1 oops=panic "
            "nokaslr mitigations=off init_on_alloc=0 cryptomgr.notests no_timer_check "
            "tsc=reliable nmi_watchdog=0 audit=0 rcupdate.rcu_expedited=1 "
            # QEMU translates a program anew at each new address, which triples the cost of a start.
            "norandmaps "
            # A kernel patches its hottest code as it boots, and QEMU 7.2 can leave a second CPU
            # running the old translation, which is an oops. So the others come up afterwards.
            "maxcpus=1 noreplace-smp "
            # Else each trace event that is switched on or off would patch the scheduler too.
            "trace_options=norecord-cmd")


@dataclass(frozen=True)
class Config:
    memory: int = 1024  # MiB
    cpus: int = 2
    cmdline: str = ""  # added to the kernel's command line
    bus: bool = False  # rxe does DMA by bus address, as hardware does
    qemu_args: tuple[str, ...] = ()
    faults: bool = True  # carries the module of faults, which builds for fewer kernels
    extras: initramfs.Extras = initramfs.Extras()
    initrd: Path | None = None  # in place of the lab's own


# Every mapping bounces, so a missing sync is wrong data.
BOUNCING = Config(bus=True, cmdline="swiotlb=131072,force")
# There is memory on both sides of 4 GiB.
HIGH = Config(bus=True, memory=6144)


def _qemu(arch: Arch, *arguments: str | Path) -> list[str | Path]:
    """A command line for a QEMU that dies with the calling thread, however that ends."""
    return [need_program("setpriv"), "--pdeathsig", "KILL", need_program(f"qemu-system-{arch.cpu}"),
            *_BARE, *arguments]


@cache
def _kvm_works(image: Path) -> bool:
    """Some nested hosts offer /dev/kvm yet cannot run Linux, so try a boot up to its panic."""
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False
    if not re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text()):
        return False
    try:
        trial = subprocess.run(
            _qemu(HOST, *_KVM, "-m", "512", "-serial", "stdio", "-kernel", image,
                  "-append", f"console={HOST.console} {_CMDLINE}"),
            stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
    except subprocess.TimeoutExpired:
        return False
    return b"Unable to mount root" in trial.stdout


@cache
def _tsc_khz() -> int:
    program = BUILD / "lab/tsc"
    with locked(program):
        run("gcc", "-O2", "-Wall", "-Werror", "-o", program, LAB / "tsc.c")
        return int(run(program))


def _clock(kernel: Kernel) -> str:
    """A guest has the host's TSC. On a busy host it can misjudge the rate tenfold, so tell it."""
    ticks = re.findall(r"^CONFIG_HZ=(\d+)", (kernel.headers / ".config").read_text(), re.M)
    # With lpj, no CPU spins to time its delay loop.
    return f"tsc_early_khz={_tsc_khz()} lpj={_tsc_khz() * 1000 // int(ticks[0])}"


def _nic(port: Port, wire: socket.socket | None) -> list[str]:
    device = f"virtio-net-pci,id={port.netdev},mac={port.mac},romfile=,speed=1000,duplex=full"
    if not wire:
        return ["-device", device]
    return ["-netdev", f"dgram,id={port.provider},local.type=fd,local.str={wire.fileno()}",
            "-device", f"{device},netdev={port.provider}"]


class Machine:
    """It reaches QEMU through inherited sockets, so it leaves nothing in the file system."""

    def __init__(self, kernel: Kernel, config: Config, ports: Sequence[Port],
                 wires: Sequence[socket.socket] = ()) -> None:
        if not kernel.image.exists():
            raise LabError(f"kernel '{kernel.name}' serves only to compile against\n"
                           f"  next: boot one of {', '.join(TESTED)}")
        initrd = config.initrd or initramfs.build(kernel, config.faults, config.extras)
        self._console = tempfile.TemporaryFile("a+b")
        self.agent, their_agent = socket.socketpair()
        monitor, their_monitor = socket.socketpair()
        arch = kernel.arch
        clock = _clock(kernel) if arch == HOST else ""
        command = _qemu(
            arch, *(_KVM if arch == HOST and _kvm_works(kernel.image) else _TCG + arch.emulation),
            # The default machine's ACPI routes interrupts in a loop that the checkers make endless.
            *(("-machine", "q35") if kernel.name == DEBUG else ()),
            "-m", str(config.memory), "-smp", str(config.cpus),
            "-kernel", kernel.image, "-initrd", initrd,
            "-append", f"console={arch.console} {_CMDLINE} {clock} {config.cmdline}",
            "-chardev", "file,id=console,path=/proc/self/fd/2,append=on",
            "-serial", "chardev:console",
            "-chardev", f"socket,id=qmp,fd={their_monitor.fileno()}", "-mon", "qmp,mode=control",
            "-chardev", f"socket,id=agent,fd={their_agent.fileno()}",
            "-device", "virtio-serial-pci,max_ports=4",
            "-device", "virtserialport,chardev=agent,nr=1",
            *(word for i, port in enumerate(ports)
              for word in _nic(port, wires[i] if wires else None)),
            *config.qemu_args)
        with their_agent, their_monitor, monitor:
            self._process = subprocess.Popen(
                command, stderr=self._console,
                pass_fds=[end.fileno() for end in (their_agent, their_monitor, *wires)])
            monitor.settimeout(30)
            self._monitor = monitor.makefile("rw")
        self._greeted = False

    @property
    def pid(self) -> int:
        return self._process.pid

    def qmp(self, command: str, **arguments: object) -> object:
        if not self._greeted:
            self._greeted = True
            self.qmp("qmp_capabilities")
        print(json.dumps({"execute": command, "arguments": arguments}), file=self._monitor,
              flush=True)
        for reply in map(json.loads, self._monitor):
            if "error" in reply:
                raise LabError(f"QEMU refused {command}: {reply['error']['desc']}")
            if "return" in reply:
                return reply["return"]
        raise ConnectionResetError

    def console(self) -> str:
        """All that the serial console and QEMU itself have printed."""
        fd = self._console.fileno()
        return os.pread(fd, os.fstat(fd).st_size, 0).decode(errors="replace").replace("\r", "")

    def quit(self) -> None:
        self._process.terminate()
        self._process.wait()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
