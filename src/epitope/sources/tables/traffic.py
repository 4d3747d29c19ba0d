"""Tables with addresses and times as flow logs: CIC's, UNSW-NB15's raw files, and any that has a column mapping."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from epitope.errors import EpitopeError
from epitope.flows.columns import IS_TCP
from epitope.flows.schema import PROTO, SIDES, STATE, TIME
from epitope.sources.inputs import Input, Stream
from epitope.sources.logs import flow_files, values
from epitope.sources.logs.format import Format
from epitope.sources.logs.records import ETHERNET_BYTES
from epitope.sources.logs.text import head_lines
from epitope.sources.tables import layouts
from epitope.sources.tables.delimited import Delimited, find_table
from epitope.sources.tables.mapping import AMOUNTS, FIELDS, FILE_NAME, REQUIRED, SECONDS_IN, ColumnMapping, read_mapping
from epitope.sources.tables.names import UNSW_PROTOCOLS, bare, tidy
from epitope.sources.tables.numbers import numbers
from epitope.sources.tables.views.view import first_that_holds
from epitope.wording import listed

col = pl.col
TEXTS = ("src_ip", "dest_ip", "proto", "flags_toserver", "flags_toclient", "status", "app")
PROTOCOLS = (
    dict(zip(UNSW_PROTOCOLS, PROTO.categories, strict=True))
    | {"unas": "255", "any": "255", "ib": "255", "ipv6icmp": "IPv6-ICMP"}
    | values.PROTOCOLS
)
PADDING = 6  # bytes that fill a bare reset's frame, and that CICFlowMeter counts as payload


def _cic_extras() -> dict[str, pl.Expr]:
    """Only the corrected releases, which alone count each side's resets, have flag counts that can be trusted."""
    sent, replies, resets = col("pkts_toserver"), col("pkts_toclient"), col("resets_toclient")
    syns, fins = (pl.when(resets.is_not_null()).then(name) for name in ("syns", "fins"))
    looks_reset = (col("window") == 0) & (col("payload_toclient") <= PADDING * replies) & (replies <= sent)
    cases = [
        (replies == 0, "unanswered"),
        (pl.coalesce(resets >= replies, looks_reset), "rejected"),
        ((col("payload_toserver") == 0) & (syns + col("resets_toserver") >= sent + replies), "half_open"),
        (fins > 1, "closed"),
        (resets + col("resets_toserver") > 0, "reset"),
    ]
    return {
        "state": pl.when(IS_TCP).then(first_that_holds(cases)).cast(STATE),
        "icmp_type": pl.when(col("icmp").is_between(0, 255)).then("icmp"),
    }


def _unsw_extras() -> dict[str, pl.Expr]:
    status, replies = col("status").str.to_uppercase(), col("pkts_toclient")
    cases = [
        (replies == 0, "unanswered"),
        ((status == "RST") & (col("handshake") == 0) & (replies <= col("pkts_toserver")), "rejected"),
        (status == "RST", "reset"),
        (status == "ACC", "half_open"),
        (status == "FIN", "closed"),
    ]
    return {
        "state": pl.when(IS_TCP).then(first_that_holds(cases)).cast(STATE),
        "icmp_type": pl.when(status == "ECO").then(8),
        "app_proto": values.app(col("app")),
    }


@dataclass(frozen=True)
class _Kind:
    mapping: ColumnMapping  # may name further columns, for `extras`
    extras: Callable[[], dict[str, pl.Expr]] = dict
    time: Callable[[str], pl.Expr] | None = None


def _pairs(text: str) -> dict[str, str]:
    return dict(pair.split("=") for pair in text.split())


_CIC_COLUMNS = _pairs("""
    start=timestamp duration=flow_duration src_ip=src_ip src_port=src_port dest_ip=dst_ip dest_port=dst_port
    proto=protocol pkts_toserver=tot_fwd_pkts pkts_toclient=tot_bwd_pkts payload_toserver=totlen_fwd_pkts
    payload_toclient=totlen_bwd_pkts resets_toserver=fwd_rst_flags resets_toclient=bwd_rst_flags syns=syn_flag_cnt
    fins=fin_flag_cnt window=init_bwd_win_byts icmp=icmp_type
""")
_UNSW_COLUMNS = _pairs("""
    start=stime duration=dur src_ip=srcip src_port=sport dest_ip=dstip dest_port=dsport proto=proto status=state
    pkts_toserver=spkts pkts_toclient=dpkts bytes_toserver=sbytes bytes_toclient=dbytes handshake=synack app=service
""")
PUBLISHED = {
    "cic": _Kind(ColumnMapping(_CIC_COLUMNS, duration_unit="us"), _cic_extras, layouts.cic_time),
    "unsw": _Kind(ColumnMapping(_UNSW_COLUMNS, bytes="ip"), _unsw_extras),
}


def _local_times(cells: pl.Series, mapping: ColumnMapping) -> pl.Series:
    if cells.dtype == pl.Datetime:
        times = cells.dt.cast_time_unit("us")
    elif mapping.time_format:
        try:
            times = cells.cast(pl.String).str.to_datetime(mapping.time_format, time_unit="us", strict=False)
        except pl.exceptions.PolarsError as error:
            raise EpitopeError(f"time_format in {FILE_NAME}: {error}") from None
    else:
        texts = cells.cast(pl.String)
        times = pl.select(values.time(pl.lit(texts))).to_series()
        if mapping.time_zone == "UTC":
            return times
        is_local = texts.str.contains(r":\d\d([.,]\d+)?$")
        return _local_times(times.dt.replace_time_zone(None), mapping).zip_with(is_local, times)
    if not getattr(times.dtype, "time_zone", None):
        times = times.dt.replace_time_zone(mapping.time_zone, ambiguous="earliest", non_existent="null")
    return times.cast(TIME)


