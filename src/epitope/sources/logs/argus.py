"""Argus's `ra` output with a delimiter, known as binetflow. Reference: ra(1)."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from epitope.flows.schema import FLAGS, SIDES
from epitope.sources.logs import values
from epitope.sources.logs.format import Format
from epitope.sources.logs.text import find_header

col = pl.col
COUNTERS = [f"{side}{name}" for side in ("Tot", "Src", "Dst") for name in ("Pkts", "Bytes")]
FIELDS = ("StartTime", "Dur", "Proto", "SrcAddr", "Sport", "DstAddr", "Dport", "State", *COUNTERS)
ONE_WAY_STATES = ["INT", "REQ", "S0"]
NOT_IP = ["llc", "rarp", "ipx/spx", "decnet", "loop", "lldp", "eapol", "well", "unknown"]
ICMP_TYPES = {"ECO": 8, "ECR": 0}


def _port(name: str) -> pl.Expr:
    """Some are in hexadecimal."""
    in_hex = col(name).str.starts_with("0x")
    number = pl.when(in_hex).then(name).str.slice(2).str.to_integer(base=16, strict=False)
    return pl.coalesce(pl.when(number.is_between(0, 0xFFFF)).then(number), values.port(pl.when(~in_hex).then(name)))


def _parse(rows: pl.DataFrame) -> pl.DataFrame:
    named = col("Proto").str.to_lowercase()
    is_link = named.is_in(NOT_IP) | col("SrcAddr").str.contains(r"^([0-9a-fA-F]{2}:){5}[0-9a-fA-F]{2}$")
    return rows.with_columns(
        time=values.time("StartTime"),
        src_ip=values.address("SrcAddr"),
        dest_ip=values.address("DstAddr"),
        proto=pl.when(named.str.contains(r"^[a-z0-9/+-]+$")).then(values.proto("Proto").fill_null("255")),
        skip=pl.when(named == "man").then(pl.lit("management_record")).when(is_link).then(pl.lit("not_ip")),
    )


def _flags(side: str, state: pl.Expr) -> pl.Expr:
    """With `ra -Zb` a TCP flow's state is each side's flags, as in `FSPA_SA`."""
    return values.flags_from_bits(values.flag_bits(state.str.extract(r"^([A-Z]*)_([A-Z]*)$", SIDES.index(side) + 1)))


def _frames(rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    state = col("State")
    one_way = state.is_in(ONE_WAY_STATES) | state.str.ends_with("_")
    counters: dict[str, pl.Expr] = {}
    for name in ("Pkts", "Bytes"):
        total, there, back = (values.whole(f"{side}{name}") for side in ("Tot", "Src", "Dst"))
        there = pl.coalesce(there, total - back, pl.when(one_way).then(total))
        counters |= {
            f"{name.lower()}_toserver": there,
            f"{name.lower()}_toclient": pl.coalesce(back, (total - there).clip(0)),
        }
    flows = rows.with_columns(
        **{f"flags_{side}": values.by_value("State", partial(_flags, side), FLAGS) for side in SIDES},
        **counters,
        source=pl.lit("argus"),
        end=values.after(col("time"), values.decimal("Dur")),
        src_port=_port("Sport"),
        dest_port=_port("Dport"),
        icmp_type=state.replace_strict(ICMP_TYPES, default=_port("Sport") & 0xFF),
    )
    return {"flows": flows}


def recognise(lines: Sequence[str]) -> Format | None:
    header = find_header(lines, "StartTime", "Proto", "SrcAddr", "DstAddr")
    return (
        Format(partial(header.rows, wanted=[*FIELDS, *header.among("label")]), _parse, _frames, ["flows"])
        if header
        else None
    )
