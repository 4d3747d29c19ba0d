"""What is known of the hosts: which are the site's own, and what they are called."""

import ipaddress
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


@lru_cache(maxsize=64)
def _parsed(networks: tuple[str, ...]) -> list[Network]:
    return [ipaddress.ip_network(network) for network in networks]


def within(address: str, networks: Iterable[str]) -> bool:
    """False for what is no IP address, such as a MAC."""
    return _within(address, tuple(networks))


@lru_cache(maxsize=1 << 14)
def _within(address: str, networks: tuple[str, ...]) -> bool:
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return False
    return any(parsed in network for network in _parsed(networks))


@dataclass(frozen=True)
class Site:
    home_net: tuple[str, ...]
    names_of: Callable[[Collection[str]], dict[str, str]]
    sees_names: Callable[[], bool]  # whether the input shows any, so that a missing one means something

    def is_home(self, address: str) -> bool:
        return within(address, self.home_net)

    def is_outbound(self, client: str, server: str) -> bool:
        """With every address counted as home, any traffic may be leaving."""
        return self.is_home(client) and (not self.is_home(server) or "0.0.0.0/0" in self.home_net)
