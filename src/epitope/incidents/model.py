"""An incident. A detector's finding is one too, until ranking has merged, folded and weighed it."""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

import polars as pl

from epitope.incidents.terms import Kind, Severity, Stage, Status
from epitope.incidents.traffic import Traffic

MOST_LISTED = 32


def id_for(content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()[:12]


@dataclass
class Incident:
    kind: Kind
    severity: Severity
    title: str
    explanation: str
    actors: list[str]  # busiest first
    targets: list[str]
    traffic: Traffic
    flows: int
    techniques: list[str] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=lambda: [Stage.BEHAVIOURS])
    evidence: dict[str, int | float | str] = field(default_factory=dict)
    signatures: dict[str, int] = field(default_factory=dict)  # the flows that each matched
    domain: str | None = None
    names: dict[str, str] = field(default_factory=dict)  # of actors and targets
    actor_count: int = 0
    target_count: int = 0
    id: str = ""
    status: Status = Status.OPEN
    covered_by: str | None = None  # the other defence that already blocks this traffic; no signature is learned from it
    # Narrows the traffic to the flows that are the attack itself. It is not stored.
    focus: pl.Expr | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        self.actor_count, self.actors = self.actor_count or len(self.actors), self.actors[:MOST_LISTED]
        self.target_count, self.targets = self.target_count or len(self.targets), self.targets[:MOST_LISTED]
        if not self.id:
            content = (
                str(self.kind),
                self.title,
                self.actors,
                self.targets,
                self.traffic.ports,
                self.first_seen.isoformat(),
                *filter(None, [self.evidence.get("sids")]),  # rules can share a title
            )
            self.id = id_for(content)

    @property
    def is_of_host(self) -> bool:
        """Found in system calls, and not in traffic."""
        return self.evidence.get("source") == "system calls"

    @property
    def is_aside(self) -> bool:
        """Informational matches: worth a line, but no reason to suspect a host or its traffic."""
        return self.kind in (Kind.RULE, Kind.INDICATOR) and self.severity == Severity.LOW

    @property
    def first_seen(self) -> datetime:
        return self.traffic.start

    @property
    def last_seen(self) -> datetime:
        return self.traffic.end

    def to_json(self) -> dict[str, Any]:
        return self.to_stored() | {"wireshark_filter": self.traffic.wireshark()}

    def to_stored(self) -> dict[str, Any]:
        fields = {"id": self.id} | {name: value for name, value in vars(self).items() if name != "focus"}
        traffic = {name: getattr(self.traffic, name) for name in Traffic.__dataclass_fields__}
        span = {"first_seen": traffic.pop("start").isoformat(), "last_seen": traffic.pop("end").isoformat()}
        return fields | span | {"traffic": traffic}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        fields = {name: value for name, value in stored.items() if name != "wireshark_filter"}
        span = (datetime.fromisoformat(fields.pop(name)) for name in ("first_seen", "last_seen"))
        fields["traffic"] = Traffic(next(span), next(span), **fields["traffic"])
        fields["stages"] = [Stage(stage) for stage in fields["stages"]]
        enums = {"kind": Kind, "severity": Severity, "status": Status}
        fields |= {name: enum(fields[name]) for name, enum in enums.items()}
        return cls(**fields)


def by_urgency(incident: Incident) -> tuple[int, bool, int, datetime, str]:
    return -incident.severity.rank, bool(incident.covered_by), -incident.flows, incident.first_seen, incident.id
