"""Flow records from any log, completed as flows and as the slices that behaviours count."""

from collections.abc import Collection
from functools import cache

import polars as pl

from epitope.flows.columns import DURATION, HAS_PORTS, IS_ICMP, IS_TCP
from epitope.flows.direction import HIGH_SERVICE_PORTS, MORE_SERVICE_PORTS
from epitope.flows.schema import FLOW_SCHEMA, SIDES, STATE

col = pl.col
ETHERNET_BYTES = 14  # added for sources that count IP lengths
ID_BITS = 51
DECIDING = (
    "flow_id",
    "src_port",
    "dest_port",
    "state",
    "icmp_type",
    *(f"{name}_{side}" for name in ("pkts", "flags") for side in SIDES),
)
OPPOSITES = {"src": "dest", "dest": "src", SIDES[0]: SIDES[1], SIDES[1]: SIDES[0]}


@cache
def has_flag(side: str, letters: str) -> pl.Expr:
    flags = FLOW_SCHEMA[f"flags_{side}"]
    assert isinstance(flags, pl.Enum)
    return col(f"flags_{side}").is_in([each for each in flags.categories if set(each) & set(letters)])


def id_from(*keys: str | pl.Expr) -> pl.Expr:
    return (pl.struct(keys).hash() % (1 << ID_BITS)).cast(pl.Int64)


def is_service(port: str) -> pl.Expr:
    return col(port).is_between(1, 1023) | col(port).is_in([*HIGH_SERVICE_PORTS, *MORE_SERVICE_PORTS])


def _opposite(name: str) -> str:
    return "_".join(OPPOSITES.get(word, word) for word in name.split("_"))


def turned(flows: pl.DataFrame, where: pl.Expr) -> pl.DataFrame:
    """With client and server exchanged in some rows."""
    where_now = flows.select(where.fill_null(False)).to_series()
    if not where_now.any():
        return flows
    present = set(flows.columns)
    swaps = [(name, other) for name in flows.columns if (other := _opposite(name)) != name and other in present]
    return flows.with_columns(pl.when(where_now).then(other).otherwise(one).alias(one) for one, other in swaps)


def _state() -> pl.Expr:
    def said(side: str) -> pl.Expr:
        return col(f"pkts_{side}") > 0

    return (
        pl.when(~said("toclient"))
        .then(pl.lit("unanswered"))
        .when(~said("toserver"))
        .then(pl.lit("unsolicited"))
        .when(~IS_TCP)
        .then(pl.lit("established"))
        .when(col("flags_toclient").is_in(["R", "RA"]))
        .then(pl.lit("rejected"))
        .when(has_flag("toclient", "S") & col("flags_toserver").is_in(["S", "SR"]))
        .then(pl.lit("half_open"))
        .when(has_flag("toserver", "F") & has_flag("toclient", "F"))
        .then(pl.lit("closed"))
        .when(has_flag("toserver", "R") | has_flag("toclient", "R"))
        .then(pl.lit("reset"))
        .otherwise(pl.lit("established"))
    ).cast(STATE)


def _filled(flows: pl.DataFrame, names: Collection[str]) -> pl.DataFrame:
    """Those columns, null where absent. Null columns of one type share their memory."""
    present, nulls = {column.name: column for column in flows}, {}
    for name in names:
        if name not in present:
            dtype = FLOW_SCHEMA[name]
            if dtype not in nulls:
                nulls[dtype] = pl.Series([None], dtype=dtype).new_from_index(0, len(flows))
            present[name] = nulls[dtype]
    return pl.DataFrame({name: present[name] for name in names})


def as_flows(records: pl.DataFrame) -> pl.DataFrame:
    """`records` has `time`, `end`, `source`, the ends, and whichever other flow columns its source knows.

    Where `end` is null, the flow ends as it starts, and its duration is null.
    """
    known = [name for name in FLOW_SCHEMA if name in records.columns and name not in ("start", "duration")]
    flows = records.select(col("time").alias("start"), *(col(name).cast(FLOW_SCHEMA[name]) for name in known))
    needed = {*known, *map(_opposite, known), *DECIDING, "start"}  # the many others stay null, and so out of the work
    flows = _filled(flows, [name for name in FLOW_SCHEMA if name in needed])
    # Logs name whoever spoke first, so a reply that nobody asked for shows its sender as the client.
    by_ports = is_service("src_port") & ~is_service("dest_port")
    from_server = (
        pl.when(IS_TCP)
        .then((col("flags_toserver") == "SA") | (has_flag("toserver", "A") & ~has_flag("toserver", "S") & by_ports))
        .otherwise((col("proto") == "UDP") & by_ports & (col("dest_ip") != "255.255.255.255"))
    )
    flows = turned(flows, (col("pkts_toclient") == 0) & from_server)
    flows = flows.with_columns(
        *(pl.when(HAS_PORTS).then(name) for name in ("src_port", "dest_port")),
        *(pl.when(IS_TCP).then(f"flags_{side}") for side in SIDES),
        pl.when(IS_ICMP).then("icmp_type"),
        flow_id=pl.coalesce("flow_id", id_from("start", "src_ip", "src_port", "dest_ip", "dest_port", "proto")),
        duration=DURATION,
        end=pl.coalesce("end", "start"),
        state=pl.coalesce("state", _state()),
    )
    return _filled(flows, FLOW_SCHEMA)


def _likely_payload(side: str) -> pl.Expr:
    headers = pl.when(IS_TCP).then(66).otherwise(42) + 20 * col("src_ip").str.contains(":", literal=True)
    estimate = (col(f"bytes_{side}") - headers * col(f"pkts_{side}")).clip(0)
    pushed = has_flag(side, "P") & (col(f"flags_{side}") != "FPU")
    bare = IS_TCP & ~pushed.fill_null(False) & (estimate <= 20 * col(f"pkts_{side}"))
    return pl.coalesce(f"payload_{side}", pl.when(bare).then(0).otherwise(estimate))


def as_slices(flows: pl.DataFrame) -> pl.DataFrame:
    """One for each flow. Unlike a flow, a slice holds an estimate where a counter is unknown."""
    replied = (col("state") != "unanswered").cast(pl.Int64)
    kept = (
        "flow_id",
        "start",
        "end",
        "src_ip",
        "src_port",
        "dest_ip",
        "dest_port",
        "proto",
        "app_proto",
        "state",
        "icmp_type",
    )
    counted = flows.with_columns(
        col("pkts_toserver").fill_null(1),
        col("pkts_toclient").fill_null(replied),
        col("bytes_toserver", "bytes_toclient").fill_null(0),
    )
    return counted.select(
        *kept,
        *(col(f"{name}_{side}") for name in ("pkts", "bytes", "flags") for side in SIDES),
        *(_likely_payload(side).alias(f"payload_{side}") for side in SIDES),
        index=col("continued").fill_null(False).cast(pl.Int32),
        last=True,
        stalled=False,
        quiet_before=0.0,
    )
