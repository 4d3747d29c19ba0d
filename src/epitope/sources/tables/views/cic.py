"""CICFlowMeter's columns: times in microseconds, lengths of payloads, and deviations of a sample."""

import polars as pl

from epitope.flows.columns import IS_ICMP, IS_TCP
from epitope.flows.records import COUNTED_FLAGS
from epitope.flows.schema import SIDES
from epitope.sources.tables import names
from epitope.sources.tables.views.view import Columns, View, count, ratio, real, zero_unless

col = pl.col
MICROS = 1e6
TCP_HEADER, UDP_HEADER = 20, 8
WAYS = dict(zip(("fwd", "bwd"), SIDES, strict=True))


def _micros(seconds: pl.Expr) -> pl.Expr:
    return (seconds * MICROS).round().cast(pl.Int64, strict=False)


def _both(name: str) -> pl.Expr:
    return count(f"{name}_toserver") + count(f"{name}_toclient")


def _variance(scatter: pl.Expr, size: pl.Expr) -> pl.Expr:
    return zero_unless(size > 1, scatter.clip(0) / (size - 1))


def _times(prefix: str, size: pl.Expr, mean: pl.Expr, scatter: pl.Expr, source: str) -> Columns:
    """`source` names the columns of the least and the most, with `{}` for `min` and `max`."""
    return {
        f"{prefix}_mean": zero_unless(size > 0, mean * MICROS),
        f"{prefix}_std": _variance(scatter, size).sqrt() * MICROS,
        **{f"{prefix}_{end}": zero_unless(size > 0, _micros(real(source.format(end)))) for end in ("min", "max")},
    }


def _header(options: pl.Expr, packets: pl.Expr | int) -> pl.Expr:
    return (
        pl.when(IS_TCP)
        .then(TCP_HEADER * packets + options)
        .otherwise(zero_unless(col("proto") == "UDP", pl.lit(UDP_HEADER, pl.Int64) * packets))
    )


def _size_scatter(side: str, mean: pl.Expr) -> pl.Expr:
    """The sum of the squared distances of a side's sizes from some mean."""
    pkts = col(f"pkts_{side}")
    return zero_unless(pkts > 0, pkts * (real(f"size_std_{side}") ** 2 + (col(f"payload_{side}") / pkts - mean) ** 2))


def _one_way(way: str, side: str) -> Columns:
    pkts, payload, gap = col(f"pkts_{side}"), col(f"payload_{side}"), real(f"gap_mean_{side}")
    mean, bulks, bulk_bytes, subflows = (
        ratio(payload, pkts),
        count(f"bulks_{side}"),
        col(f"bulk_bytes_{side}"),
        count("pauses") + 1,
    )
    return {
        f"tot_{way}_pkts": pkts,
        f"totlen_{way}_pkts": payload,
        **{f"{way}_pkt_len_{end}": zero_unless(pkts > 0, count(f"size_{end}_{side}")) for end in ("min", "max")},
        f"{way}_pkt_len_mean": mean,
        f"{way}_seg_size_avg": mean,
        f"{way}_pkt_len_std": _variance(_size_scatter(side, mean), pkts).sqrt(),
        f"{way}_iat_tot": zero_unless(pkts > 1, _micros(gap * (pkts - 1))),
        **_times(f"{way}_iat", pkts - 1, gap, real(f"gap_std_{side}") ** 2 * (pkts - 1), f"gap_{{}}_{side}"),
        **{f"{way}_{flag}_flags": zero_unless(IS_TCP, count(f"{flag}_{side}")) for flag in ("psh", "urg", "rst")},
        f"{way}_header_len": _header(count(f"option_bytes_{side}"), pkts),
        f"{way}_pkts_s": ratio(pkts, col("duration")),
        f"{way}_byts_b_avg": zero_unless(bulks > 0, bulk_bytes // bulks),
        f"{way}_pkts_b_avg": zero_unless(bulks > 0, count(f"bulk_pkts_{side}") // bulks),
        f"{way}_blk_rate_avg": ratio(bulk_bytes, real(f"bulk_seconds_{side}")).round(),
        f"subflow_{way}_pkts": pkts // subflows,
        f"subflow_{way}_byts": payload // subflows,
        f"init_{way}_win_byts": pl.when(~IS_TCP | (pkts == 0)).then(-1).otherwise(f"window_{side}"),
    }


def _ends() -> Columns:
    number = col("proto").to_physical().cast(pl.Int32)
    ends = {
        "src_ip": col("src_ip"),
        "dst_ip": col("dest_ip"),
        "src_port": col("src_port").fill_null(0),
        "dst_port": col("dest_port").fill_null(0),
        "protocol": zero_unless(number < 256, number),
    }
    return ends | {"flow_id": pl.concat_str(ends.values(), separator="-"), "timestamp": col("start")}


def _of_each() -> Columns:
    pkts, payload, duration = _both("pkts"), _both("payload"), col("duration")
    mean = ratio(payload, pkts)
    variance = _variance(_size_scatter("toserver", mean) + _size_scatter("toclient", mean), pkts)
    gap_scatter = col("any_gap_squares") - duration**2 / (pkts - 1)
    columns = _ends() | {
        "flow_duration": _micros(duration),
        "tot_tcp_flow_time": zero_unless(IS_TCP, _micros(duration)),
        "flow_byts_s": pl.when(duration > 0).then(payload / duration),
        "flow_pkts_s": pl.when(duration > 0).then(pkts / duration),
        **_times("flow_iat", pkts - 1, duration / (pkts - 1), gap_scatter, "any_gap_{}"),
        "pkt_len_min": pl.min_horizontal(count(f"size_min_{side}") for side in SIDES),
        "pkt_len_max": pl.max_horizontal(count(f"size_max_{side}") for side in SIDES),
        "pkt_len_mean": mean,
        "pkt_size_avg": mean,
        "pkt_len_std": variance.sqrt(),
        "pkt_len_var": variance,
        **{f"{flag}_flag_cnt": zero_unless(IS_TCP, _both(flag)) for flag in COUNTED_FLAGS},
        **{f"{flag}_flag_cnt": zero_unless(IS_TCP, count(flag)) for flag in ("cwr", "ece")},
        "down_up_ratio": ratio(col("pkts_toclient"), col("pkts_toserver")),
        "fwd_act_data_pkts": col("data_pkts_toserver"),
        "fwd_seg_size_min": zero_unless(col("pkts_toserver") > 0, _header(count("least_options"), 1)),
        **{name: pl.when(IS_ICMP).then(name).otherwise(-1) for name in ("icmp_code", "icmp_type")},
    }
    for spell in ("active", "idle"):
        columns |= _times(
            spell, count(f"{spell}_count"), real(f"{spell}_mean"), real(f"{spell}_scatter"), f"{spell}_{{}}"
        )
    for way, side in WAYS.items():
        columns |= _one_way(way, side)
    return columns


VIEW = View(names.CIC, _of_each)
