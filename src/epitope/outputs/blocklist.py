"""Which addresses of a confirmed incident are safe to block, and the text that a firewall can load."""

import ipaddress
from collections.abc import Collection, Iterable

import polars as pl

from epitope.incidents.model import Incident
from epitope.incidents.network import within
from epitope.incidents.terms import Kind

col = pl.col
Address = ipaddress.IPv4Address | ipaddress.IPv6Address
CALLING_OUT = (Kind.BEACON, Kind.EXFILTRATION)  # the actor is the victim, and the attacker is at the far end
FIRST_TTLS = (64, 128, 255)
# A server sends data only after a handshake, which a forged source cannot complete.
UNFORGEABLE = (col("proto") == "TCP") & (col("payload_toclient") > 0) & (col("state") != "unsolicited")


def _address(text: str) -> Address | None:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    is_special = address.is_loopback or address.is_multicast or address.is_unspecified or address.is_link_local
    return None if is_special or "%" in text else address


def suspects(incident: Incident) -> set[str]:
    return {host for host in (incident.targets if incident.kind in CALLING_OUT else incident.actors) if _address(host)}


def proven(incident: Incident, flows: pl.DataFrame) -> set[str]:
    """The suspects that its flows show to be who they claim."""
    return suspects(incident) & set(flows.filter(UNFORGEABLE)["dest_ip" if incident.kind in CALLING_OUT else "src_ip"])


def resolvers(ordinary: pl.DataFrame) -> set[str]:
    return set(ordinary.filter(col("dest_port").is_in((53, 853)), col("pkts_toclient") > 0)["dest_ip"])


def gateways(flows: pl.DataFrame, home_net: Collection[str]) -> set[str]:
    """DHCP servers, and inside addresses that speak unrouted from a MAC which also carries outside addresses."""
    sides = ("src_ip", "src_mac", "ttl_toserver"), ("dest_ip", "dest_mac", "ttl_toclient")
    ends = pl.concat(flows.select(ip=ip, mac=mac, ttl=ttl) for ip, mac, ttl in sides).drop_nulls(["ip", "mac"]).unique()
    inside = col("ip").is_in([ip for ip in ends["ip"].unique() if within(ip, home_net)])
    is_router = (~inside).any().over("mac") & inside & col("ttl").is_in(FIRST_TTLS).fill_null(True)
    return {*ends.filter(is_router)["ip"], *flows.filter(col("proto") == "UDP", col("src_port") == 67)["src_ip"]}


def in_order(hosts: Iterable[str]) -> list[Address]:
    return sorted(filter(None, map(_address, hosts)), key=lambda address: (address.version, address))


def plain_list(addresses: Iterable[Address]) -> str:
    return "".join(f"{address}\n" for address in addresses)


def nftables_sets(addresses: Collection[Address]) -> str:
    """A script for `nft -f` that replaces the contents of two sets. It holds no rule, so it blocks nothing itself."""
    lines = ["add table inet epitope"]
    for version in (4, 6):
        name = f"inet epitope attackers_v{version}"
        lines += [f"add set {name} {{ type ipv{version}_addr; }}", f"flush set {name}"]
        lines += [f"add element {name} {{ {address} }}" for address in addresses if address.version == version]
    return "\n".join(lines) + "\n"
