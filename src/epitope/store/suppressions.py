"""Stored suppressions."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, select

from epitope.incidents.suppression import Suppression
from epitope.incidents.terms import Kind
from epitope.store import audit, hits, rulings
from epitope.store.audit import Act
from epitope.store.rows import full_id, put
from epitope.store.tables import suppressions

IN_FORCE, REMOVED = "in force", "removed"


def _suppression(body: dict[str, Any], count: int) -> Suppression:
    kind, expires = body["kind"] and Kind(body["kind"]), body["expires"] and datetime.fromisoformat(body["expires"])
    parsed: dict[str, Any] = {"kind": kind, "expires": expires, "hits": count}
    return Suppression(**body | parsed)


def every(db: Connection) -> list[Suppression]:
    counts = hits.totals(db)
    rows = db.execute(select(suppressions).order_by(suppressions.c.id))
    return [_suppression(body, counts[name]) for name, body in rows]


def in_force(db: Connection) -> list[Suppression]:
    now = datetime.now(UTC)
    return [each for each in every(db) if not each.expires or each.expires > now]


def save(db: Connection, suppression: Suppression, who: str) -> None:
    expires = suppression.expires and suppression.expires.isoformat()
    put(db, suppressions, id=suppression.id, body=asdict(suppression) | {"expires": expires})
    rulings.new_version(db)
    act = Act(who, suppression.reason)
    audit.note(db, act, "suppression", suppression.id, ("", IN_FORCE), scope=suppression.scope, expires=expires)


def remove(db: Connection, start: str, act: Act) -> Suppression:
    name = full_id(db, suppressions, start, "suppression")
    removed = next(each for each in every(db) if each.id == name)
    db.execute(suppressions.delete().where(suppressions.c.id == name))
    rulings.new_version(db)
    audit.note(db, act, "suppression", name, (IN_FORCE, REMOVED), scope=removed.scope)
    return removed
