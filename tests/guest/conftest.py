# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The guests of these tests, each booted once for many."""

import os
from typing import NamedTuple

import pytest

import lab
from lab import storage
from lab.adapters import ADAPTERS
from lab.faults import Faults
from support.cases import LONG

# The guests that tests share, by the fixture that asks for them.
SHAPES = {
    "guest": lambda kernel: (lab.boot(kernel),),
    "pair": lab.boot_pair,
    "bus_guest": lambda kernel: (lab.boot(kernel, lab.BOUNCING),),
    "high_guest": lambda kernel: (lab.boot(kernel, lab.HIGH),),
    "storage_guest": lambda kernel: (lab.boot(kernel, lab.Config(extras=storage.EXTRAS)),),
}


def shapes_of(item):
    """With `pair`, `guest` is its first guest. An adapter picks its own."""
    if "adapter" in item.fixturenames:
        return ["bus_guest" if ADAPTERS[item.callspec.params["adapter"]].bus else "guest"]
    shapes = [shape for shape in SHAPES if shape in item.fixturenames]
    return [shape for shape in shapes if shape != "guest" or "pair" not in shapes]


def batch_of(item):
    kernel = item.callspec.params.get("kernel", "") if hasattr(item, "callspec") else ""
    return os.path.basename(kernel), shapes_of(item), item.path.stem


def pytest_itemcollected(item):
    """With several workers, each takes a batch at a time. A rare shape is booted by only one."""
    kernel, shapes, name = batch_of(item)
    is_rare = set(shapes) - {"guest", "pair"} and not LONG
    item.add_marker(pytest.mark.xdist_group("-".join((kernel, *shapes, "" if is_rare else name))))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Brings together the tests that can share a boot."""
    items.sort(key=batch_of)


class Pool:
    """Keeps the guests of one test alive for the next, if that wants the same ones."""

    def __init__(self):
        self.alive = {}

    def keep_only(self, kernel, shapes):
        for shape, guests in list(self.alive.items()):
            if shape not in shapes or any(g.closed or g.kernel != kernel for g in guests):
                for guest in self.alive.pop(shape):
                    guest.close()

    def get(self, kernel, shape):
        if shape not in self.alive:
            self.alive[shape] = SHAPES[shape](kernel)
        return self.alive[shape]


@pytest.fixture(scope="session")
def pool():
    guests = Pool()
    yield guests
    guests.keep_only(None, ())


@pytest.fixture
def shared(request, pool, kernel, watch):
    pool.keep_only(kernel, shapes_of(request.node))
    return lambda shape: watch(pool.get(kernel, shape))


@pytest.fixture
def guest(request, shared):
    """A guest with rxe and siw."""
    return shared("pair" if "pair" in request.fixturenames else "guest")[0]


@pytest.fixture
def pair(shared):
    """Two guests, joined by a link for each provider."""
    return shared("pair")


@pytest.fixture
def bus_guest(shared):
    """A guest whose rxe does DMA through bounce buffers."""
    return shared("bus_guest")[0]


@pytest.fixture
def high_guest(shared):
    """A guest with 6 GiB, whose rxe does DMA by physical address."""
    return shared("high_guest")[0]


@pytest.fixture
def storage_guest(shared):
    """A guest that also carries the kernel's NVMe-oF and NFS/RDMA."""
    return shared("storage_guest")[0]


@pytest.fixture
def new_guest(kernel, watch, cleanup):
    """Boots a guest for this test alone. Takes the fields of lab.Config."""
    def boot(**config):
        return watch([cleanup.enter_context(lab.boot(kernel, lab.Config(**config)))])[0]
    return boot


class Emulated(NamedTuple):
    """A guest with an adapter's profile on."""

    name: str
    provider: str
    guest: lab.Guest
    faults: Faults

    @property
    def device(self) -> str:
        return self.guest.device(self.provider)

    @property
    def addr(self) -> str:
        return self.guest.addr(self.provider)


@pytest.fixture
def adapter(request, shared, faults_in) -> Emulated:
    """Takes a profile's name: parametrize("adapter", names, indirect=True)."""
    guest = shared(shapes_of(request.node)[0])[0]
    faults_in(guest).emulate(request.param)
    return Emulated(request.param, ADAPTERS[request.param].provider, guest, faults_in(guest))
