# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Fills a cache folder with one of Debian's kernels.

    headers/   what modules are built against
    source/    the RDMA subsystem and checkpatch, or the whole tree
    modules/   the modules that a guest may want       (kernels that boot)
    image      what QEMU boots                         (kernels that boot)
"""

import re
import shutil
import struct
import subprocess
from pathlib import Path

from .archive import Archive
from .host import JOBS, need_program, run, say

_SOURCE_PARTS = ("drivers/infiniband", "include/rdma", "include/uapi/rdma", "scripts/checkpatch.pl",
                 "scripts/spelling.txt", "scripts/const_structs.checkpatch")
_UNWANTED_MODULES = ("sound", "drivers/gpu", "drivers/media", "drivers/net/wireless",
                     "drivers/net/ethernet", "drivers/scsi", "drivers/staging", "drivers/usb")
_DECOMPRESSORS = {b"\xfd7zX": "xz", b"\x28\xb5\x2f\xfd": "zstd"}


def _unpack_source(packages: Path, into: Path, parts: tuple[str, ...] = ()) -> None:
    into.mkdir()
    run("tar", "-x", "-I", "xz -T0", "-f", next(packages.glob("usr/src/linux-source-*.tar.xz")),
        "-C", into, "--strip-components=1", "--no-same-owner", "--wildcards",
        "--no-wildcards-match-slash", *(f"*/{part}" for part in parts))


def _unpack_image(bzimage: Path, config: str) -> bytes:
    """The ELF kernel inside a bzImage, if QEMU can boot that: it saves seconds of emulation."""
    data = bzimage.read_bytes()
    offset, length = struct.unpack_from("<II", data, 0x248)
    start = (data[0x1f1] + 1) * 512 + offset
    payload = data[start:start + length - 4]  # the last word is the unpacked size
    program = _DECOMPRESSORS.get(payload[:4])
    if not program or "CONFIG_PVH=y" not in config:
        return data
    return subprocess.run([need_program(program), "-dc"], input=payload, stdout=subprocess.PIPE,
                          check=True).stdout


def keep_headers(packages: Path, folder: Path, name: str) -> None:
    shutil.move(packages / "usr", folder / "usr")
    headers = folder / "usr/src" / name
    makefile = headers / "Makefile"
    makefile.write_text(re.sub(r"(?<=\s)/usr/src/", f"{folder}/usr/src/", makefile.read_text()))
    (folder / "headers").symlink_to(headers.relative_to(folder))


def _keep_image(packages: Path, folder: Path) -> None:
    config = (folder / "headers/.config").read_text()
    (folder / "image").write_bytes(_unpack_image(next(packages.glob("boot/vmlinuz-*")), config))
    shutil.move(next(packages.glob("**/lib/modules/*/kernel")), folder / "modules")
    for part in _UNWANTED_MODULES:
        shutil.rmtree(folder / "modules" / part, ignore_errors=True)


def _build_siw(folder: Path) -> None:
    """Debian leaves siw off, but its folder builds as an external module."""
    siw = folder / "scratch/siw"
    shutil.copytree(folder / "source/drivers/infiniband/sw/siw", siw)
    run("make", f"-j{JOBS}", "-C", folder / "headers", f"M={siw}", "CONFIG_RDMA_SIW=m",
        "CONFIG_DEBUG_INFO_BTF_MODULES=", "KCFLAGS=-g0", "modules")
    shutil.copy(siw / "siw.ko", folder / "modules")


def stock(series: str, flavour: str, folder: Path) -> None:
    """Debian 12's current kernel of a series. `flavour` ends the names of its meta packages."""
    say(f"fetching Debian's Linux {series} into {folder} (once)")
    scratch = folder / "scratch"
    archive = Archive(scratch, ("bookworm", "bookworm-security"))
    headers = archive.dependency(f"linux-headers-{flavour}", r"linux-headers-\d\S+")
    archive.unpack(scratch / "headers", headers,
                   archive.dependency(headers, r"linux-headers-\S+-common"),
                   archive.dependency(headers, r"linux-kbuild-\S+"))
    keep_headers(scratch / "headers", folder, headers)
    archive.unpack(scratch / "rest", headers.replace("headers", "image"), f"linux-source-{series}")
    _keep_image(scratch / "rest", folder)
    _unpack_source(scratch / "rest", folder / "source", _SOURCE_PARTS)
    _build_siw(folder)
    shutil.rmtree(scratch)


def newest(folder: Path) -> None:
    """The newest kernel that Debian packages, prepared for compiling modules.

    Its headers package wants a newer compiler and C library than Debian 12 has. So the source
    is prepared here, and that package gives only the configuration and the list of exports.
    """
    say(f"fetching and preparing Debian's newest Linux in {folder} (once)")
    scratch, source, headers = folder / "scratch", folder / "source", folder / "headers"
    archive = Archive(scratch, ("trixie-backports",))
    package = archive.dependency("linux-headers-amd64", r"linux-headers-\d\S+")
    archive.unpack(scratch / "all", package,
                   archive.dependency("linux-source", r"linux-source-\S+"))
    _unpack_source(scratch / "all", source)
    headers.mkdir()  # apart from the source, which has to stay clean for other builds
    for name in (".config", "Module.symvers"):
        shutil.copy(scratch / "all/usr/src" / package / name, headers)
    run(source / "scripts/config", "-e", "DEBUG_INFO_NONE", "-d", "MODVERSIONS",
        "-d", "DEBUG_INFO_DWARF_TOOLCHAIN_DEFAULT", cwd=headers)
    run("make", f"-j{JOBS}", f"O={headers}", "olddefconfig", "modules_prepare", cwd=source)
    shutil.rmtree(scratch)
