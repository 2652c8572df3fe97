# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The guests' network: a link for each provider, which joins guests and nothing else."""

from dataclasses import dataclass

PROVIDERS = ("rxe", "siw")
_SUBNETS = ("192.0.2", "198.51.100")
_MTU = 9000  # lets rxe use its largest packets, which emulation handles fastest


@dataclass(frozen=True)
class Port:
    """One guest's end of one link."""

    provider: str
    host: int  # from 1

    @property
    def _link(self) -> int:
        return PROVIDERS.index(self.provider)

    @property
    def netdev(self) -> str:
        return f"eth{self._link}"

    @property
    def device(self) -> str:
        return f"{self.provider}0"

    @property
    def mac(self) -> str:
        return f"02:00:00:00:{self._link + 1:02x}:{self.host:02x}"

    @property
    def addr(self) -> str:
        return f"{_SUBNETS[self._link]}.{self.host}"

    @property
    def addr6(self) -> str:
        return f"2001:db8:{self._link + 1}::{self.host}"

    @property
    def link_local(self) -> str:
        """What the kernel derives from the MAC address."""
        return f"fe80::ff:fe00:{self._link + 1:x}{self.host:02x}"

    def bring_up(self) -> str:
        """The commands that set the port up."""
        return f"""
            echo 0 > /proc/sys/net/ipv6/conf/{self.netdev}/accept_dad
            echo 1 > /proc/sys/net/ipv6/conf/{self.netdev}/keep_addr_on_down
            ip -batch - <<< 'link set {self.netdev} mtu {_MTU} up
                address add {self.addr}/24 dev {self.netdev}
                address add {self.addr6}/64 dev {self.netdev} nodad'
            rdma link add {self.device} type {self.provider} netdev {self.netdev}
        """
