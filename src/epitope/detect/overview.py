"""The traffic as a whole, for the report: its volume over time, and its busiest hosts."""

from collections.abc import Iterable

import polars as pl

from epitope.detect.spill import detached
from epitope.detect.windows import Tally

col = pl.col
TOP_HOSTS, MOST_STEPS = 10, 100_000
_SUMS = {"packets": col("pkts_toserver") + col("pkts_toclient"), "flows": col("index") == 0}

TIMELINE = Tally("slices", 1, ["day"], columns=_SUMS | {"day": col("start").dt.epoch("d")}, sums=list(_SUMS))
HOSTS = tuple(
    Tally(
        "slices",
        1 << 40,
        ["host"],
        columns=_SUMS | {"host": col(host), "sent": col(sent), "received": col(received)},
        sums=["flows", "sent", "received"],
    )
    for host, sent, received in (
        ("src_ip", "bytes_toserver", "bytes_toclient"),
        ("dest_ip", "bytes_toclient", "bytes_toserver"),
    )
)


def timeline(counts: Iterable[pl.DataFrame], seconds: float) -> pl.DataFrame:
    """By the second, or by longer steps if the traffic spans too many `seconds` for that."""
    step = int(seconds // MOST_STEPS) + 1
    parts = [part.group_by(col("bucket") // step * step).agg(col(*_SUMS).sum()) for part in counts]
    return pl.concat(parts).group_by("bucket").sum().sort("bucket") if parts else pl.DataFrame()


def top_hosts(counts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The busiest clients, or servers."""
    order = [col("sent") + col("received"), col("host")]
    tops = [detached(part.top_k(TOP_HOSTS, by=order).select("host", "flows", "sent", "received")) for part in counts]
    return pl.concat(tops).sort(order, descending=True).head(TOP_HOSTS) if tops else pl.DataFrame(schema=["host"])
