"""The database's tables. A change here needs a migration, and a new `REVISION`. Times are microseconds since 1970."""

from sqlalchemy import JSON, BigInteger, Column, Index, Integer, LargeBinary, MetaData, String, Table

REVISION = "0001"
metadata = MetaData()

scans = Table(
    "scans",
    metadata,
    Column("id", String, primary_key=True),
    Column("inputs", JSON, nullable=False),
    Column("benign_flows", LargeBinary, nullable=False),
)
# All that lies between `scan` and `body` is derived, in filing.py.
incidents = Table(
    "incidents",
    metadata,
    Column("id", String, primary_key=True),
    Column("scan", String, nullable=False),
    Column("status", String, nullable=False),
    Column("shelf", String, nullable=False),
    Column("urgency", String, nullable=False),
    Column("recency", String, nullable=False),
    Column("first_seen", BigInteger, nullable=False),
    Column("last_seen", BigInteger, nullable=False),
    Column("severity", String, nullable=False),
    Column("stages", String, nullable=False),
    Column("words", String, nullable=False),
    Column("labels", JSON, nullable=False),
    Column("body", JSON, nullable=False),
    Index("incidents_by_urgency", "shelf", "urgency"),
    Index("incidents_by_recency", "shelf", "recency"),
    Index("incidents_by_time", "last_seen", "first_seen"),
    Index("incidents_by_scan", "scan"),
)
samples = Table(
    "samples",
    metadata,
    Column("incident", String, primary_key=True),
    Column("flows", LargeBinary, nullable=False),
)
# Each host's, name's, kind's and signature's incidents, in the queue's order.
labels = Table(
    "labels",
    metadata,
    Column("label", String, primary_key=True),
    Column("shelf", String, primary_key=True),
    Column("urgency", String, primary_key=True),
    sqlite_with_rowid=False,
)
# Running counts of incidents, so that no page has to count them.
tallies = Table(
    "tallies",
    metadata,
    Column("day", Integer, primary_key=True),
    Column("shelf", String, primary_key=True),
    Column("severity", String, primary_key=True),
    Column("stages", String, primary_key=True),
    Column("count", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)
signatures = Table(
    "signatures",
    metadata,
    Column("id", String, primary_key=True),
    Column("body", JSON, nullable=False),
)
suppressions = Table(
    "suppressions",
    metadata,
    Column("id", String, primary_key=True),
    Column("body", JSON, nullable=False),
)
# Keyed by what was hit, so that scanning a file again counts nothing twice.
hits = Table(
    "hits",
    metadata,
    Column("incident", String, primary_key=True),
    Column("by", String, primary_key=True),
    Column("at", BigInteger, nullable=False),
    Column("count", BigInteger, nullable=False),
)
# Each signature's and suppression's total of hits, and the number of changes to the state.
counters = Table(
    "counters",
    metadata,
    Column("name", String, primary_key=True),
    Column("count", BigInteger, nullable=False),
)
learned = Table(
    "learned",
    metadata,
    Column("name", String, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)
audit = Table(
    "audit",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("at", BigInteger, nullable=False),
    Column("who", String, nullable=False),
    Column("topic", String, nullable=False),
    Column("subject", String, nullable=False, index=True),
    Column("before", String, nullable=False),
    Column("after", String, nullable=False),
    Column("why", String, nullable=False),
    Column("details", JSON, nullable=False),
)
sensors = Table(
    "sensors",
    metadata,
    Column("name", String, primary_key=True),
    Column("at", BigInteger, nullable=False),
    Column("figures", JSON, nullable=False),
)
accounts = Table(
    "accounts",
    metadata,
    Column("name", String, primary_key=True),
    Column("role", String, nullable=False),
    Column("password_hash", String, nullable=False),
)
tokens = Table(
    "tokens",
    metadata,
    Column("digest", String, primary_key=True),
    Column("account", String, nullable=False),
    Column("expires", BigInteger, nullable=False),
)
