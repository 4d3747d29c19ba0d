"""The flow table's records as frames."""

from functools import cache
from typing import Any

import numpy as np
import polars as pl

from epitope.flows.community_id import community_ids
from epitope.flows.records import COUNTED_FLAGS, DETAIL, FIRST_PACKETS
from epitope.flows.schema import APP, ENDING, FLAGS, FLOW_SCHEMA, PROTO, SIDES, STATE, TIME
from epitope.flows.text_columns import address_column, hex_column, mac_column, null_if_empty
from epitope.kernels.jit import Records

col = pl.col
COUNTERS = ("pkts", "bytes", "payload", "data_pkts")
MEASURES = ("size_min", "size_max", "size_squares", "gap_min", "gap_max", "gap_sum", "gap_squares", "ttl", "window")
IS_TCP, IS_ICMP = col("proto") == "TCP", col("proto").is_in(["ICMP", "IPv6-ICMP"])
HAS_PORTS = col("proto").is_in(["TCP", "UDP", "SCTP"])
# Rounded, since Polars divides a frame of one row differently, in the last digit.
DURATION = ((col("end") - col("start")).dt.total_microseconds() / 1e6).round(6)


@cache
def _members(enum: pl.Enum) -> pl.Series:
    return enum.categories.cast(enum)


def named(numbers: Records, enum: pl.Enum) -> pl.Series:
    return _members(enum).gather(numbers.astype(np.uint32))


def times(micros: Records) -> pl.Series:
    return pl.Series(micros).cast(TIME)


def ends_columns(ends: Records) -> dict[str, Any]:
    return {
        "src_ip": address_column(ends["src"]),
        "dest_ip": address_column(ends["dest"]),
        "src_port": ends["src_port"].astype(np.int32),
        "dest_port": ends["dest_port"].astype(np.int32),
        "proto": named(ends["proto"], PROTO),
    }


def _common(rows: Records, counters: Records) -> dict[str, Any]:
    return (
        {"flow_id": rows["ends"]["flow_id"]}
        | ends_columns(rows["ends"])
        | {"app_proto": named(rows["app"], APP), "state": named(rows["state"], STATE), "icmp_type": rows["icmp_type"]}
        | {"start": times(counters["start"]), "end": times(rows["end"])}
        | {f"{name}_{side}": counters[name][:, index] for name in COUNTERS for index, side in enumerate(SIDES)}
        | {f"flags_{side}": named(rows["flags"][:, index] & 63, FLAGS) for index, side in enumerate(SIDES)}
    )


def _only_if(condition: pl.Expr, *names: str) -> list[pl.Expr]:
    return [pl.when(condition).then(name) for name in names]


def _common_nulls() -> list[pl.Expr]:
    return [
        *_only_if(HAS_PORTS, "src_port", "dest_port"),
        *_only_if(IS_ICMP, "icmp_type"),
        *_only_if(IS_TCP, "flags_toserver", "flags_toclient"),
        *_only_if(col("app_proto") != "unknown", "app_proto"),
    ]


def slice_frame(rows: Records) -> pl.DataFrame:
    own = {name: rows[name] for name in ("index", "last", "stalled")}
    timing = {"flow_start": times(rows["flow_start"]), "quiet_before": rows["tally"]["quiet_before"] / 1e6}
    return pl.DataFrame(_common(rows, rows["tally"]) | own | timing).with_columns(_common_nulls())


def _deviation(total: pl.Expr, squares: pl.Expr, count: pl.Expr) -> pl.Expr:
    return (squares / count - (total / count) ** 2).clip(0).sqrt()


@cache
def _flow_expressions() -> list[pl.Expr]:
    derived = [
        *_common_nulls(),
        *_only_if(IS_ICMP, "icmp_code"),
        *_only_if(col("vlan") > 0, "vlan"),
        *_only_if(IS_TCP & (col("pkts_toserver") > 0), "tcp_options"),
        *(null_if_empty(col(name)) for name in ("src_mac", "dest_mac", "community_id", "payload_prefix")),
        DURATION.alias("duration"),
        pl.lit("packets").alias("source"),
    ]
    for number in range(1, FIRST_PACKETS + 1):
        derived += _only_if(col(f"size_{number}") != 0, f"size_{number}", f"gap_{number}")
    for side in SIDES:
        pkts, payload, gap_sum = (col(f"{name}_{side}") for name in ("pkts", "payload", "gap_sum"))
        sizes = {"size_mean": payload / pkts, "size_std": _deviation(payload, col(f"size_squares_{side}"), pkts)}
        gaps = {"gap_mean": gap_sum / (pkts - 1), "gap_std": _deviation(gap_sum, col(f"gap_squares_{side}"), pkts - 1)}
        derived += [
            *(pl.when(pkts > 0).then(value).alias(f"{name}_{side}") for name, value in sizes.items()),
            *(pl.when(pkts > 1).then(value).alias(f"{name}_{side}") for name, value in gaps.items()),
            *_only_if(pkts > 0, f"size_min_{side}", f"size_max_{side}"),
            *_only_if(pkts > 1, f"gap_min_{side}", f"gap_max_{side}"),
            *_only_if((pkts > 0) & (col("proto") != "ARP"), f"ttl_{side}"),
            *_only_if((pkts > 0) & IS_TCP, f"window_{side}"),
            *_only_if(IS_TCP, *(f"{flag}_{side}" for flag in COUNTED_FLAGS)),
        ]
    by_name = {each.meta.output_name(): each for each in derived}
    measured = list(FLOW_SCHEMA)[: list(FLOW_SCHEMA).index("login_attempts")]
    return [by_name.get(name, col(name)).cast(FLOW_SCHEMA[name]) for name in measured]


def _detail_columns(rows: Records) -> list[pl.Series]:
    details = rows["detail"].view(f"V{DETAIL.itemsize}").copy().view(DETAIL)  # close together, so cheap to pick from
    np.nan_to_num(details["any_gap_min"], copy=False, posinf=0)  # a single packet leaves no gap
    columns: dict[str, Records] = {}
    for name in DETAIL.names or ():
        field = details[name]
        if field.dtype.names:
            columns |= {f"{name}_{part}": field[part] for part in field.dtype.names}
        elif field.ndim > 1:
            columns |= {f"{name}_{side}": field[:, index] for index, side in enumerate(SIDES)}
        else:
            columns[name] = field
    return [pl.Series(name, values) for name, values in columns.items()]


def flow_frame(rows: Records) -> pl.DataFrame:
    """Every column but those that come from messages."""
    columns = _common(rows, rows) | {
        "ending": named(rows["ending"], ENDING),
        "community_id": community_ids(rows["ends"]),
        "src_mac": mac_column(rows["src_mac"]),
        "dest_mac": mac_column(rows["dest_mac"]),
        "payload_prefix": hex_column(rows["prefix"], rows["prefix_length"]),
    }
    columns |= {
        name: rows[name] for name in ("continued", "vlan", "icmp_code", "tcp_options", "http_requests", "dns_queries")
    }
    for index, side in enumerate(SIDES):
        columns |= {f"{name}_{side}": rows[name][:, index] for name in MEASURES}
        columns |= {f"{flag}_{side}": rows["flag_counts"][:, index, bit] for bit, flag in enumerate(COUNTED_FLAGS)}
    for index in range(FIRST_PACKETS):
        columns |= {
            f"size_{index + 1}": rows["first_sizes"][:, index],
            f"gap_{index + 1}": rows["first_gaps"][:, index],
        }
    return pl.DataFrame(columns).select(_flow_expressions()).hstack(_detail_columns(rows))
