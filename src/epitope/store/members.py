"""A hub's sensors. Only digests of their invitations and keys are stored."""

from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from epitope.store.rows import micros, put
from epitope.store.tables import members, petitions, sensors


class Membership(StrEnum):
    INVITED = "invited"
    ENROLLED = "enrolled"
    REVOKED = "revoked"


@dataclass(frozen=True)
class Member:
    name: str
    membership: Membership
    received: int  # the number of the last outbox entry that was stored
    bundle: int  # the version that it says it has
    refused: int  # entries that failed their checks
    refusal: str  # why the last of them did


def _where(db: Connection, *conditions: ColumnElement[bool]) -> list[Member]:
    rows = db.execute(select(members).where(*conditions).order_by(members.c.name))
    return [Member(r.name, Membership(r.membership), r.received, r.bundle, r.refused, r.refusal) for r in rows]


def every(db: Connection) -> list[Member]:
    return _where(db)


def named(db: Connection, name: str) -> Member | None:
    return next(iter(_where(db, members.c.name == name)), None)


def holder(db: Connection, digest: str, membership: Membership) -> Member | None:
    conditions = [members.c.digest == digest, members.c.membership == membership]
    if membership == Membership.INVITED:
        conditions.append(members.c.expires > micros(datetime.now(UTC)))
    return next(iter(_where(db, *conditions)), None)


def invite(db: Connection, name: str, digest: str, expires: datetime) -> None:
    afresh = {"received": 0, "bundle": 0, "refused": 0, "refusal": ""}
    put(db, members, name=name, membership=Membership.INVITED, digest=digest, expires=micros(expires), **afresh)


def update(db: Connection, name: str, **values: Any) -> None:
    db.execute(members.update().where(members.c.name == name).values(values))


def revoke(db: Connection, name: str) -> None:
    update(db, name, membership=Membership.REVOKED, digest="")
    for column in (sensors.c.name, petitions.c.sensor):
        db.execute(column.table.delete().where(column == name))
