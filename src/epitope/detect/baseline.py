"""A network's normal flows: for each service, the usual range of each quantity, and which services exist at all.

A flow's score is how far it lies outside its service's ranges, summed over features, on a logarithmic scale. The
threshold comes from flows that did not shape the ranges. It sees flows one at a time, so it misses what is odd only in
sum.
"""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from epitope.errors import EpitopeError
from epitope.flows.features import FEATURES, SERVICE, feature

col = pl.col
FORMAT, VERSION = "epitope-baseline", 1
QUANTITIES = [name for name, each in FEATURES.items() if each.is_quantity]
LEAST_FLOWS = 50
LEAST_SERVICE_FLOWS = 20  # a service with fewer is judged with all its protocol's flows
TAIL = 0.005
FALSE_ALARMS = 0.001
LEAST_THRESHOLD = 3.0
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


@dataclass(frozen=True)
class Baseline:
    profiles: list[str]  # services and protocols; the first stands for all flows
    ranges: NDArray[np.float32]  # profile, then low or high, then quantity
    seen: dict[str, list[str]]
    threshold: float
    hosts: list[str]  # these two tell its network from another
    macs: list[str]
    flows: int

    @classmethod
    def learn(cls, flows: pl.DataFrame) -> Self:
        if len(flows) < LEAST_FLOWS:
            raise EpitopeError(f"a baseline needs at least {LEAST_FLOWS} ordinary flows, and there are {len(flows)}")
        held_out = col("flow_id").hash() % 3 == 0
        scores = cls._fit(flows.filter(~held_out), 0).departures(flows.filter(held_out)).sum_horizontal()
        return cls._fit(flows, max(scores.quantile(1 - FALSE_ALARMS) or 0, LEAST_THRESHOLD))

    @classmethod
    def _fit(cls, flows: pl.DataFrame, threshold: float) -> Self:
        logs = _logs(flows)
        keyed = pl.concat(logs.select(*QUANTITIES, profile=key) for key in (pl.lit(""), col("proto"), col("service")))
        bounds = [pl.concat_list(col(QUANTITIES).quantile(share)).alias(str(share)) for share in (TAIL, 1 - TAIL)]
        common = keyed.filter((pl.len().over("profile") >= LEAST_SERVICE_FLOWS) | (col("profile") == ""))
        rows = common.group_by("profile").agg(bounds).sort("profile").rows()
        seen = {
            name: sorted(flows.select(value.drop_nulls().unique()).to_series()) for name, value in NOVELTIES.items()
        }
        ranges = np.array([row[1:] for row in rows], np.float32)
        return cls(
            [row[0] for row in rows],
            ranges,
            seen,
            threshold,
            _commonest(flows, "src_ip"),
            _commonest(flows, "src_mac"),
            len(flows),
        )

    def profile_of(self, flows: pl.DataFrame) -> pl.Series:
        numbers = {name: number for number, name in enumerate(self.profiles)}
        keys = (
            key.replace_strict(numbers, default=None, return_dtype=pl.UInt32)
            for key in (SERVICE, col("proto").cast(pl.String))
        )
        return flows.select(pl.coalesce(*keys, 0).alias("profile")).to_series()

    def departures(self, flows: pl.DataFrame) -> pl.DataFrame:
        """What each quantity and novelty adds to each flow's score."""
        profile, logs = self.profile_of(flows).to_numpy(), _logs(flows)
        columns = {}
        for index, name in enumerate(QUANTITIES):
            values, low, high = logs[name].to_numpy(), self.ranges[profile, 0, index], self.ranges[profile, 1, index]
            # Less than usual is mostly a failed or cut connection, so it counts for little.
            columns[name] = np.nan_to_num(np.maximum(values - high, 0) + np.maximum(low - values, 0) / 8)
        novel = {name: ~value.is_in(self.seen[name]) for name, value in NOVELTIES.items()}
        novel["new_service"] &= (col("dest_port") < 32768).fill_null(True)  # higher ports are picked at random
        scores = flows.select((is_new.fill_null(False) * NOVELTY_SCORE).alias(name) for name, is_new in novel.items())
        return pl.DataFrame(columns).hstack(scores)

    def usual(self, profile: int, name: str) -> tuple[float, float]:
        low, high = np.expm1(self.ranges[profile, :, QUANTITIES.index(name)])
        return float(low), float(high)

    def familiar(self) -> pl.Expr:
        """Private addresses repeat from site to site, so where there are MACs one of them must be known too."""
        by_address = col("src_ip").is_in(self.hosts) | col("dest_ip").is_in(self.hosts)
        by_mac = col("src_mac").is_in(self.macs) | col("dest_mac").is_in(self.macs) if self.macs else pl.lit(True)
        return by_address & by_mac.fill_null(True)

    def to_bytes(self) -> bytes:
        fields = {name: value for name, value in vars(self).items() if name != "ranges"}
        manifest = {"format": FORMAT, "version": VERSION, "quantities": QUANTITIES, "baseline": fields}
        return safetensors.numpy.save({"ranges": self.ranges}, {"manifest": json.dumps(manifest)})

    @classmethod
    def from_bytes(cls, content: bytes, name: object) -> Self:
        try:
            ranges = safetensors.numpy.load(content)["ranges"]
            header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
            manifest = json.loads(header["__metadata__"]["manifest"])
            if manifest["format"] == FORMAT and manifest["version"] > VERSION:
                raise EpitopeError(
                    f"{name}: written by a newer Epitope (format {manifest['version']}); upgrade to use it"
                )
            baseline = cls(ranges=ranges, **manifest["baseline"])
            if manifest["quantities"] == QUANTITIES and ranges.shape == (len(baseline.profiles), 2, len(QUANTITIES)):
                return baseline
        except (safetensors.SafetensorError, KeyError, ValueError, TypeError):
            pass
        raise EpitopeError(f"{name}: not an Epitope baseline, or a damaged one")
