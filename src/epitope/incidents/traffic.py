"""Which traffic an incident is about, as a filter for flows, for packets and for Wireshark."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

import polars as pl

col = pl.col
MOST_HOSTS, MOST_PORTS = 32, 16
WIRESHARK_PROTOCOLS = {"TCP": "tcp", "UDP": "udp", "ICMP": "icmp", "IPv6-ICMP": "icmpv6", "ARP": "arp", "SCTP": "sctp"}
SLACK = timedelta(seconds=5)  # replies trail the last probe or query


@dataclass(frozen=True)
class Traffic:
    """Everything between `clients` and `servers` in a span of time. An empty field means any."""

    start: datetime
    end: datetime
    clients: tuple[str, ...] = ()
    servers: tuple[str, ...] = ()
    protos: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()
    domain: str | None = None

    def __post_init__(self) -> None:
        for name, most in (
            ("clients", MOST_HOSTS),
            ("servers", MOST_HOSTS),
            ("protos", MOST_PORTS),
            ("ports", MOST_PORTS),
        ):
            values = set(getattr(self, name))
            object.__setattr__(self, name, () if len(values) > most or None in values else tuple(sorted(values)))

    def _between(self, client: str, server: str, port: str) -> pl.Expr:
        parts = ((client, self.clients), (server, self.servers), ("proto", self.protos), (port, self.ports))
        return pl.all_horizontal(True, *(col(name).is_in(values) for name, values in parts if values))

    def _either_way(self) -> pl.Expr:
        return self._between("src_ip", "dest_ip", "dest_port") | self._between("dest_ip", "src_ip", "src_port")

    def flows(self) -> pl.Expr:
        return self._flows

    @cached_property
    def _flows(self) -> pl.Expr:
        """Kept, since building it takes longer than running it on a batch."""
        # A victim of reflection is the client of flows that it never began.
        reflected = (col("state") == "unsolicited") & self._between("dest_ip", "src_ip", "src_port")
        matches = (self._between("src_ip", "dest_ip", "dest_port") | reflected) & (col("end") >= self.start)
        if self.domain:
            matches &= col("dns_name").str.ends_with(self.domain) | (col("dns_queries") > 4)
        return (matches & (col("start") <= self.end)).fill_null(False)

    def packets(self) -> pl.Expr:
        fragments = col("is_fragment") & replace(self, protos=(), ports=())._either_way()
        return ((self._either_way() | fragments) & col("time").is_between(self.start, self.end + SLACK)).fill_null(
            False
        )

    def wireshark(self) -> str:
        parts = [self._hosts(hosts) for hosts in (self.clients, self.servers) if hosts]
        if self.protos and all(proto in WIRESHARK_PROTOCOLS for proto in self.protos):
            names = [WIRESHARK_PROTOCOLS[proto] for proto in self.protos]
            ports = ", ".join(map(str, self.ports))
            parts.append(_any([f"{n}.port in {{{ports}}}" if ports and n in ("tcp", "udp") else n for n in names]))
        if self.domain and re.fullmatch(r"[\w.-]+", self.domain):
            parts.append(f'lower(dns.qry.name) contains "{self.domain}"')
        parts.append(f"frame.time_epoch >= {int(self.start.timestamp())}")
        parts.append(f"frame.time_epoch <= {int((self.end + SLACK).timestamp()) + 1}")
        return " && ".join(parts)

    def _hosts(self, hosts: tuple[str, ...]) -> str:
        v4, v6 = [host for host in hosts if ":" not in host], [host for host in hosts if ":" in host]
        fields = {"ip.addr": v4 if self.protos != ("ARP",) else [], "ipv6.addr": v6}
        if "ARP" in self.protos:
            fields |= {"arp.src.proto_ipv4": v4, "arp.dst.proto_ipv4": v4}
        tests = {
            name: f"== {some[0]}" if len(some) == 1 else f"in {{{', '.join(some)}}}"
            for name, some in fields.items()
            if some
        }
        return _any([f"{name} {test}" for name, test in tests.items()])


def _any(terms: list[str]) -> str:
    return terms[0] if len(terms) == 1 else f"({' || '.join(terms)})"
