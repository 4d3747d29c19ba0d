"""The traffic as a whole, for the report: its volume over time, and its busiest hosts."""

from collections.abc import Iterable

import polars as pl

from epitope.detect.spill import detached
from epitope.detect.windows import Tally

col = pl.col
TOP_HOSTS = 10
_SUMS = {"packets": col("pkts_toserver") + col("pkts_toclient"), "flows": col("index") == 0}

TIMELINE = Tally("slices", 1, ["all"], columns=_SUMS | {"all": pl.lit(0)}, sums=list(_SUMS))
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


def top_hosts(counts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The busiest clients, or servers."""
    order = [col("sent") + col("received"), col("host")]
    tops = [detached(part.top_k(TOP_HOSTS, by=order).select("host", "flows", "sent", "received")) for part in counts]
    return pl.concat(tops).sort(order, descending=True).head(TOP_HOSTS) if tops else pl.DataFrame(schema=["host"])
