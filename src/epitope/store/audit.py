"""The audit trail: who changed what, when and why. Entries are only ever added."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import Connection, select

from epitope.store.rows import micros, time_of
from epitope.store.tables import audit
from epitope.wording import printable

AUTOMATIC = "epitope"
Topic = Literal["incident", "signature", "suppression", "account", "sensor", "state"]


@dataclass(frozen=True)
class Act:
    who: str
    why: str = ""


@dataclass(frozen=True)
class Entry:
    number: int
    at: datetime
    who: str
    topic: Topic
    subject: str  # an id, or an account's name
    before: str  # empty for something new
    after: str
    why: str
    details: dict[str, Any] = field(default_factory=dict)


def note(db: Connection, act: Act, topic: Topic, subject: str, change: tuple[str, str], **details: Any) -> None:
    row = {"topic": topic, "subject": subject, "before": change[0], "after": change[1], "details": details}
    at = micros(datetime.now(UTC))
    db.execute(audit.insert().values(at=at, who=printable(act.who), why=printable(act.why), **row))


def entries(db: Connection, subject: str | None = None, before: int | None = None, most: int = 100) -> list[Entry]:
    """Newest first. `before` is an entry's number."""
    query = select(audit).order_by(audit.c.number.desc()).limit(most)
    if subject:
        query = query.where(audit.c.subject == printable(subject))
    if before:
        query = query.where(audit.c.number < before)
    return [Entry(**{**row._asdict(), "at": time_of(row.at)}) for row in db.execute(query)]
