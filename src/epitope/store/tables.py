"""The database's tables. A change here needs a migration, and a new `REVISION`. Times are microseconds since 1970."""

from sqlalchemy import JSON, BigInteger, Column, Index, Integer, LargeBinary, MetaData, String, Table

REVISION = "0001"
# Keys are compared as ranges, so they must sort by their bytes, whatever the server's language.
TEXT = String().with_variant(String(collation="C"), "postgresql")
metadata = MetaData()

scans = Table(
    "scans",
    metadata,
    Column("id", TEXT, primary_key=True),
    Column("inputs", JSON, nullable=False),
    Column("benign_flows", LargeBinary, nullable=False),
)
# All that lies between `scan` and `body` is derived, in filing.py.
incidents = Table(
    "incidents",
    metadata,
    Column("id", TEXT, primary_key=True),
    Column("scan", TEXT, nullable=False),
    Column("status", TEXT, nullable=False),
    Column("shelf", TEXT, nullable=False),
    Column("urgency", TEXT, nullable=False),
    Column("recency", TEXT, nullable=False),
    Column("first_seen", BigInteger, nullable=False),
    Column("last_seen", BigInteger, nullable=False),
    Column("severity", TEXT, nullable=False),
    Column("stages", TEXT, nullable=False),
    Column("words", TEXT, nullable=False),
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
    Column("incident", TEXT, primary_key=True),
    Column("flows", LargeBinary, nullable=False),
)
# Each host's, name's, kind's and signature's incidents, in the queue's order.
labels = Table(
    "labels",
    metadata,
    Column("label", TEXT, primary_key=True),
    Column("shelf", TEXT, primary_key=True),
    Column("urgency", TEXT, primary_key=True),
    sqlite_with_rowid=False,
)
# Running counts of incidents, so that no page has to count them.
tallies = Table(
    "tallies",
    metadata,
    Column("day", Integer, primary_key=True),
    Column("shelf", TEXT, primary_key=True),
    Column("severity", TEXT, primary_key=True),
    Column("stages", TEXT, primary_key=True),
    Column("count", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)
signatures = Table(
    "signatures",
    metadata,
    Column("id", TEXT, primary_key=True),
    Column("body", JSON, nullable=False),
)
suppressions = Table(
    "suppressions",
    metadata,
    Column("id", TEXT, primary_key=True),
    Column("body", JSON, nullable=False),
)
# Keyed by what was hit, so that scanning a file again counts nothing twice.
hits = Table(
    "hits",
    metadata,
    Column("incident", TEXT, primary_key=True),
    Column("by", TEXT, primary_key=True),
    Column("at", BigInteger, nullable=False),
    Column("count", BigInteger, nullable=False),
)
# Each signature's and suppression's total of hits, the number of changes to the state, and a fleet's versions.
counters = Table(
    "counters",
    metadata,
    Column("name", TEXT, primary_key=True),
    Column("count", BigInteger, nullable=False),
)
learned = Table(
    "learned",
    metadata,
    Column("name", TEXT, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)
audit = Table(
    "audit",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("at", BigInteger, nullable=False),
    Column("who", TEXT, nullable=False),
    Column("topic", TEXT, nullable=False),
    Column("subject", TEXT, nullable=False, index=True),
    Column("before", TEXT, nullable=False),
    Column("after", TEXT, nullable=False),
    Column("why", TEXT, nullable=False),
    Column("details", JSON, nullable=False),
)
sensors = Table(
    "sensors",
    metadata,
    Column("name", TEXT, primary_key=True),
    Column("at", BigInteger, nullable=False),
    Column("figures", JSON, nullable=False),
)
accounts = Table(
    "accounts",
    metadata,
    Column("name", TEXT, primary_key=True),
    Column("role", TEXT, nullable=False),
    Column("password_hash", TEXT, nullable=False),
)
tokens = Table(
    "tokens",
    metadata,
    Column("digest", TEXT, primary_key=True),
    Column("account", TEXT, nullable=False),
    Column("expires", BigInteger, nullable=False),
)
outbox = Table(
    "outbox",
    metadata,
    Column("number", BigInteger, nullable=False, index=True),
    Column("topic", TEXT, primary_key=True),
    Column("subject", TEXT, primary_key=True),
)
members = Table(
    "members",
    metadata,
    Column("name", TEXT, primary_key=True),
    Column("membership", TEXT, nullable=False),
    Column("digest", TEXT, nullable=False, index=True),
    Column("refusal", TEXT, nullable=False),
    Column("expires", BigInteger, nullable=False),
    Column("received", BigInteger, nullable=False),
    Column("bundle", BigInteger, nullable=False),
    Column("refused", BigInteger, nullable=False),
)
petitions = Table(
    "petitions",
    metadata,
    Column("sensor", TEXT, primary_key=True),
    Column("subject", TEXT, primary_key=True, index=True),
    Column("wanted", TEXT, nullable=False),
    Column("who", TEXT, nullable=False),
    Column("why", TEXT, nullable=False),
    Column("at", BigInteger, nullable=False),
)
rulings = Table(
    "rulings",
    metadata,
    Column("sensor", TEXT, primary_key=True),
    Column("incident", TEXT, primary_key=True),
    Column("status", TEXT, nullable=False),
    Column("version", BigInteger, nullable=False),
)
