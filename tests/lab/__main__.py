# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The lab's command line."""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from . import demo, driver_check, kbuild, layers, lint, trial
from .adapters import ADAPTERS
from .cluster import Cluster
from .errors import LabError
from .guest import Guest, boot, boot_pair
from .host import BUILD, need_program, need_tool, say
from .kernels import DEFAULT, NAMED, get_kernel
from .machine import BOUNCING, HIGH, Config
from .network import PROVIDERS

_WELCOME = """\
This is a QEMU guest with rdma_krping loaded; "exit" ends it. Try:
  echo loopback,addr=192.0.2.1,count=10,validate > /proc/krping
  cat /proc/krping_results; dmesg | tail
"""


@contextmanager
def _guests(args: argparse.Namespace, *qemu_args: str) -> Iterator[tuple[Guest, ...]]:
    shape: Config = args.shape
    config = replace(shape, memory=args.memory or shape.memory, cpus=args.cpus or shape.cpus,
                     cmdline=f"{shape.cmdline} {args.append}", qemu_args=qemu_args)
    kernel = get_kernel(args.kernel)
    if getattr(args, "pair", False) or getattr(args, "peer", None):
        first, second = boot_pair(kernel, config)
        with first, second:
            yield first, second
    else:
        with boot(kernel, config) as guest:
            yield (guest,)


def _run(args: argparse.Namespace) -> int:
    with _guests(args) as guests:
        marks = [guest.mark_log() for guest in guests]
        peers = [guests[1].start(args.peer)] if args.peer else []
        try:
            result = guests[0].run(args.commands, args.timeout)
            print(result.out + result.err, end="")
            for peer in peers:
                guests[1].run("sleep 0.5")  # lets it see the end
                output = (peer.stdout + peer.stderr).decode(errors="replace")
                print(f"--- peer: {'still running' if peer.running else f'exit {peer.rc}'}")
                print(output, end="")
        finally:
            for guest, mark in zip(guests, marks):
                print(f"--- kernel log of {guest.name}\n{guest.log_since(mark)}", end="")
    return result.rc


def _shell(args: argparse.Namespace) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise LabError("a shell needs a terminal\n  next: for a script, use 'tests/lab/lab run'")
    columns, rows = shutil.get_terminal_size()
    with _guests(args, "-chardev", "stdio,id=shell,signal=off",
                 "-device", "virtconsole,chardev=shell") as (guest,):
        guest.put("/root/welcome", (_WELCOME + "".join(
            f"{guest.device(p)} is at {guest.addr(p)} and {guest.addr6(p)}\n"
            for p in PROVIDERS)).encode())
        guest.start(f"exec <>/dev/hvc0 >&0 2>&0; stty rows {rows} cols {columns}; cd; cat welcome;"
                    r"TERM=xterm PS1='\h:\w# ' exec bash --norc").wait(None)
        guest.machine.quit()  # QEMU restores the terminal
    return 0


def _cluster(args: argparse.Namespace) -> int:
    need_tool()
    need_program("clush")
    with (TemporaryDirectory() as folder,
          closing(Cluster(get_kernel(args.kernel), 4, Path(folder))) as cluster):
        for guest in cluster.guests:
            guest.run("rm /root/.bashrc", check=True)  # its noise is for the tests
        # ssh ignores $HOME, so a wrapper gives it the cluster's hosts.
        ssh = Path(folder, "ssh")
        ssh.write_text(f"#!/bin/sh\nexec {need_program('ssh')} -o LogLevel=ERROR"
                       f" -F '{folder}/ssh_config' \"$@\"\n")
        ssh.chmod(0o755)
        env = cluster.environment
        env |= {"PATH": f"{folder}:{BUILD}/bin:{env['PATH']}", "PS1": r"cluster\$ "}
        if args.commands is not None:
            return subprocess.call(["bash", "-c", args.commands], env=env)
        say('this shell is on your own host, and "exit" ends the guests. Try:\n'
            "  krpingctl fleet 'node[1-4]' --test doctor\n  ssh node3 krpingctl devices")
        return subprocess.call(["bash", "--norc"], env=env)


def _demo(args: argparse.Namespace) -> int:
    if args.adapter:
        return trial.judge(args.kernel, partial(demo.as_adapter, name=args.adapter))
    return trial.judge(args.kernel, demo.main)


def _build(args: argparse.Namespace) -> int:
    for module in kbuild.MODULES:
        print(kbuild.build(module, get_kernel(args.kernel)))
    return 0


def _parser() -> argparse.ArgumentParser:
    kernel = argparse.ArgumentParser(add_help=False)
    kernel.add_argument("--kernel", default=DEFAULT,
                        help=f"{', '.join(NAMED)} or a kernel's build folder (default {DEFAULT})")
    guest = argparse.ArgumentParser(add_help=False, parents=[kernel])
    guest.set_defaults(shape=Config())
    guest.add_argument("--bus", dest="shape", action="store_const", const=BOUNCING,
                       help="rxe does DMA by bus address, through bounce buffers")
    guest.add_argument("--high", dest="shape", action="store_const", const=HIGH,
                       help="rxe does DMA by bus address, in 6 GiB")
    guest.add_argument("--memory", type=int, metavar="MIB")
    guest.add_argument("--cpus", type=int)
    guest.add_argument("--append", default="", help="more for the kernel's command line")

    parser = argparse.ArgumentParser(prog="lab", description="Runs rdma_krping in QEMU guests.")
    add = parser.add_subparsers(required=True, metavar="COMMAND").add_parser
    run = add("run", parents=[guest], help="run bash commands in a new guest, and show its log")
    run.add_argument("commands")
    run.add_argument("--pair", action="store_true", help="boot a second guest too")
    run.add_argument("--peer", metavar="COMMANDS", help="and start these there first")
    run.add_argument("--timeout", type=float, default=60, metavar="SECONDS")
    run.set_defaults(main=_run)
    add("shell", parents=[guest], help="open a shell in a new guest").set_defaults(main=_shell)
    nodes = add("cluster", parents=[kernel],
                help="boot four guests, and open a shell here that reaches them by ssh")
    nodes.add_argument("commands", nargs="?", help="run these bash commands in place of the shell")
    nodes.set_defaults(main=_cluster)
    add("build", parents=[kernel], help="build the modules").set_defaults(main=_build)
    show = add("demo", parents=[kernel], help="run every memory mode between two guests")
    show.add_argument("--adapter", choices=ADAPTERS, help="in one guest that imitates this adapter")
    show.set_defaults(main=_demo)
    drivers = add("driver-check", parents=[kernel], help="run krpingctl check on rxe and siw")
    drivers.add_argument("--expect", metavar="FILE", default=str(driver_check.KNOWN),
                         help="an earlier result to compare with, or none (default: the known "
                              "bugs of the stock drivers)")
    drivers.add_argument("arguments", nargs="*", help="for krpingctl check, after --")
    drivers.set_defaults(main=lambda args: trial.judge(
        args.kernel, partial(driver_check.main, expect=args.expect, arguments=args.arguments)))
    check = add("lint", help="check the kernel code with checkpatch, W=1 and sparse")
    check.add_argument("--kernel", action="append", help="only this one (default: all)")
    check.set_defaults(main=lambda args: lint.main(args.kernel or list(NAMED)))

    order = add("layers", help="check that no folder uses one above it; see make lint-layers")
    order.set_defaults(main=lambda args: layers.main())
    return parser


def main() -> int:
    args = _parser().parse_args()
    try:
        return int(args.main(args))
    except LabError as error:
        print(f"lab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


sys.exit(main())
