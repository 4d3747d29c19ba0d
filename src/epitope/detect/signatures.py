"""Learned signatures: a few readable conditions that a row must all meet, with their evidence and their standing."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, Self

import polars as pl

from epitope.detect.conditions import BOUNDS, WINDOW_FEATURES, WINDOW_SECONDS, Condition, Subject
from epitope.incidents.terms import Severity

col = pl.col
MOST_CONDITIONS = 6


class Standing(StrEnum):
    CANDIDATE = "candidate"
    SHADOW = "shadow"
    ACTIVE = "active"
    RETIRED = "retired"


@dataclass(frozen=True)
class Validation:
    attack_flows: int
    attack_hits: int
    benign_flows: int  # that did not shape the signature
    benign_hits: int
    same_service_flows: int

    @property
    def false_alarm_bound(self) -> float:
        """About the 95% upper bound: 3/n with no hits."""
        return min((3 + 1.7 * self.benign_hits) / max(self.benign_flows, 1), 1.0)


@dataclass(frozen=True)
class Service:
    """What a signature has been run over while healing was on. Times are the records', in seconds since 1970."""

    until: float = 0
    seconds: float = 0
    flows: int = 0
    hits: int = 0
    idle_seconds: float = 0  # since its last hit
    suspects: tuple[str, ...] = ()  # hosts whose hits in shadow are no surprise


@dataclass(frozen=True)
class Signature:
    conditions: tuple[Condition, ...]
    standing: Standing
    validation: Validation
    least_flows: int  # from one source, or against one host, to make an incident
    learned_from: str  # an incident's id, or empty
    describes: str
    severity: Severity
    techniques: tuple[str, ...] = ()
    note: str = ""
    subject: Subject = "flows"
    origin: str = ""  # in words, if it was not learned from an incident
    service: Service = field(default_factory=Service)
    hits: int = field(default=0, compare=False)

    @property
    def id(self) -> str:
        named = sorted(repr((each.feature, each.test, _plain(each.value))) for each in self.conditions)
        return "sig-" + hashlib.sha256(repr((self.subject, named)).encode()).hexdigest()[:8]

    @property
    def source(self) -> str:
        return self.origin or f"incident {self.learned_from}"

    @property
    def window(self) -> Condition | None:
        return window_of(self.conditions, self.subject)

    def matches(self) -> pl.Expr:
        return meeting(self.conditions, self.subject)

    def fits(self, rows: pl.DataFrame, subject: Subject) -> bool:
        """Whether it is about such rows, and they have its columns."""
        kinds = ((rows.schema.get(each.feature), each.test in BOUNDS) for each in self.conditions)
        has_columns = (dtype in (pl.Float64 if by_size else pl.String, pl.Null) for dtype, by_size in kinds)
        return self.subject == subject and (subject == "flows" or all(has_columns))

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        fields["conditions"] = list(fields["conditions"])
        return {"id": self.id, **fields, "false_alarm_bound": self.validation.false_alarm_bound}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        fields = {name: value for name, value in stored.items() if name not in ("id", "false_alarm_bound")}
        fields["conditions"] = tuple(map(Condition.from_json, fields["conditions"]))
        fields["validation"], fields["techniques"] = Validation(**fields["validation"]), tuple(fields["techniques"])
        fields["service"] = Service(**fields["service"] | {"suspects": tuple(fields["service"]["suspects"])})
        fields |= {"standing": Standing(fields["standing"]), "severity": Severity(fields["severity"])}
        return cls(**fields)


def _plain(value: object) -> object:
    return value if isinstance(value, tuple) else float(str(value))


def window_of(conditions: Sequence[Condition], subject: Subject) -> Condition | None:
    return next((each for each in conditions if subject == "flows" and each.feature in WINDOW_FEATURES), None)


def window_count(name: str, among: pl.Expr) -> pl.Expr:
    minute = col("start").dt.epoch("s") // WINDOW_SECONDS
    return col(WINDOW_FEATURES[name]).filter(among).drop_nulls().n_unique().over("src_ip", minute)


def meeting(conditions: Sequence[Condition], subject: Subject) -> pl.Expr:
    window = window_of(conditions, subject)
    own = pl.all_horizontal(each.holds(subject) for each in conditions if each is not window)
    return own & window.of(window_count(window.feature, own)) if window else own
