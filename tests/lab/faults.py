# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Drives krp_faults, the module in tests/fixtures/faults."""

from .guest import Guest, parse_result

FOLDER = "/sys/kernel/debug/krp_faults"
_OPS = ("write", "read", "send", "recv", "other", "failed")  # enum kf_op
VERBS = ("alloc_pd", "get_dma_mr", "create_cq", "create_srq", "create_qp", "modify_qp",
         "query_port", "alloc_mr", "map_mr_sg", "post_send", "post_recv", "poll_cq",
         "req_notify_cq", "listen", "connect", "accept")  # enum kf_verb


class Faults:
    """The faults of one guest. Switch them on before a run starts."""

    def __init__(self, guest: Guest) -> None:
        self._guest = guest
        self._on: set[str] = set()
        self._emulating = False
        if "krp_faults " not in guest.read("/proc/modules"):
            guest.run("modprobe krp_faults", check=True)

    def on(self, name: str, op: str = "", **settings: int) -> None:
        """Switches a fault on afresh. `op` limits it to some classes, as in "write,read"."""
        if op:
            settings["ops"] = sum(1 << _OPS.index(word) for word in op.split(","))
        self._on.add(name)
        self.change(name, on=0)
        self.change(name, **settings, on=1)

    def change(self, name: str, **settings: int) -> None:
        """Changes the settings of a fault, and keeps its counts."""
        for key, value in settings.items():
            self._guest.put(f"{FOLDER}/{name}/{key}", str(value).encode())

    def emulate(self, adapter: str) -> None:
        """Gives the devices of its provider a profile of adapters.py, or with "none" their own."""
        self._emulating = adapter != "none"
        self._guest.put(f"{FOLDER}/adapter/profile", adapter.encode())

    def off(self, *names: str) -> None:
        """Switches off the named faults, or all and the profile. This resets their counts."""
        if not names and self._emulating and not self._guest.closed:
            self.emulate("none")
        for name in names or tuple(self._on):
            self._on.discard(name)
            if not self._guest.closed:
                self._guest.put(f"{FOLDER}/{name}/on", b"0")

    def values(self, name: str) -> dict[str, int]:
        """A fault's settings and counts."""
        text = self._guest.read(f"{FOLDER}/{name}/values")
        return {key: int(value) for key, value in parse_result(text).items()}

    def hits(self, name: str) -> int:
        """How often the fault has struck since it was switched on."""
        return self.values(name)["hits"]
