"""Keeping the list short and in order: background noise is folded, and independent evidence raises severity."""

from collections import Counter, defaultdict
from dataclasses import replace
from datetime import timedelta
from statistics import median

from epitope.incidents.model import Incident, by_urgency
from epitope.incidents.network import Site
from epitope.incidents.terms import Kind, Severity
from epitope.incidents.traffic import Traffic
from epitope.wording import counted, listed

BACKGROUND = {Kind.PORT_SCAN: "port scans", Kind.HOST_SWEEP: "sweeps", Kind.PASSWORD_GUESSING: "password guessing"}
BACKGROUND_ACTORS = 3  # this many strangers doing the same to one host is the Internet's weather
TOGETHER = timedelta(minutes=1)
STANDS_OUT = 20  # times the median
MOST_STANDING_OUT = 2
POPULAR = 4  # callers

# Kinds in one group rest on the same features, and so count once.
EVIDENCE_GROUPS = {
    Kind.PORT_SCAN: "probing",
    Kind.HOST_SWEEP: "probing",
    Kind.FLOOD: "volume",
    Kind.EXFILTRATION: "volume",
    Kind.SLOW_HTTP: "volume",
}


def _folded(parts: list[Incident], title: str, explanation: str) -> Incident:
    parts = sorted(parts, key=by_urgency)
    actors, targets = (
        list(dict.fromkeys(host for part in parts for host in getattr(part, side))) for side in ("actors", "targets")
    )

    def union(name: str) -> tuple:  # type: ignore[type-arg]
        each = [getattr(part.traffic, name) for part in parts]
        return tuple(value for values in each for value in values) if all(each) else ()

    span = min(part.first_seen for part in parts), max(part.last_seen for part in parts)
    traffic = Traffic(*span, union("clients"), union("servers"), union("protos"), union("ports"))
    return replace(
        parts[0],
        id="",
        severity=Severity.LOW,
        title=title,
        explanation=explanation,
        actors=actors,
        targets=targets,
        actor_count=0,
        target_count=0,
        domain=None,
        covered_by=parts[0].covered_by if all(part.covered_by for part in parts) else None,
        traffic=traffic,
        flows=sum(part.flows for part in parts),
        evidence={"folded": len(parts)},
        stages=sorted({stage for part in parts for stage in part.stages}),
        names={host: name for part in parts for host, name in part.names.items()},
    )


def _as_one(kind: Kind, parts: list[Incident]) -> Incident:
    sources, targets = {part.actors[0] for part in parts}, sorted({host for part in parts for host in part.targets})
    flows, starts = sum(part.flows for part in parts), [part.first_seen for part in parts]
    origin = counted(len(sources), "outside address", "outside addresses")
    facts = f"{origin} made {counted(flows, 'connection')} to {listed(targets)}"
    if len(sources) >= BACKGROUND_ACTORS and max(starts) - min(starts) <= TOGETHER:
        explanation = f"{facts}, all starting together: one attacker with decoys, or with several hosts."
        return replace(
            _folded(parts, f"Coordinated {BACKGROUND[kind]} from outside", explanation), severity=Severity.MEDIUM
        )
    return _folded(
        parts,
        f"Background {BACKGROUND[kind]} from the Internet",
        f"{facts}. Any host that the Internet can reach gets this.",
    )


def _fold_background(incidents: list[Incident], site: Site) -> list[Incident]:
    def from_outside(incident: Incident) -> bool:
        unsuccessful = incident.severity.rank <= Severity.MEDIUM.rank
        return incident.kind in BACKGROUND and unsuccessful and not site.is_home(incident.actors[0])

    outside = [each for each in incidents if from_outside(each)]
    strangers = Counter(
        target for _, target in {(each.actors[0], target) for each in outside for target in each.targets}
    )
    noise: dict[Kind, list[Incident]] = defaultdict(list)
    for incident in sorted(outside, key=by_urgency):
        if any(strangers[target] >= BACKGROUND_ACTORS for target in incident.targets):
            noise[incident.kind].append(incident)
    for kind, parts in noise.items():
        usual = median(part.flows for part in parts)
        parts = [p for place, p in enumerate(parts) if place >= MOST_STANDING_OUT or p.flows < STANDS_OUT * usual]
        gone = {part.id for part in parts}
        incidents = [*(each for each in incidents if each.id not in gone), _as_one(kind, parts)]
    return incidents


def _without_shared_pollers(incidents: list[Incident]) -> list[Incident]:
    """A service that many hosts call regularly is some program's updater."""
    faint = [each for each in incidents if each.kind == Kind.BEACON and each.severity == Severity.LOW]
    callers = Counter(target for _, target in {(each.actors[0], each.targets[0]) for each in faint})
    shared = {each.id for each in faint if callers[each.targets[0]] >= POPULAR}
    return [each for each in incidents if each.id not in shared]


def _fold_faint(incidents: list[Incident]) -> list[Incident]:
    """A host's low beacons are one line, and so are its low anomalies."""
    faint: dict[tuple[Kind, str], list[Incident]] = defaultdict(list)
    for incident in sorted(incidents, key=by_urgency):
        if (
            incident.severity == Severity.LOW
            and incident.kind in (Kind.BEACON, Kind.ANOMALY)
            and not incident.is_of_host
        ):
            faint[incident.kind, incident.actors[0]].append(incident)
    gone, folded = set(), []
    for (kind, actor), parts in faint.items():
        if len(parts) > 1:
            title = (
                f"{actor} calls several services at regular intervals"
                if kind == Kind.BEACON
                else f"Several kinds of unusual traffic from {actor}"
            )
            gone |= {part.id for part in parts}
            folded.append(_folded(parts, title, f"The busiest of {len(parts)}: {parts[0].explanation}"))
    return [each for each in incidents if each.id not in gone] + folded


def _evidence(incident: Incident) -> tuple[str, str]:
    """Its group, and its name."""
    if incident.is_of_host:
        return "host", "unusual system calls"
    return EVIDENCE_GROUPS.get(incident.kind, incident.kind), incident.kind.words


def _corroborate(incidents: list[Incident]) -> None:
    by_actor: dict[str, list[Incident]] = defaultdict(list)
    for incident in incidents:
        if incident.actor_count == 1 and not incident.is_aside:
            by_actor[incident.actors[0]].append(incident)
    for actor, own in by_actor.items():
        # A low finding proves nothing, or every host with a poller would be suspect.
        serious = {_evidence(each) for each in own if each.severity != Severity.LOW}
        for incident in own:
            others = sorted(words for group, words in serious if group != _evidence(incident)[0])
            if others:
                incident.severity = incident.severity.raised()
                incident.explanation += f" Ranked higher because {actor} also shows: {listed(others)}."


def _lower_covered(incidents: list[Incident]) -> None:
    for incident in incidents:
        if incident.covered_by:
            incident.severity = list(Severity)[max(incident.severity.rank - 1, 0)]
            incident.explanation += f" Ranked lower because this traffic is already blocked ({incident.covered_by})."


def rank(incidents: list[Incident], site: Site) -> list[Incident]:
    incidents = _fold_faint(_without_shared_pollers(_fold_background(incidents, site)))
    _corroborate(incidents)
    _lower_covered(incidents)
    return sorted(incidents, key=by_urgency)
