"""The first tables."""

from typing import Any

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Integer, LargeBinary, String

revision = "0001"
down_revision = None
TEXT = String().with_variant(String(collation="C"), "postgresql")


def _keys(*names: str, of: Any = TEXT) -> list[Column[Any]]:
    return [Column(name, of, primary_key=True) for name in names]


def _columns(*names: str, of: Any = TEXT) -> list[Column[Any]]:
    return [Column(name, of, nullable=False) for name in names]


def upgrade() -> None:
    op.create_table("scans", *_keys("id"), *_columns("inputs", of=JSON), *_columns("benign_flows", of=LargeBinary))
    op.create_table(
        "incidents",
        *_keys("id"),
        *_columns("scan", "status", "shelf", "urgency", "recency"),
        *_columns("first_seen", "last_seen", of=BigInteger),
        *_columns("severity", "stages", "words"),
        *_columns("labels", "body", of=JSON),
    )
    op.create_index("incidents_by_urgency", "incidents", ["shelf", "urgency"])
    op.create_index("incidents_by_recency", "incidents", ["shelf", "recency"])
    op.create_index("incidents_by_time", "incidents", ["last_seen", "first_seen"])
    op.create_index("incidents_by_scan", "incidents", ["scan"])
    op.create_table("samples", *_keys("incident"), *_columns("flows", of=LargeBinary))
    op.create_table("labels", *_keys("label", "shelf", "urgency"), sqlite_with_rowid=False)
    op.create_table(
        "tallies",
        *_keys("day", of=Integer),
        *_keys("shelf", "severity", "stages"),
        *_columns("count", of=BigInteger),
        sqlite_with_rowid=False,
    )
    for name in ("signatures", "suppressions"):
        op.create_table(name, *_keys("id"), *_columns("body", of=JSON))
    op.create_table("hits", *_keys("incident", "by"), *_columns("at", "count", of=BigInteger))
    op.create_table("counters", *_keys("name"), *_columns("count", of=BigInteger))
    op.create_table("learned", *_keys("name"), *_columns("content", of=LargeBinary))
    op.create_table(
        "audit",
        *_keys("number", of=Integer),
        *_columns("at", of=BigInteger),
        *_columns("who", "topic", "subject", "before", "after", "why"),
        *_columns("details", of=JSON),
    )
    op.create_index("ix_audit_subject", "audit", ["subject"])
    op.create_table("sensors", *_keys("name"), *_columns("at", of=BigInteger), *_columns("figures", of=JSON))
    op.create_table("accounts", *_keys("name"), *_columns("role", "password_hash"))
    op.create_table("tokens", *_keys("digest"), *_columns("account"), *_columns("expires", of=BigInteger))
    op.create_table("outbox", *_columns("number", of=BigInteger), *_keys("topic", "subject"))
    op.create_table(
        "members",
        *_keys("name"),
        *_columns("membership", "digest", "refusal"),
        *_columns("expires", "received", "bundle", "refused", of=BigInteger),
    )
    op.create_table(
        "petitions", *_keys("sensor", "subject"), *_columns("wanted", "who", "why"), *_columns("at", of=BigInteger)
    )
    op.create_table("rulings", *_keys("sensor", "incident"), *_columns("status"), *_columns("version", of=BigInteger))
    for table, column in (("outbox", "number"), ("members", "digest"), ("petitions", "subject")):
        op.create_index(f"ix_{table}_{column}", table, [column])
