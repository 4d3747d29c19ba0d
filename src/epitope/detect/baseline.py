"""A network's normal flows: for each service, the usual range of each quantity, and which services exist at all.

A flow's score is how far it lies outside its service's ranges, summed over features, on a logarithmic scale. The
threshold comes from flows that did not shape the ranges. It sees flows one at a time, so it misses what is odd only in
sum.
"""

from dataclasses import dataclass, replace
from importlib import import_module
from typing import Self

import numpy as np
import polars as pl

from epitope.detect.habits import EPHEMERAL, Habits
from epitope.detect.opinions import Opinions
from epitope.errors import EpitopeError
from epitope.flows.features import FEATURES, SERVICE, feature
from epitope.models import storage
from epitope.models.data import Array
from epitope.models.storage import Stored

col = pl.col
QUANTITIES = [name for name, each in FEATURES.items() if each.is_quantity]
OWN = pl.concat_str(SERVICE, "src_ip", separator=" from ")
LEAST_FLOWS = 50
LEAST_SERVICE_FLOWS = 20  # a service with fewer is judged with all its protocol's flows
TAIL, WIDE_TAIL = 0.005, 0.05
FALSE_ALARMS = 0.001
LEAST_THRESHOLD = 3.0
LEAST_PECULIAR = 5  # odd flows of one host
NOVELTY_SCORE = 2.0  # for a service or a combination of flags that was never seen
MOST_HOSTS = 512
NOVELTIES = {"new_service": SERVICE, "new_flags": col("flags_toserver").cast(pl.String)}


def _logs(flows: pl.DataFrame) -> pl.DataFrame:
    return flows.select(
        (feature(name).cast(pl.Float32).log1p() for name in QUANTITIES),
        proto=col("proto").cast(pl.String),
        service=SERVICE,
    )


def _commonest(flows: pl.DataFrame, *columns: str) -> list[str]:
    values = pl.concat([flows[column] for column in columns]).drop_nulls().alias("value")
    return values.value_counts().sort("count", "value", descending=True)["value"].head(MOST_HOSTS).to_list()


def _ranges(keyed: pl.DataFrame, tail: float) -> tuple[list[str], Array]:
    bounds = [pl.concat_list(col(QUANTITIES).quantile(share)).alias(str(share)) for share in (tail, 1 - tail)]
    rows = keyed.group_by("profile").agg(bounds).sort("profile").rows()
    return [row[0] for row in rows], np.array([row[1:] for row in rows], np.float32).reshape(-1, 2, len(QUANTITIES))


def _shared(logs: pl.DataFrame) -> pl.DataFrame:
    keyed = pl.concat(logs.select(*QUANTITIES, profile=key) for key in (pl.lit(""), col("proto"), col("service")))
    return keyed.filter((pl.len().over("profile") >= LEAST_SERVICE_FLOWS) | (col("profile") == ""))


def _numbers(logs: pl.DataFrame, profiles: list[str], *keys: str) -> pl.Series:
    numbers = {name: number for number, name in enumerate(profiles)}
    found = (col(key).replace_strict(numbers, default=None, return_dtype=pl.UInt32) for key in keys)
    return logs.select(pl.coalesce(found).alias("profile")).to_series()


def _outside(logs: pl.DataFrame, ranges: Array, profile: Array) -> Array:
    """For each quantity and flow."""
    parts = np.empty((len(QUANTITIES), len(logs)), np.float32)
    for index, name in enumerate(QUANTITIES):
        values, low, high = logs[name].to_numpy(), ranges[profile, 0, index], ranges[profile, 1, index]
        # Less than usual is mostly a failed or cut connection, so it counts for little.
        parts[index] = np.fmax(values - high, 0) + np.fmax(low - values, 0) / 8
    return parts


def _is_peculiar(logs: pl.DataFrame) -> pl.Series:
    """Flows of a host whose use of a service is far from most others': its own habit, or else an attack."""
    profiles, ranges = _ranges(_shared(logs), WIDE_TAIL)
    scores = _outside(logs, ranges, _numbers(logs, profiles, "service", "proto").fill_null(0).to_numpy()).sum(0)
    odd = col("odd").sum()
    stands_alone = (odd.over("own") >= LEAST_PECULIAR) & (3 * odd.over("own") > odd.over("service"))
    is_peculiar = (col("odd").mean().over("own") > 0.5) | (stands_alone & (col("own").n_unique().over("service") > 2))
    peculiar = logs.with_columns(odd=scores > LEAST_THRESHOLD).select(is_peculiar).to_series()
    return peculiar & (peculiar.sum() < len(peculiar) / 2)


