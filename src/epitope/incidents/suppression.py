"""The one place where findings are silenced, whichever detector made them."""

import hashlib
import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from epitope.errors import EpitopeError
from epitope.incidents.model import Incident
from epitope.incidents.network import within
from epitope.incidents.terms import Kind


@dataclass(frozen=True)
class Suppression:
    """Every field that is given must match."""

    reason: str
    kind: Kind | None = None
    signature: str | None = None
    network: str | None = None  # an address, a network or a MAC
    domain: str | None = None
    expires: datetime | None = None
    hits: int = field(default=0, compare=False)

    def __post_init__(self) -> None:
        if not self.scope:
            raise EpitopeError("a suppression needs a kind, signature, address, network or domain")
        if not self.reason.strip():
            raise EpitopeError("a suppression needs a reason")
        if self.domain:
            object.__setattr__(self, "domain", self.domain.lower().strip("*. "))
        if self.network:
            object.__setattr__(self, "network", _canonical(self.network.strip()))

    @property
    def scope(self) -> str:
        fields = {"kind": self.kind, "signature": self.signature, "network": self.network, "domain": self.domain}
        return ", ".join(f"{name} {value}" for name, value in fields.items() if value)

    @property
    def id(self) -> str:
        return hashlib.sha256(self.scope.encode()).hexdigest()[:8]

    def matches(self, incident: Incident) -> bool:
        sides = (incident.actors, incident.actor_count), (incident.targets, incident.target_count)
        return (
            self.kind in (None, incident.kind)
            and (not self.signature or (incident.kind == Kind.LEARNED and self.signature in incident.signatures))
            and (not self.network or any(self._covers(hosts, count) for hosts, count in sides))
            and (not self.domain or f".{incident.domain}".endswith(f".{self.domain}"))
        )

    def _covers(self, hosts: list[str], count: int) -> bool:
        """All of one side: a trusted address among a flood's sources must not hide the flood."""
        networks = [self.network] if self.network and "/" in self.network else []
        return 0 < len(hosts) == count and all(host == self.network or within(host, networks) for host in hosts)


def _canonical(network: str) -> str:
    if re.fullmatch(r"(?i)[0-9a-f]{2}([:-][0-9a-f]{2}){5}", network):
        return network.lower().replace("-", ":")
    try:
        return str(ipaddress.ip_network(network, strict=False))
    except ValueError:
        raise EpitopeError(f"{network}: not an address, a network or a MAC") from None


def suppress(
    findings: list[Incident], suppressions: Sequence[Suppression]
) -> tuple[list[Incident], list[tuple[str, str]]]:
    """The findings that remain, and a pair of suppression and finding ids for each hit."""
    hits = [(each.id, finding.id) for finding in findings for each in suppressions if each.matches(finding)]
    silenced = {finding for _, finding in hits}
    return [finding for finding in findings if finding.id not in silenced], hits
