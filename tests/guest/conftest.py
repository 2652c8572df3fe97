# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Guests for the tests: booted once for many, and examined after each."""

import os
from contextlib import ExitStack
from typing import NamedTuple

import pytest

import lab
from lab import health
from lab.adapters import ADAPTERS
from lab.faults import Faults
from lab.kernels import TESTED

pytest.register_assert_rewrite("procfs")

# The guests that tests share, by the fixture that asks for them.
SHAPES = {
    "guest": lambda kernel: (lab.boot(kernel),),
    "pair": lab.boot_pair,
    "bus_guest": lambda kernel: (lab.boot(kernel, lab.BOUNCING),),
    "high_guest": lambda kernel: (lab.boot(kernel, lab.HIGH),),
}


def pytest_addoption(parser):
    parser.addoption("--kernel", action="append", metavar="NAME",
                     help="a lab kernel or a kernel's build folder; may be repeated "
                          f"(default: {', '.join(TESTED)})")


def pytest_generate_tests(metafunc):
    if "kernel" in metafunc.fixturenames:
        names = metafunc.config.getoption("kernel") or TESTED
        if metafunc.definition.get_closest_marker("one_kernel"):
            names = names[-1:]
        metafunc.parametrize("kernel", names, indirect=True, scope="session")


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
    """With several workers, each takes a batch at a time."""
    kernel, shapes, name = batch_of(item)
    item.add_marker(pytest.mark.xdist_group("-".join((kernel, *shapes, name))))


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


def tidy(guest):
    """Undoes what a test may do to a shared guest, and returns the runs that it left."""
    guest.thaw()
    for provider in lab.PROVIDERS:
        guest.restore_link(provider)
    if "rdma_krping " not in guest.read("/proc/modules"):
        guest.run("modprobe rdma_krping", check=True)
    runs = health.live_runs(guest)
    for job in guest.jobs():
        job.signal("KILL")
    return runs


def examine(guest, mark, expected):
    """Returns what is wrong with a guest, and closes it unless it is fit for another test."""
    runs, taints, spent = [], [], False
    try:
        if not guest.closed:
            runs, taints = tidy(guest), health.taints(guest)
            spent = guest.wired and health.has_lost_qp1(guest)
        log = guest.log_since(mark)
    except lab.LabError as error:
        guest.close()
        return [str(error)]
    print(f"--- kernel log of {guest.name}\n{log}")
    if spent or runs or taints or health.complaints(log):
        guest.close()
    problems = runs + health.complaints(log, expected) + ([] if expected else taints)
    return [f"{guest.name}: {problem}" for problem in problems]


@pytest.fixture(scope="session")
def kernel(request):
    return lab.get_kernel(request.param)


@pytest.fixture(scope="session")
def pool():
    guests = Pool()
    yield guests
    guests.keep_only(None, ())


@pytest.fixture
def cleanup():
    """Runs after the guests have been examined."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def watch(request, cleanup):
    """Has guests examined after the test."""
    marks = {}

    def add(guests):
        for guest in guests:
            marks.setdefault(guest, guest.mark_log())
        return guests

    yield add
    expected = [pattern for marker in request.node.iter_markers("kernel_complains")
                for pattern in marker.args]
    problems = [problem for guest, mark in marks.items()
                for problem in examine(guest, mark, expected)]
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)


@pytest.fixture
def shared(request, pool, kernel, watch):
    pool.keep_only(kernel, shapes_of(request.node))
    return lambda shape: watch(pool.get(kernel, shape))


@pytest.fixture(params=lab.PROVIDERS)
def provider(request):
    return request.param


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
def new_guest(kernel, watch, cleanup):
    """Boots a guest for this test alone. Takes the fields of lab.Config."""
    def boot(**config):
        return watch([cleanup.enter_context(lab.boot(kernel, lab.Config(**config)))])[0]
    return boot


@pytest.fixture
def faults_in(watch):
    """Gives the faults of any guest, and switches them off after the test."""
    made = {}

    def get(guest):
        if guest not in made:
            made[guest] = Faults(guest)
        return made[guest]

    yield get
    for guest, faults in made.items():
        if not guest.closed:
            guest.thaw()
            faults.off()


@pytest.fixture
def faults(guest, faults_in):
    """The faults of `guest`."""
    return faults_in(guest)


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
