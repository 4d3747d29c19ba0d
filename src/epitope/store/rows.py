"""What every part of the store does with rows."""

import io
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from importlib import import_module
from itertools import islice
from typing import Any, TypeVar

import polars as pl
from sqlalchemy import Connection, Table, select

from epitope.errors import EpitopeError
from epitope.flows.schema import FLOW_SCHEMA
from epitope.store import columnar
from epitope.store.tables import counters, learned
from epitope.wording import printable

Item = TypeVar("Item")
BATCH = 500
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class NotFoundError(EpitopeError):
    pass


def put(db: Connection, table: Table, **values: Any) -> None:
    """Insert a row, or update the one with its key."""
    key = [column == values[column.name] for column in table.primary_key]
    if not db.execute(table.update().where(*key).values(values)).rowcount:
        db.execute(table.insert().values(values))


def add_to(db: Connection, table: Table, amounts: Mapping[Any, int]) -> None:
    """Add to the `count` of rows, each named by the tuple of its key. SQLite and PostgreSQL spell this alike."""
    key = table.primary_key.columns.keys()
    if rows := [dict(zip(key, values, strict=True), count=amount) for values, amount in amounts.items() if amount]:
        insert = import_module(f"sqlalchemy.dialects.{db.dialect.name}").insert(table)
        added = {"count": table.c["count"] + insert.excluded["count"]}
        db.execute(insert.on_conflict_do_update(index_elements=key, set_=added), rows)


def count_of(db: Connection, name: str) -> int:
    return db.scalar(select(counters.c["count"]).where(counters.c.name == name)) or 0


def next_number(db: Connection, name: str, count: int = 1) -> int:
    """The first of `count` numbers. They keep up with the clock, so a restored backup does not use any again."""
    first = max(count_of(db, name) + 1, micros(datetime.now(UTC)))
    put(db, counters, name=name, count=first + count - 1)
    return first


def ids_starting(db: Connection, table: Table, start: str, most: int) -> list[str]:
    following = db.scalars(select(table.c.id).where(table.c.id >= start).order_by(table.c.id).limit(most))
    return [each for each in following if start and each.startswith(start)]


def full_id(db: Connection, table: Table, start: str, noun: str) -> str:
    """Ids may be shortened, as long as they stay unambiguous."""
    found = ids_starting(db, table, printable(start.strip().lower()), 2)
    if len(found) != 1:
        raise NotFoundError(f"{start}: {'more than one' if found else 'no'} {noun} in this state has that id")
    return found[0]


def in_batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Few enough to name in one statement."""
    rest = iter(items)
    while batch := list(islice(rest, BATCH)):
        yield batch


def micros(time: datetime) -> int:
    return (time - EPOCH) // timedelta(microseconds=1)


def time_of(stored: int) -> datetime:
    return EPOCH + timedelta(microseconds=stored)


def learned_content(db: Connection, name: str) -> bytes | None:
    return db.scalar(select(learned.c.content).where(learned.c.name == name))


def packed(flows: pl.DataFrame) -> bytes:
    file = io.BytesIO()
    flows.write_parquet(file, statistics=False)
    return file.getvalue()


def unpacked(content: bytes | None, schema: pl.Schema = FLOW_SCHEMA) -> pl.DataFrame:
    """Columns that a later release added are null."""
    if not content:
        return schema.to_frame()
    if content.startswith(b"{"):  # as a sensor sent it
        return columnar.from_text(content, schema)
    flows = pl.read_parquet(content)
    present = set(flows.columns)
    return flows.select(
        (pl.col(name) if name in present else pl.lit(None).alias(name)).cast(dtype) for name, dtype in schema.items()
    )
