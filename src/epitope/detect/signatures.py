"""Learned signatures: a few readable conditions that a flow must all meet, and the incidents that their hits make."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, Literal, Self

import polars as pl

from epitope.detect.detector import Context, Detector, lasting, total, traffic_of
from epitope.detect.windows import Tally, busiest, having, with_episodes
from epitope.flows.features import FEATURES, feature
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity, Stage
from epitope.wording import counted, listed

col = pl.col
MOST_CONDITIONS = 6
CROWD = 50  # this many sources against one host are one attack


class Standing(StrEnum):
    CANDIDATE = "candidate"
    ACTIVE = "active"
    RETIRED = "retired"


@dataclass(frozen=True)
class Condition:
    feature: str
    test: Literal["is", "at least", "at most"]
    value: float | tuple[str | int, ...]  # a bound, or the values allowed

    def holds(self) -> pl.Expr:
        column = feature(self.feature)
        if isinstance(self.value, tuple):
            return column.is_in(self.value).fill_null(False)
        return (column >= self.value if self.test == "at least" else column <= self.value).fill_null(False)

    def __str__(self) -> str:
        words = FEATURES[self.feature].words
        if isinstance(self.value, tuple):
            return f"{words} is {' or '.join(map(str, self.value))}"
        return f"{words} is {self.test} {self.value:,.10g}"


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
class Signature:
    conditions: tuple[Condition, ...]
    standing: Standing
    validation: Validation
    least_flows: int  # from one source, or against one host, to make an incident
    learned_from: str  # an incident's id
    describes: str
    severity: Severity
    techniques: tuple[str, ...] = ()
    note: str = ""
    hits: int = field(default=0, compare=False)

    @property
    def id(self) -> str:
        return "sig-" + hashlib.sha256(repr(sorted(map(repr, self.conditions))).encode()).hexdigest()[:8]

    def matches(self) -> pl.Expr:
        return pl.all_horizontal(condition.holds() for condition in self.conditions)

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        fields["conditions"] = list(fields["conditions"])
        return {"id": self.id, **fields, "false_alarm_bound": self.validation.false_alarm_bound}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        fields = {name: value for name, value in stored.items() if name not in ("id", "false_alarm_bound")}
        fields["conditions"] = tuple(
            Condition(each["feature"], each["test"], tuple(each["value"]) if each["test"] == "is" else each["value"])
            for each in fields["conditions"]
        )
        fields["validation"], fields["techniques"] = Validation(**fields["validation"]), tuple(fields["techniques"])
        fields |= {"standing": Standing(fields["standing"]), "severity": Severity(fields["severity"])}
        return cls(**fields)


def hits(flows: pl.DataFrame, signatures: Sequence[Signature]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row for each flow and signature that match; and the flows that match none."""
    conditions = {condition for signature in signatures for condition in signature.conditions}
    held = flows.select(condition.holds().alias(repr(condition)) for condition in conditions)
    matched = held.select(pl.all_horizontal(map(repr, each.conditions)).alias(each.id) for each in signatures)
    ends = flows.select("src_ip", "dest_ip", "proto", "dest_port", "start", "end")
    rows = [ends.filter(mask).with_columns(signature=pl.lit(mask.name)) for mask in matched if mask.any()]
    found = pl.concat(rows) if rows else ends.clear().with_columns(signature=pl.lit(""))
    return found, flows.filter(~matched.select(pl.any_horizontal(pl.all())).to_series())


HITS = Tally(
    "hits",
    1800,
    ["signature"],
    ["src_ip", "dest_ip", "proto"],
    columns={"low_port": col("dest_port")},
    highest=["dest_port"],
    lowest=["low_port"],
    most_details=1 << 15,
)


def signature_detector(signatures: Sequence[Signature]) -> Detector:
    def judge(counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
        for signature in signatures:
            own = counts.filter(col("signature") == signature.id, col("src_ip").is_not_null())
            own = own.with_columns(crowd=col("src_ip").n_unique().over("dest_ip", "bucket") >= CROWD)
            own = with_episodes(
                own.with_columns(party=pl.when("crowd").then("dest_ip").otherwise("src_ip")), ["crowd", "party"]
            )
            for attack in having(own, ["episode"], col("count").sum() >= signature.least_flows).partition_by("episode"):
                yield _incident(signature, attack)

    return Detector(HITS, judge)


def _incident(signature: Signature, attack: pl.DataFrame) -> Incident:
    actors, targets = busiest(attack, "src_ip"), busiest(attack, "dest_ip")
    ports = {*attack["dest_port"], *attack["low_port"]}
    return Incident(
        Kind.LEARNED,
        signature.severity,
        f"{listed(actors, most=1)} repeated a confirmed attack ({signature.describes})",
        f"{counted(total(attack), 'flow')} from {listed(actors)} to {listed(targets)} in {lasting(attack)} matched "
        f"{signature.id}, learned from incident {signature.learned_from}: {'; '.join(map(str, signature.conditions))}.",
        actors,
        targets,
        traffic_of(attack, ports=tuple(ports) if len(ports) == 1 else ()),
        total(attack),
        list(signature.techniques),
        [Stage.LEARNED],
        signatures={signature.id: total(attack)},
        focus=signature.matches(),
    )
