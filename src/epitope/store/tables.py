"""The database's tables. A change here needs a migration, and a new `REVISION`."""

from sqlalchemy import JSON, BigInteger, Column, Integer, LargeBinary, MetaData, String, Table

REVISION = "0001"
metadata = MetaData()

scans = Table(
    "scans",
    metadata,
    Column("id", String, primary_key=True),
    Column("inputs", JSON, nullable=False),
    Column("benign_flows", LargeBinary, nullable=False),
)
incidents = Table(
    "incidents",
    metadata,
    Column("id", String, primary_key=True),
    Column("scan", String, nullable=False),
    Column("status", String, nullable=False, index=True),
    Column("severity", Integer, nullable=False),
    Column("body", JSON, nullable=False),
    Column("flows", LargeBinary),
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
    Column("by", String, primary_key=True),
    Column("incident", String, primary_key=True),
    Column("count", BigInteger, nullable=False),
)
learned = Table(
    "learned",
    metadata,
    Column("name", String, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)
