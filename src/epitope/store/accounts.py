"""The console's accounts, and the tokens that they are logged in with. Only hashes of either secret are stored."""

from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum

from sqlalchemy import Connection, select

from epitope.store.rows import micros, put
from epitope.store.tables import accounts, tokens


class Role(StrEnum):
    VIEWER = "viewer"
    ANALYST = "analyst"


@dataclass(frozen=True)
class Account:
    name: str
    role: Role


def every(db: Connection) -> list[Account]:
    return [Account(row.name, Role(row.role)) for row in db.execute(select(accounts).order_by(accounts.c.name))]


def password_hash(db: Connection, name: str) -> str | None:
    return db.scalar(select(accounts.c.password_hash).where(accounts.c.name == name))


def save(db: Connection, account: Account, hashed: str) -> None:
    """This revokes its tokens."""
    put(db, accounts, name=account.name, role=account.role, password_hash=hashed)
    db.execute(tokens.delete().where(tokens.c.account == account.name))


def remove(db: Connection, name: str) -> None:
    db.execute(accounts.delete().where(accounts.c.name == name))
    db.execute(tokens.delete().where(tokens.c.account == name))


def add_token(db: Connection, digest: str, name: str, expires: datetime) -> None:
    db.execute(tokens.delete().where(tokens.c.expires <= micros(datetime.now(UTC))))
    db.execute(tokens.insert().values(digest=digest, account=name, expires=micros(expires)))


def remove_token(db: Connection, digest: str) -> None:
    db.execute(tokens.delete().where(tokens.c.digest == digest))


def remove_all_tokens(db: Connection) -> None:
    db.execute(tokens.delete())


def holder(db: Connection, digest: str) -> Account | None:
    query = select(accounts).join(tokens, tokens.c.account == accounts.c.name)
    row = db.execute(query.where(tokens.c.digest == digest, tokens.c.expires > micros(datetime.now(UTC)))).first()
    return Account(row.name, Role(row.role)) if row else None
