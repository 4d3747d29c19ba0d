"""Our own flow files, as `epitope flows` writes them."""

import io
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from epitope.errors import EpitopeError
from epitope.flows.schema import FILE_SCHEMA, TIME
from epitope.sources.inputs import Input, Stream
from epitope.sources.logs import values
from epitope.sources.logs.format import Format, Rows
from epitope.sources.logs.text import find_header, json_rows

col = pl.col
PARQUET_MAGIC = b"PAR1"
MARKS = ("start", "src_ip", "dest_ip", "proto", "pkts_toserver")
ROWS_AT_ONCE = 1 << 16


def parquet_names(source: Input) -> list[str]:
    """No names for a pipe, or a file that is compressed or damaged."""
    try:
        return list(pl.read_parquet_schema(source.path)) if source.can_reopen else []
    except pl.exceptions.PolarsError:
        return []


def parquet_rows(stream: Stream, size: int) -> Iterator[pl.DataFrame]:
    """With each row's number in a last column, `_line`."""
    with tempfile.TemporaryFile() as file:  # Parquet is read from its end, and a stream cannot seek
        shutil.copyfileobj(io.BufferedReader(stream), file, size)
        file.seek(0)
        try:
            table = pl.scan_parquet(file).with_row_index("_line", 1).select(pl.exclude("_line"), "_line")
            yield from table.collect_batches(chunk_size=ROWS_AT_ONCE)
        except pl.exceptions.PolarsError:
            raise EpitopeError("the Parquet file is damaged") from None


def _flow_rows(stream: Stream, size: int) -> Iterator[pl.DataFrame]:
    for rows in parquet_rows(stream, size):
        if not set(MARKS) <= set(rows.columns):
            raise EpitopeError(f"a Parquet table, but without the flow columns {', '.join(MARKS)}")
        yield rows.with_columns(line="_line")


def _from_text(name: str) -> pl.Expr:
    dtype = FILE_SCHEMA[name]
    if dtype == TIME:
        return values.time(name)
    if dtype == pl.Boolean:
        return col(name).str.to_lowercase() == "true"
    if dtype == pl.String:
        return col(name).str.replace(r"^'(\s*[=+\-@])", "$1")  # added for spreadsheets
    if dtype.is_integer():
        return pl.coalesce(col(name).cast(pl.Int64, strict=False), values.whole(name)).cast(dtype, strict=False)
    return (values.decimal(name) if dtype.is_float() else col(name)).cast(dtype, strict=False)


def _frames(flows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    return {"flows": flows}


def _parse(rows: pl.DataFrame) -> pl.DataFrame:
    def column(name: str) -> pl.Expr:
        if name not in rows.columns:
            return pl.lit(None, FILE_SCHEMA[name])
        return _from_text(name) if rows.schema[name] == pl.String else col(name).cast(FILE_SCHEMA[name], strict=False)

    # A flow of unknown length is written with its start for an end, and no duration.
    is_unknown = (col("end") == col("start")) & col("duration").is_null() & ("duration" in rows.columns)
    rows = rows.select("line", "^label$", *(column(name).alias(name) for name in FILE_SCHEMA))
    return rows.with_columns(
        time="start",
        end=pl.coalesce(pl.when(~is_unknown).then("end"), values.after(col("start"), col("duration"))),
        src_ip=values.address("src_ip"),
        dest_ip=values.address("dest_ip"),
    )


def _format(rows: Rows) -> Format:
    return Format(rows, _parse, _frames, ["flows"])


PARQUET = _format(_flow_rows)


def recognise(lines: Sequence[str]) -> Format | None:
    if header := find_header(lines, *MARKS):
        return _format(partial(header.rows, wanted=header.among(*FILE_SCHEMA, "label")))
    if any(line.lstrip().startswith("{") and all(f'"{name}"' in line for name in MARKS) for line in lines[:9]):
        return _format(partial(json_rows, schema=dict.fromkeys(FILE_SCHEMA, pl.String)))
    return None
