"""What every detector is made of."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

import polars as pl

from epitope.detect.windows import Tally
from epitope.incidents.model import Incident
from epitope.incidents.network import Site
from epitope.incidents.traffic import Traffic
from epitope.settings import Thresholds
from epitope.wording import duration

col = pl.col


@dataclass(frozen=True)
class Context:
    thresholds: Thresholds
    site: Site


@dataclass(frozen=True)
class Detector:
    tally: Tally
    judge: Callable[[pl.DataFrame, Context], Iterable[Incident]]
    finds: str = ""  # in words, for saying that it could not run
    needs: str | None = None  # what the input must give, if that is more than the tally's frame
    least_weight: Callable[[Thresholds], float] = lambda thresholds: 0  # of a bucket that can matter to it


def is_unicast(address: str) -> pl.Expr:
    is_group = col(address).str.contains(r"^(22[4-9]\.|2[3-5][0-9]\.|ff[0-9a-f]{2}:|0\.0\.0\.0$)")
    return ~is_group & ~col(address).str.ends_with(".255")


def span(counts: pl.DataFrame) -> tuple[datetime, datetime]:
    return cast(datetime, counts["first"].min()), cast(datetime, counts["last"].max())


def lasting(counts: pl.DataFrame) -> str:
    first, last = span(counts)
    return duration((last - first).total_seconds())


def total(counts: pl.DataFrame, measure: str = "count") -> int:
    return int(counts[measure].sum())


def traffic_of(counts: pl.DataFrame, **given: Any) -> Traffic:
    """The traffic that some counts came from, as narrowly as their keys allow."""
    keys = {"clients": "src_ip", "servers": "dest_ip", "protos": "proto", "ports": "dest_port"}
    found: dict[str, Any] = {name: tuple(set(counts[key].to_list())) for name, key in keys.items() if key in counts}
    first, last = span(counts)
    return Traffic(first, last, **found | given)


SECONDS = (col("last").max() - col("first").min()).dt.total_microseconds() / 1e6
