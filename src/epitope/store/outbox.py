"""What an enrolled sensor has yet to tell its hub.

An entry is written in the transaction that makes its change, and only names what changed. A later change replaces it,
so the outbox never outgrows the state.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from sqlalchemy import Connection, func, select

from epitope.store.rows import count_of, in_batches, next_number, put
from epitope.store.tables import counters, outbox

HUB = "the hub"  # in the audit trail, and as an origin; no account's name has a space
IS_OPEN, LAST_NUMBER = "outbox open", "outbox"
Topic = Literal["incident", "verdict", "signature"]


class Entry(NamedTuple):
    number: int
    topic: Topic
    subject: str


def reset(db: Connection, is_open: bool) -> None:
    db.execute(outbox.delete())
    put(db, counters, name=IS_OPEN, count=int(is_open))


def is_open(db: Connection) -> bool:
    return bool(count_of(db, IS_OPEN))


def add(db: Connection, topic: Topic, subjects: Iterable[str]) -> None:
    if not is_open(db):
        return
    for batch in in_batches(dict.fromkeys(subjects)):
        db.execute(outbox.delete().where(outbox.c.topic == topic, outbox.c.subject.in_(batch)))
        numbered = enumerate(batch, next_number(db, LAST_NUMBER, len(batch)))
        db.execute(outbox.insert(), [{"number": number, "topic": topic, "subject": each} for number, each in numbered])


def oldest(db: Connection, most: int) -> list[Entry]:
    return [Entry(*row) for row in db.execute(select(outbox).order_by(outbox.c.number).limit(most))]


def size(db: Connection) -> int:
    return db.scalar(select(func.count()).select_from(outbox)) or 0


def remove_through(db: Connection, number: int) -> None:
    db.execute(outbox.delete().where(outbox.c.number <= number))
