"""Marking the incidents whose traffic another defence already blocks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import PurePath

import polars as pl

from epitope.detect.defences import iptables, nftables
from epitope.detect.defences.firewall import Connection, Firewall
from epitope.detect.samples import FlowSamples
from epitope.errors import EpitopeError
from epitope.incidents.model import Incident
from epitope.rules.protocol_numbers import PROTOCOLS
from epitope.rules.ranges import address_span
from epitope.rules.syntax import statements
from epitope.wording import listed, printable

WAS_ANSWERED = (pl.col("payload_toclient") > 0) | pl.col("state").is_in(["half_open", "established", "closed"])
RULE_ACTIONS = ("alert ", "pass ", "drop ", "reject")


def _in_words(blockers: list[str]) -> str | None:
    return printable(listed(list(dict.fromkeys(blockers)))) or None


@dataclass
class Defences:
    firewalls: list[Firewall] = field(default_factory=list)
    dropping: dict[int, str] = field(default_factory=dict)  # the sids that another IDS drops on, and their files

    @classmethod
    def read(cls, texts: Iterable[tuple[str, str]]) -> "Defences":
        """Each text is known by its content."""
        defences = cls()
        for origin, text in texts:
            reader = next((each for each in (nftables, iptables) if each.recognises(text)), None)
            if reader:
                defences.firewalls.append(reader.read(origin, text))
                continue
            rules = [each for each in statements(text, origin) if each.text.startswith(RULE_ACTIONS) and each.sid]
            if not rules and not origin.endswith(".rules"):
                raise EpitopeError(f"{origin}: not the output of `nft -j list ruleset` or iptables-save, nor IDS rules")
            blocking = (each for each in rules if each.enabled and each.text.startswith(("drop", "reject")))
            defences.dropping |= {each.sid or 0: PurePath(origin).name for each in blocking}
        return defences

    def mark(self, incidents: list[Incident], samples: FlowSamples) -> None:
        """A filter that let a server answer is not in this traffic's way, whatever its rules say."""
        for incident in incidents:
            incident.covered_by = incident.covered_by or _in_words(self._dropping_rules(incident))
        blockers = {each.id: _in_words(self._filter_rules(each)) for each in incidents if not each.covered_by}
        filtered = [each for each in incidents if blockers.get(each.id)]
        flows = samples.of_incidents(filtered)
        for incident in filtered:
            if flows[incident.id].select(WAS_ANSWERED.any()).item():
                incident.explanation += (
                    f" It was answered, though a firewall should block it ({blockers[incident.id]})."
                )
            else:
                incident.covered_by = blockers[incident.id]

    def _dropping_rules(self, incident: Incident) -> list[str]:
        sids = list(map(int, str(incident.evidence.get("sids", "")).split()))
        is_whole = len(sids) == incident.evidence.get("rules") and all(sid in self.dropping for sid in sids)
        return [f"{self.dropping[sid]}, sid {sid}" for sid in sids] if is_whole else []

    def _filter_rules(self, incident: Incident) -> list[str]:
        """What blocks each of an incident's connections; nothing, unless all are blocked."""
        traffic, found = incident.traffic, []
        if not self.firewalls or "ARP" in traffic.protos:
            return []
        clients, servers = ([address_span(host)[0] for host in hosts] for hosts in (traffic.clients, traffic.servers))
        protos = [PROTOCOLS.get(name.lower()) for name in traffic.protos]
        each: list[Sequence[int | None]] = [clients, servers, protos, traffic.ports]
        for parts in product(*(values or [None] for values in each)):
            connection = Connection(*parts)
            blocker = next(filter(None, (firewall.blocker(connection) for firewall in self.firewalls)), None)
            if not blocker:
                return []
            found.append(blocker)
        return found
