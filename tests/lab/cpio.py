# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Writes the "newc" archives that a kernel unpacks at boot, with no need for root."""

import stat
from pathlib import Path, PurePosixPath


class Cpio:
    def __init__(self) -> None:
        self._entries: dict[str, tuple[int, bytes]] = {}

    def _add(self, path: str, mode: int, data: bytes = b"") -> None:
        parent = str(PurePosixPath(path).parent)
        if parent != "/" and parent not in self._entries:
            self.folder(parent)
        self._entries[path] = (mode, data)

    def folder(self, path: str, mode: int = 0o755) -> None:
        self._add(path, stat.S_IFDIR | mode)

    def file(self, path: str, data: bytes, mode: int = 0o644) -> None:
        self._add(path, stat.S_IFREG | mode, data)

    def link(self, path: str, target: str) -> None:
        self._add(path, stat.S_IFLNK | 0o777, target.encode())

    def copy(self, path: str, source: Path) -> None:
        executable = source.stat().st_mode & stat.S_IXUSR
        self.file(path, source.read_bytes(), 0o755 if executable else 0o644)

    def __bytes__(self) -> bytes:
        out = bytearray()
        entries = [*self._entries.items(), ("TRAILER!!!", (0, b""))]
        for inode, (path, (mode, data)) in enumerate(entries, 1):
            name = path.lstrip("/").encode() + b"\0"
            fields = (inode, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name), 0)
            for part in (b"070701" + b"%08x" * len(fields) % fields + name, data):
                out += part
                out += bytes(-len(out) % 4)
        return bytes(out)