def _flags(name: str) -> pl.Expr:
    """Letters, parted or not, or a number of bits."""
    text = col(name).str.to_uppercase().str.replace_all(r"ILLEGAL\d|[\s,;.|]", "")
    letters = pl.when(text.str.contains("^[FSRPAUECW]*$")).then(text)
    return values.flags_from_bits(pl.coalesce(values.port(name), values.flag_bits(letters)))


def _parse(rows: pl.DataFrame, kind: _Kind, decimal_comma: bool) -> pl.DataFrame:
    mapping = kind.mapping
    rows = rows.with_columns(pl.lit(None).alias(name) for name in {*FIELDS, *mapping.columns} - {*rows.columns})
    rows = rows.with_columns(
        cells.cast(pl.String) if cells.name in TEXTS else numbers(cells, decimal_comma)[0]
        for cells in rows.drop("line", "start", "end")
    )
    whole = {**dict.fromkeys(AMOUNTS, 1 << 50), "src_port": 0xFFFF, "dest_port": 0xFFFF}
    seconds = pl.when(col("duration") >= 0).then(col("duration") * SECONDS_IN[mapping.duration_unit])
    named = col("proto").str.to_lowercase().str.replace(r"(_ip|[.,]0+)$", "")
    rows = rows.with_columns(
        *(
            pl.when(col(name).is_between(0, most)).then(name).cast(pl.Int64, strict=False)
            for name, most in whole.items()
        ),
        *(_flags(f"flags_{side}").alias(f"flags_{side}") for side in SIDES),
        time=kind.time("start") if kind.time else _local_times(rows["start"], mapping),
        end=_local_times(rows["end"], mapping),
        src_ip=values.address("src_ip"),
        dest_ip=values.address("dest_ip"),
        proto=named.replace_strict(PROTOCOLS, default=None, return_dtype=PROTO),
        source=pl.lit("table"),
    )
    link = ETHERNET_BYTES if mapping.bytes == "ip" else 0
    return rows.with_columns(
        *(col(f"bytes_{side}") + link * col(f"pkts_{side}") for side in SIDES if link),
        end=pl.coalesce(values.after(col("time"), seconds), pl.when(col("end") >= col("time")).then("end")),
        **kind.extras(),
    )


def _rows(stream: Stream, size: int, table: Delimited | None, columns: dict[str, str]) -> Iterator[pl.DataFrame]:
    frames = table.rows(stream, size, columns.values()) if table else flow_files.parquet_rows(stream, size)
    return (rows.select(line="_line", **{ours: rows[theirs] for ours, theirs in columns.items()}) for rows in frames)


def _found(mapping: ColumnMapping, spelled: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """Our names for the mapped columns that a table has, and the names under which it is read."""
    present = dict(zip(map(bare, spelled), names, strict=True))
    wanted = {ours: bare(tidy([theirs])[0]) for ours, theirs in mapping.columns.items()}
    return {ours: present[theirs] for ours, theirs in wanted.items() if theirs in present}


def _kind_of(source: Input, names: Sequence[str]) -> tuple[_Kind, dict[str, str]]:
    layout, path = layouts.layout_of(tidied := tidy(names)), source.path.with_name(FILE_NAME)
    mapping = read_mapping(path) if source.can_reopen and path.is_file() else None
    if mapping and len(columns := _found(mapping, tidied, names)) == len(mapping.columns):
        return _Kind(mapping), columns
    kind = PUBLISHED.get(layout.name)
    if kind and set(REQUIRED) <= set(columns := _found(kind.mapping, layout.spell(tidied), names)):
        return kind, columns
    if mapping and layout is layouts.OTHER:
        missing = [theirs for ours, theirs in mapping.columns.items() if ours not in columns]
        raise EpitopeError(f"{source}: it has no column {listed(missing)}, which {path} names")
    score = f"`epitope score {shlex.quote(str(source.path))} --out scores.csv`"
    if layout is not layouts.OTHER:
        raise EpitopeError(f"{source}: a table without addresses and times is not traffic; judge its rows with {score}")
    raise EpitopeError(
        f"{source}: not a pcap or pcapng capture, nor a known log, but a table. If it has addresses and times, name "
        f"their columns in a {FILE_NAME} beside it; if not, judge its rows with {score}"
    )


def table_format(source: Input, head: bytes) -> Format | None:
    """None for what is no table, or is one of our flow files. A table that cannot be traffic is refused."""
    if source.in_folder and source.path.name == FILE_NAME:
        return Format(lambda stream, size: iter(()), lambda rows: rows, lambda rows: {}, [])
    table = None
    if head.startswith(flow_files.PARQUET_MAGIC):
        names = flow_files.parquet_names(source)
        if not names or set(flow_files.MARKS) <= set(names):
            return None
    elif table := find_table(head_lines(head)):
        names = list(table.names)
    else:
        return None
    kind, columns = _kind_of(source, names)
    parse = partial(_parse, kind=kind, decimal_comma=bool(table and table.decimal_comma))
    return Format(partial(_rows, table=table, columns=columns), parse, lambda flows: {"flows": flows}, ["flows"])
