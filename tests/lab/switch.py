# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""An Ethernet switch for more than two guests, which reaches nothing else."""

import socket
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

_BULK = 2048  # bytes; the frames that set a connection up are smaller


def _receive(cable: socket.socket) -> bytes:
    try:
        return cable.recv(65536)
    except OSError:  # its guest is gone
        return b""


class Switch:
    """Guest N is on port N, which is also the last byte of its MAC address."""

    def __init__(self) -> None:
        self._ports: dict[int, socket.socket] = {}
        # Seconds for bulk data between two ports. Other frames wait only behind that.
        self.delays: dict[frozenset[int], float] = {}

    def plug(self, port: int) -> socket.socket:
        """Returns the guest's end of a new cable."""
        self._ports[port], far = socket.socketpair(type=socket.SOCK_DGRAM)
        threading.Thread(target=self._forward, args=(port,), daemon=True).start()
        return far

    def close(self) -> None:
        for cable in self._ports.values():
            with suppress(OSError):
                cable.shutdown(socket.SHUT_RDWR)

    def _send(self, port: int, frame: bytes, due: float = 0) -> None:
        if (early := due - time.monotonic()) > 0:
            time.sleep(early)
        with suppress(KeyError, OSError):  # nobody is there
            self._ports[port].send(frame)

    def _forward(self, source: int) -> None:
        queues: dict[int, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(1))
        with self._ports[source] as cable:
            while frame := _receive(cable):
                multicast = frame[0] & 1
                for port in self._ports.keys() - {source} if multicast else {frame[5]}:
                    if delay := self.delays.get(frozenset((source, port))):
                        due = time.monotonic() + delay if len(frame) > _BULK else 0
                        queues[port].submit(self._send, port, frame, due)
                    else:
                        self._send(port, frame)
