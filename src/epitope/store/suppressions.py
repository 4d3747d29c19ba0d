"""Stored suppressions, and how often each has silenced something."""

from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime

from sqlalchemy import Connection, select

from epitope.incidents.suppression import Suppression
from epitope.incidents.terms import Kind
from epitope.store.rows import full_id, hit_counts, put
from epitope.store.tables import hits, suppressions


def every(db: Connection) -> list[Suppression]:
    counts, found = hit_counts(db), []
    for name, body in db.execute(select(suppressions).order_by(suppressions.c.id)):
        parsed = {
            "kind": body["kind"] and Kind(body["kind"]),
            "expires": body["expires"] and datetime.fromisoformat(body["expires"]),
        }
        found.append(Suppression(**body | parsed | {"hits": counts.get(name, 0)}))
    return found


def in_force(db: Connection, now: datetime) -> list[Suppression]:
    return [each for each in every(db) if not each.expires or each.expires > now]


def save(db: Connection, suppression: Suppression) -> None:
    expires = suppression.expires and suppression.expires.isoformat()
    put(db, suppressions, id=suppression.id, body=asdict(suppression) | {"expires": expires})


def remove(db: Connection, start: str) -> None:
    name = full_id(db, suppressions, start, "suppression")
    db.execute(suppressions.delete().where(suppressions.c.id == name))
    db.execute(hits.delete().where(hits.c.by == name))


def record_hits(db: Connection, pairs: Iterable[tuple[str, str]]) -> None:
    for suppression, incident in pairs:
        put(db, hits, by=suppression, incident=incident, count=1)
