# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The host's end of the channel to a guest's agent. agent.c describes the frames."""

import itertools
import re
import signal
import socket
import struct
import threading
from collections.abc import Callable
from typing import NamedTuple

from .errors import CommandTimeout, GuestLost

TIMEOUT = 60.0  # seconds for a command, unless the caller says otherwise
_PATIENCE = 30.0  # seconds that a living agent may take to answer on a busy host
_HEADER = struct.Struct("<III")


class Result(NamedTuple):
    rc: int  # 128 + N after signal N
    out: str
    err: str


class Job:
    """Something that runs in a guest, in a process group of its own."""

    def __init__(self, channel: "Channel", number: int, what: str) -> None:
        self._channel = channel
        self.number = number
        self.what = what
        self.pid = 0
        self.rc: int | None = None
        self.stdout = bytearray()  # so far
        self.stderr = bytearray()

    @property
    def running(self) -> bool:
        return self.rc is None

    def signal(self, name: str) -> None:
        """Signals the whole job, as a terminal does. `name` is like "INT" or "SIGINT"."""
        number = signal.Signals["SIG" + name.removeprefix("SIG")]
        self._channel.send("K", self.number, bytes([number]))

    def wait(self, timeout: float | None = TIMEOUT) -> Result:
        """Waits for the end. After a CommandTimeout the job is still running."""
        if not self._channel.wait_until(lambda: not self.running, timeout):
            self._channel.sync()
        out, err = self.stdout.decode(errors="replace"), self.stderr.decode(errors="replace")
        if self.rc is None:
            raise CommandTimeout(f"still running after {timeout} s: {self.what}\n{out}{err}")
        return Result(self.rc, out, err)


class Channel:
    """`lost` turns the cause into the error to raise when the guest is gone."""

    def __init__(self, port: socket.socket, lost: Callable[[str], GuestLost]) -> None:
        self._port = port
        self._lost = lost
        self._numbers = itertools.count(1)
        self._sending = threading.Lock()
        self._changed = threading.Condition()  # guards the jobs and all below
        self._jobs = {0: Job(self, 0, "boot")}
        self.closed = False
        self.log: list[str] = []
        port.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", int(_PATIENCE), 0))
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        try:
            with self._port.makefile("rb") as stream:
                while True:
                    kind, number, length = _HEADER.unpack(stream.read(_HEADER.size))
                    body = stream.read(length)
                    with self._changed:
                        self._take(chr(kind), number, body)
                        self._changed.notify_all()
        except (OSError, struct.error):
            with self._changed:
                self.closed = True
                self._changed.notify_all()
            self._port.close()

    def _take(self, kind: str, number: int, body: bytes) -> None:
        job = self._jobs.get(number)
        if kind == "l":
            text = body.split(b";", 1)[1].split(b"\n", 1)[0]
            text = re.sub(rb"\\x(..)", lambda match: bytes([int(match[1], 16)]), text)
            self.log.append(text.decode(errors="replace"))
        elif not job:
            pass  # output from what a finished job left in the background
        elif kind == "o":
            job.stdout += body
        elif kind == "e":
            job.stderr += body
        elif kind == "p":
            job.pid = int.from_bytes(body, "little")
        elif kind == "x":
            job.rc = int.from_bytes(body, "little")
            del self._jobs[number]

    def send(self, kind: str, number: int, body: bytes) -> None:
        try:
            with self._sending:
                self._port.sendall(_HEADER.pack(ord(kind), number, len(body)) + body)
        except OSError as error:
            raise self._lost(f"takes no more commands ({error.strerror})") from None

    def wait_until(self, done: Callable[[], bool], timeout: float | None) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: done() or self.closed, timeout)
            if done() or not self.closed:
                return done()
        raise self._lost("crashed or was shut down")

    def wait_for_boot(self, timeout: float) -> None:
        if not self.wait_until(lambda: 0 not in self._jobs, timeout):
            raise self._lost(f"did not boot in {timeout:.0f} s")

    def start(self, kind: str, body: bytes, what: str) -> Job:
        with self._changed:
            job = Job(self, next(self._numbers), what)
            self._jobs[job.number] = job
        self.send(kind, job.number, body)
        if not self.wait_until(lambda: job.pid != 0 or not job.running, _PATIENCE):
            raise self._lost(f"hangs: no answer in {_PATIENCE:.0f} s")
        return job

    def sync(self) -> None:
        """Proves that the guest lives, and brings `log` up to date."""
        self.start("Y", b"", "sync")

    def jobs(self) -> list[Job]:
        with self._changed:
            return list(self._jobs.values())
