"""A sample of flows as JSON, which is how it travels. Unlike Parquet, that is safe to read whoever wrote it."""

import json

import polars as pl
from polars.exceptions import PanicException, PolarsError

MOST_ROWS = 100
LONGEST_TEXT = 250_000
NEEDED = ("start", "end", "proto")
LARGEST = 2**57  # in microseconds, the year 6536


def to_text(rows: pl.DataFrame) -> str:
    rows = rows.gather_every(-(-len(rows) // MOST_ROWS) or 1).with_columns(pl.col(pl.Datetime).dt.epoch("us"))
    while len(rows):
        text = json.dumps({each.name: each.to_list() for each in rows if each.count()}, separators=(",", ":"))
        if len(text) <= LONGEST_TEXT:
            return text
        rows = rows.head(len(rows) // 2)
    return ""


def _column(name: str, values: list[object], dtype: pl.DataType) -> pl.Series:
    if any(isinstance(value, list | dict) for value in values):
        raise ValueError
    if dtype.is_temporal():
        return pl.Series(name, values, pl.Int64).clip(0, LARGEST).cast(dtype)
    column = pl.Series(name, values, pl.String if dtype == pl.Enum else dtype).cast(dtype)
    return column.fill_nan(None).clip(-LARGEST, LARGEST) if dtype.is_float() else column


def from_text(text: bytes, schema: pl.Schema) -> pl.DataFrame:
    """What does not fit the schema is no sample at all, and a flow that lacks what all have is left out."""
    try:
        given = json.loads(text)
        nulls = [None] * min(max(map(len, given.values())), MOST_ROWS)
        rows = pl.DataFrame(
            [_column(name, given.get(name, nulls)[:MOST_ROWS], dtype) for name, dtype in schema.items()]
        )
        return rows.drop_nulls(NEEDED) if "proto" in schema else rows
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError, PolarsError, PanicException):
        return schema.to_frame()
