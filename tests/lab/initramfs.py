# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A guest's whole file system: rootfs/, Debian's programs, and kernel modules."""

import lzma
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from . import cross, kbuild
from .arch import HOST, Arch
from .cpio import Cpio
from .host import BUILD, LAB, find_program, locked, need_program, run
from .kernels import Kernel

PROGRAMS = ("busybox", "bash", "ip", "rdma", "tc")
# Carried where the host has them: the demo does without.
OPTIONAL_PROGRAMS = (
    "rping", "ibv_devinfo", "setpriv", "unshare", "prlimit", str(BUILD / "bin/krpingctl"),
    *(f"ib_{op}_{kind}" for op in ("write", "read", "send") for kind in ("bw", "lat")),
)
# Opened at run time, so ldd does not name them.
PLUGINS = ("libibverbs/librxe-*.so", "libibverbs/libsiw-*.so", "libgcc_s.so.1")
# There for modprobe, with all that they need. A kernel may have any of them built in.
KERNEL_MODULES = (
    "virtio_pci", "virtio_console", "virtio_net", "ipv6", "crc32_generic", "crc32c_generic",
    "rdma_rxe", "siw", "rdma_ucm", "dummy", "veth", "8021q", "sch_netem",
)


@dataclass(frozen=True)
class Extras:
    """What only some guests carry, since every byte slows a boot."""

    name: str = ""  # tells the archives apart
    modules: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()  # of programs in this folder
    add: Callable[[Cpio], None] | None = None  # adds any other files


def _compiled(arch: Arch, name: str) -> Path:
    source, program = LAB / name, BUILD / "lab" / arch.name / Path(name).stem
    with locked(program):
        if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
            run(f"{arch.triplet}-gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-o", program, source)
    return program


def add_libraries(archive: Cpio, files: list[Path]) -> None:
    """Adds the host's libraries that these need."""
    # ldd fails for a static program, but still lists the others.
    needs = subprocess.run(["ldd", *files], capture_output=True, text=True).stdout
    for library in set(re.findall(r"(/\S+) \(0x", needs)):
        archive.copy(library, Path(library))


def _add_programs(archive: Cpio, arch: Arch, extras: Extras) -> None:
    for applet in run("busybox", "--list").split():
        archive.link(f"/bin/{applet}", "busybox")
    need: Callable[[str], Path] = need_program
    find: Callable[[str], Path | None] = find_program
    top = Path("/")
    if arch != HOST:
        need, find = partial(cross.need_program, arch), partial(cross.find_program, arch)
        top = cross.root(arch)
    programs = [*(_compiled(arch, source) for source in ("agent.c", *extras.sources)),
                *map(need, PROGRAMS + extras.programs), *filter(None, map(find, OPTIONAL_PROGRAMS))]
    for program in programs:
        archive.copy(f"/bin/{program.name}", program)
    folder = top / "usr/lib" / arch.triplet
    plugins = [path for pattern in PLUGINS for path in folder.glob(pattern)]
    if arch == HOST:
        add_libraries(archive, programs + plugins)
    else:
        plugins += cross.libraries(arch, programs + plugins)
    for path in plugins:
        archive.copy(f"/{path.relative_to(top)}", path)
    if extras.add:
        extras.add(archive)


def _modinfo(module: bytes, key: str) -> list[str]:
    return [value.decode() for value in re.findall(rb"\0%b=([ -~]*)(?=\0)" % key.encode(), module)]


def _add_modules(archive: Cpio, kernel: Kernel, ours: tuple[kbuild.Module, ...],
                 extras: Extras) -> None:
    """Adds modules and the index that modprobe reads. depmod would take seconds over this."""
    files = {path.name.split(".")[0].replace("-", "_"): path
             for path in kernel.modules.rglob("*.ko*") if path.name.endswith((".ko", ".ko.xz"))}
    files |= {module.name: kbuild.build(module, kernel) for module in ours}
    folder = f"/lib/modules/{kernel.release}"
    needs: dict[str, list[str]] = {}
    aliases: list[str] = []

    def add(name: str) -> list[str]:
        if name not in needs:
            data = files[name].read_bytes()
            data = lzma.decompress(data) if files[name].suffix == ".xz" else data
            archive.file(f"{folder}/{name}.ko", data)
            aliases.extend(f"alias {alias} {name}\n" for alias in _modinfo(data, "alias"))
            direct = ",".join(_modinfo(data, "depends")).replace("-", "_").split(",")
            needs[name] = list(dict.fromkeys(
                need for other in direct if other for need in add(other)))
        return [*needs[name], name]

    for name in (*KERNEL_MODULES, *extras.modules, *(module.name for module in ours)):
        if name in files:
            add(name)
    archive.file(f"{folder}/modules.alias", "".join(aliases).encode())
    archive.file(f"{folder}/modules.dep", "".join(
        f"{name}.ko:{''.join(f' {need}.ko' for need in reversed(needed))}\n"
        for name, needed in needs.items()).encode())
    archive.link("/rdma_krping.ko", f"{folder}/rdma_krping.ko")


@cache
def build(kernel: Kernel, faults: bool = True, extras: Extras = Extras()) -> Path:
    """Builds the modules for `kernel`, packs everything, and returns the archive."""
    archive = Cpio()
    for folder in ("/dev", "/proc", "/sys", "/root", "/run"):
        archive.folder(folder)
    archive.folder("/tmp", 0o1777)
    archive.link("/sbin", "bin")
    archive.link("/usr/bin", "../bin")
    _add_programs(archive, kernel.arch, extras)
    ours = kbuild.MODULES if faults else (kbuild.KRPING,)
    _add_modules(archive, kernel, ours + (kbuild.RETRANSLATE,) * (kernel.arch == HOST), extras)
    for path in sorted((LAB / "rootfs").rglob("*")):
        if path.is_file():
            archive.copy(f"/{path.relative_to(LAB / 'rootfs')}", path)

    name = "-".join(filter(None, ("initramfs", "" if faults else "plain", extras.name)))
    result = BUILD / kernel.name / f"{name}.cpio"
    with locked(result):
        result.with_suffix(".new").write_bytes(bytes(archive))
        result.with_suffix(".new").replace(result)
    return result
