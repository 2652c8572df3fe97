# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The programs and libraries in tests/standin/, built here for a guest."""

from functools import cache

from lab import host


@cache
def _build(name, packages, *flags):
    program = host.BUILD / "standin" / name
    with host.locked(program):
        host.run("gcc", "-O2", "-Wall", "-Werror", *flags, "-o", program,
                 host.ROOT / f"tests/standin/{name}.c",
                 *host.run("pkg-config", "--cflags", "--libs", *packages).split())
        return program.read_bytes()


def library(name):
    """Returns the bytes of a shared library."""
    return _build(name, ("libibverbs",), "-shared", "-fPIC")


def install(guest, name, *packages):
    """Returns a command that runs it. `packages` are for pkg-config, and krpingctl's too."""
    guest.put(f"/tmp/{name}", _build(name, packages))
    guest.run(f"chmod +x /tmp/{name}", check=True)
    return f"/tmp/{name}"
