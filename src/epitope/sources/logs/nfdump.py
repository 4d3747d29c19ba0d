"""nfdump's text: `-o csv`, `json`, `ndjson`, `line` and `long`. Reference: nfdump(1)."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from epitope.sources.inputs import Stream
from epitope.sources.logs import values
from epitope.sources.logs.format import Format, Rows
from epitope.sources.logs.text import Header, blocks, decoded, find_header, lines_of

col = pl.col
BINARY_MAGIC = (b"\x0c\xa5", b"\xa5\x0c")
FIELDS = ("ts", "te", "td", "sa", "da", "sp", "dp", "pr", "flg", "ipkt", "ibyt", "opkt", "obyt", "icmp")
# The other spellings of those fields.
NEW_CSV = {
    "firstSeen": "ts",
    "duration": "td",
    "srcAddr": "sa",
    "dstAddr": "da",
    "srcPort": "sp",
    "dstPort": "dp",
    "proto": "pr",
    "flags": "flg",
    "packets": "ipkt",
    "bytes": "ibyt",
}
JSON = {
    "ts": ("first", "t_first"),
    "te": ("last", "t_last"),
    "sa": ("src4_addr", "src6_addr"),
    "da": ("dst4_addr", "dst6_addr"),
    "sp": ("src_port",),
    "dp": ("dst_port",),
    "pr": ("proto",),
    "flg": ("tcp_flags",),
    "ipkt": ("in_packets",),
    "ibyt": ("in_bytes",),
    "opkt": ("out_packets",),
    "obyt": ("out_bytes",),
    "icmp": ("icmp_type",),
}
_END = r"(?P<{}a>\d+\.\d+\.\d+\.\d+|\S+?)[:.](?P<{}p>\d+(?:\.\d+)?)"
_AMOUNT = r"\d+(?:\.\d+)?(?: [MGT])?"
LINE = (
    rf"^(?P<ts>\S+ \S+)\s+(?P<td>(?:\d+d )?[\d:.]+)\s+(?P<pr>\S+)\s+"
    rf"{_END.format('s', 's')}\s+->\s+{_END.format('d', 'd')}\s+"
    rf"(?:(?P<flg>[.A-Z]{{6,8}})\s+\d+\s+)?(?P<ipkt>{_AMOUNT})\s+(?P<ibyt>{_AMOUNT})\s+\d+$"
)
TRAILER = r"^(Date |Summary|Time window|Total (flows|records)|Sys:|No match|flows$)"
SCALES = {"M": 1e6, "G": 1e9, "T": 1e12}


def _csv_rows(stream: Stream, size: int, header: Header) -> Iterator[pl.DataFrame]:
    names = dict(zip(FIELDS, FIELDS, strict=True)) if header.has("sa") else NEW_CSV
    for rows in header.rows(stream, size, names):
        rows = rows.rename(names)
        yield rows.filter(~(col("ts").str.contains(TRAILER) | (col("ts").shift() == "flows")).fill_null(False))


def _text_rows(stream: Stream, size: int) -> Iterator[pl.DataFrame]:
    for line, block in blocks(stream, size):
        lines = lines_of(line, block).filter(~col("text").str.contains(TRAILER))
        yield lines.select("line", col("text").str.extract_groups(LINE).struct.unnest())


def _json_rows(stream: Stream, size: int) -> Iterator[pl.DataFrame]:
    """Records are flat, so each ends at the next closing brace, however it is laid out."""
    schema, rest = {name: pl.String for names in JSON.values() for name in names}, b""
    for line, block in blocks(stream, size):
        line, block = line - rest.count(b"\n"), rest + block
        end = block.rfind(b"}") + 1
        rest = block[end:][-size:]
        pieces = pl.Series("text", [block[:end].decode(errors="replace")]).str.split("}").explode()[:-1].to_frame()
        objects = pieces.select(
            line=(line + col("text").str.count_matches("\n").cum_sum()).cast(pl.UInt32),
            text=col("text").str.replace_all(r"[\r\n]", "").str.replace(r"^[^{]*", "") + "}",
        )
        yield decoded(objects, schema).select("line", **{field: pl.coalesce(names) for field, names in JSON.items()})


def _amount(name: str) -> pl.Expr:
    """Without `-N`, large numbers are rounded, as in `1.2 M`."""
    scale = col(name).str.extract(r" ([MGT])$").replace_strict(SCALES, default=None)
    return pl.coalesce(
        (col(name).str.extract(r"^([\d.]+) ").cast(pl.Float64, strict=False) * scale)
        .round()
        .cast(pl.Int64, strict=False),
        values.whole(name),
    )


def _seconds() -> pl.Expr:
    parts = col("td").str.extract_groups(r"^(?:(\d+)d )?(\d+):(\d+):([\d.]+)$").struct
    days, hours, minutes, seconds = (parts[index].cast(pl.Float64, strict=False) for index in range(4))
    return pl.coalesce(values.decimal("td"), ((days.fill_null(0) * 24 + hours) * 60 + minutes) * 60 + seconds)


def _parse(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(pl.lit(None, pl.String).alias(name) for name in FIELDS if name not in rows.columns)
    return rows.with_columns(
        time=values.time("ts"), src_ip=values.address("sa"), dest_ip=values.address("da"), proto=values.proto("pr")
    )


def _frames(rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    halves = rows.with_columns(
        end=pl.max_horizontal(values.time("te"), values.after(col("time"), _seconds())).clip(col("time")),
        src_port=values.port("sp"),
        dest_port=values.port("dp"),
        # An ICMP record's destination port is `type.code`, or 256 * type + code.
        icmp_type=pl.coalesce(
            values.port("icmp"), values.port(col("dp").str.extract(r"^(\d+)\.")), values.port("dp") // 256
        ),
        pkts_toserver=_amount("ipkt"),
        bytes_toserver=_amount("ibyt"),
        bits_toserver=values.flag_bits(col("flg")),
        pkts_toclient=_amount("opkt"),
        bytes_toclient=_amount("obyt"),
        bits_toclient=pl.lit(None, pl.Int64),
    )
    return {"halves": halves}


def recognise(lines: Sequence[str]) -> Format | None:
    header = find_header(lines, "ts", "sa", "da", "pr") or find_header(
        lines, "firstSeen", "srcAddr", "dstAddr", "proto"
    )
    start = "\n".join(lines[:60])
    rows: Rows
    if header:
        rows = partial(_csv_rows, header=header)
    elif re.search(r'"src[46]_addr"\s*:', start):
        rows = _json_rows
    elif re.search(r"(?m)^\s*(Date (first seen|flow start) |\d{4}-\d\d-\d\d .* -> )", start):
        rows = _text_rows
    else:
        return None
    return Format(rows, _parse, _frames, ["flows"])
