"""What every part of the store does with rows."""

import io
from typing import Any

import polars as pl
from sqlalchemy import Connection, Table, func, select

from epitope.errors import EpitopeError
from epitope.flows.schema import FLOW_SCHEMA
from epitope.store import tables


def put(db: Connection, table: Table, **values: Any) -> None:
    """Insert a row, or update the one with its key."""
    key = [column == values[column.name] for column in table.primary_key]
    if not db.execute(table.update().where(*key).values(values)).rowcount:
        db.execute(table.insert().values(values))


def full_id(db: Connection, table: Table, start: str, noun: str) -> str:
    """Ids may be shortened, as long as they stay unambiguous."""
    query = select(table.c.id).where(table.c.id.startswith(start.strip(), autoescape=True)).limit(2)
    found = db.scalars(query).all() if start.strip() else []
    if len(found) != 1:
        raise EpitopeError(f"{start}: {'more than one' if found else 'no'} {noun} in this state has that id")
    return found[0]


def hit_counts(db: Connection) -> dict[str, int]:
    query = select(tables.hits.c.by, func.sum(tables.hits.c["count"])).group_by(tables.hits.c.by)
    return {by: int(count) for by, count in db.execute(query)}


def packed(flows: pl.DataFrame) -> bytes:
    file = io.BytesIO()
    flows.write_parquet(file, statistics=False)
    return file.getvalue()


def unpacked(content: bytes | None) -> pl.DataFrame:
    """Columns that a later release added are null."""
    if not content:
        return FLOW_SCHEMA.to_frame()
    flows = pl.read_parquet(content)
    return flows.select(
        (pl.col(name) if name in flows.columns else pl.lit(None).alias(name)).cast(dtype)
        for name, dtype in FLOW_SCHEMA.items()
    )