@dataclass(frozen=True)
class Baseline(Stored):
    noun = "one from `learn` or `train`"

    profiles: list[str]  # services, protocols, and hosts' own uses of services; the first stands for all flows
    ranges: Array  # profile, then low or high, then quantity
    quantities: list[str]
    seen: dict[str, list[str]]
    threshold: float
    hosts: list[str]  # these two tell its network from another
    macs: list[str]
    flows: int
    habits: Habits | None = None
    opinions: Opinions | None = None

    def check(self) -> None:
        if self.quantities != QUANTITIES or self.ranges.shape != (len(self.profiles), 2, len(QUANTITIES)):
            raise ValueError("the ranges are of other quantities")

    @classmethod
    def learn(cls, flows: pl.DataFrame, opinions: Opinions | None = None) -> Self:
        if len(flows) < LEAST_FLOWS:
            raise EpitopeError(f"a baseline needs at least {LEAST_FLOWS} ordinary flows, and there are {len(flows)}")
        held_out = col("flow_id").hash() % 3 == 0
        scores = cls.fit(flows.filter(~held_out), 0).departures(flows.filter(held_out)).sum_horizontal()
        fitted = cls.fit(flows, max(scores.quantile(1 - FALSE_ALARMS) or 0, LEAST_THRESHOLD))
        return replace(fitted, habits=Habits.of(flows), opinions=opinions)

    @classmethod
    def fit(cls, flows: pl.DataFrame, threshold: float, own_habits: bool = True) -> Self:
        """A peculiar host does not widen what is normal for the others. With `own_habits`, it has ranges of its own."""
        logs = _logs(flows).with_columns(flows.select(own=OWN))
        peculiar = _is_peculiar(logs)
        own = logs.filter(peculiar & own_habits).select(*QUANTITIES, profile="own")
        profiles, ranges = _ranges(pl.concat([_shared(logs.filter(~peculiar)), own]), TAIL)
        seen = {
            name: sorted(flows.select(value.drop_nulls().unique()).to_series()) for name, value in NOVELTIES.items()
        }
        hosts, macs = _commonest(flows, "src_ip"), _commonest(flows, "src_mac")
        return cls(profiles, ranges, QUANTITIES, seen, threshold, hosts, macs, len(flows))

    def profile_of(self, flows: pl.DataFrame) -> pl.Series:
        keys = flows.select(service=SERVICE, proto=col("proto").cast(pl.String))
        return _numbers(keys, self.profiles, "service", "proto").fill_null(0)

    def departures(self, flows: pl.DataFrame) -> pl.DataFrame:
        """What each quantity and novelty adds to each flow's score."""
        logs = _logs(flows)
        parts = _outside(logs, self.ranges, _numbers(logs, self.profiles, "service", "proto").fill_null(0).to_numpy())
        odd = np.flatnonzero(parts.sum(0) > 1)
        own = _numbers(flows.select("proto", "dest_port", "src_ip")[odd].select(own=OWN), self.profiles, "own")
        odd = odd[own.is_not_null().to_numpy()]
        parts[:, odd] = np.minimum(parts[:, odd], _outside(logs[odd], self.ranges, own.drop_nulls().to_numpy()))
        novel = {name: ~value.is_in(self.seen[name]) for name, value in NOVELTIES.items()}
        novel["new_service"] &= (col("dest_port") < EPHEMERAL).fill_null(True)
        scores = flows.select((is_new.fill_null(False) * NOVELTY_SCORE).alias(name) for name, is_new in novel.items())
        return pl.DataFrame(dict(zip(QUANTITIES, parts, strict=True))).hstack(scores)

    def usual(self, profile: int, name: str) -> tuple[float, float]:
        low, high = np.expm1(self.ranges[profile, :, QUANTITIES.index(name)])
        return float(low), float(high)

    def familiar(self) -> pl.Expr:
        """Private addresses repeat from site to site, so where there are MACs one of them must be known too."""
        by_address = col("src_ip").is_in(self.hosts) | col("dest_ip").is_in(self.hosts)
        by_mac = col("src_mac").is_in(self.macs) | col("dest_mac").is_in(self.macs) if self.macs else pl.lit(True)
        return by_address & by_mac.fill_null(True)


def load_baseline(content: bytes, name: object) -> Baseline:
    if b"TrainedDesign" in content:
        import_module("epitope.designs.trained")  # it defines what the opinions are made of, and is slow to load
    return storage.from_bytes(content, name, Baseline)
