"""One incident per activity: findings that describe the same traffic become one."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from itertools import product

from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Stage

NEAR = timedelta(seconds=30)
PROBING = (Kind.PORT_SCAN, Kind.HOST_SWEEP)
# Only these are looked up by target too: an exposed server is the target of thousands of findings.
KNOWN_BY_TARGET = (Kind.FLOOD, Kind.SLOW_HTTP, Kind.DNS_TUNNEL, Kind.LEARNED)
ABSORBED = {Kind.ANOMALY: 2, Kind.LEARNED: 1}  # each by any kind that is lower
RHYTHMIC = (Kind.PORT_SCAN, Kind.FLOOD, Kind.SLOW_HTTP, Kind.PASSWORD_GUESSING, Kind.DNS_TUNNEL)  # can pass for beacons


def _meet(some: Iterable[object], others: Iterable[object]) -> bool:
    """Whether two lists share a member. An empty list stands for anything."""
    first, second = set(some), set(others)
    return not first or not second or bool(first & second)


def at_once(first: Incident, second: Incident) -> bool:
    return first.first_seen <= second.last_seen + NEAR and second.first_seen <= first.last_seen + NEAR


def same_traffic(first: Incident, second: Incident) -> bool:
    fields = ("clients", "servers", "protos", "ports")
    return at_once(first, second) and all(_meet(getattr(first.traffic, f), getattr(second.traffic, f)) for f in fields)


def _is_reaction(finding: Incident, cause: Incident) -> bool:
    """A victim's resets and ICMP errors, sent back to the attacker."""
    sent_back = set(finding.targets) <= set(cause.actors) and _meet(finding.actors, cause.traffic.servers)
    return sent_back and at_once(finding, cause) and "replies" in finding.evidence and "replies" not in cause.evidence


def _is_mostly_probes(finding: Incident, others: list[Incident]) -> bool:
    """Fast scans, from one source or several, look like a flood to their target."""
    if finding.kind != Kind.FLOOD:
        return False
    probes = (other for other in others if other.kind in PROBING and same_traffic(finding, other))
    return sum(int(each.evidence.get("packets", 0)) for each in probes) >= int(finding.evidence["packets"]) / 2


def _is_explained_by(finding: Incident, other: Incident) -> bool:
    if finding.kind == Kind.FLOOD and _is_reaction(finding, other):
        return other.kind in (*PROBING, Kind.FLOOD)
    if finding.kind == Kind.FLOOD and finding.evidence["type"] == "connection":
        return other.kind in (Kind.PASSWORD_GUESSING, Kind.SLOW_HTTP) and same_traffic(finding, other)
    if finding.kind == Kind.DNS_TUNNEL == other.kind and finding.domain == other.domain:  # a resolver passing it on
        return finding.actors[0] in other.targets and other.actors[0] not in finding.targets and at_once(finding, other)
    if finding.kind == Kind.EXFILTRATION:
        return other.kind == Kind.FLOOD and same_traffic(finding, other)
    if finding.kind == Kind.BEACON:
        return other.kind in RHYTHMIC and same_traffic(finding, other)
    return False


def _absorbs(named: Incident, finding: Incident) -> bool:
    """Whether a signature's hits or an anomaly are only another view of a named activity."""
    if finding.kind == Kind.ANOMALY and named.kind != Kind.ANOMALY and _is_reaction_traffic(finding, named):
        return True
    return ABSORBED.get(finding.kind, 0) > ABSORBED.get(named.kind, 0) and same_traffic(finding, named)


def _is_reaction_traffic(finding: Incident, cause: Incident) -> bool:
    is_icmp = set(finding.traffic.protos) <= {"ICMP", "IPv6-ICMP"}
    return is_icmp and set(finding.targets) <= set(cause.actors) and at_once(finding, cause)


def group(findings: list[Incident]) -> list[Incident]:
    by_host: dict[tuple[str, bool], list[Incident]] = defaultdict(
        list
    )  # beacons apart: they are many, and explain none
    for finding in findings:
        if finding.kind not in (Kind.ANOMALY, Kind.RULE, Kind.INDICATOR):
            for host in {*finding.actors, *(finding.targets if finding.kind in KNOWN_BY_TARGET else ())}:
                by_host[host, finding.kind == Kind.BEACON].append(finding)

    def neighbours(finding: Incident) -> list[Incident]:
        if finding.kind in PROBING:  # nothing explains or absorbs these
            return []
        kinds = (False, True) if finding.kind in ABSORBED else (False,)
        keys = product((*finding.actors, *finding.targets), kinds)
        near = {each.id: each for key in keys for each in by_host.get(key, ())}
        return [each for each in near.values() if each is not finding]

    def is_explained(finding: Incident) -> bool:
        others = neighbours(finding)
        return _is_mostly_probes(finding, others) or any(_is_explained_by(finding, other) for other in others)

    dropped = {each.id for each in findings if is_explained(each)}
    for finding in sorted((e for e in findings if e.kind in ABSORBED), key=lambda each: Stage.LEARNED in each.stages):
        named = next((each for each in neighbours(finding) if each.id not in dropped and _absorbs(each, finding)), None)
        if named:
            dropped.add(finding.id)
            named.stages = sorted({*named.stages, *finding.stages}, key=list(Stage).index)
            named.signatures = finding.signatures | named.signatures
            if "departed" in finding.evidence:
                named.evidence = {
                    "departed": finding.evidence["departed"],
                    "severity_alone": named.severity,
                } | named.evidence
            if finding.severity.rank > named.severity.rank:
                named.severity = finding.severity
    return [finding for finding in findings if finding.id not in dropped]
