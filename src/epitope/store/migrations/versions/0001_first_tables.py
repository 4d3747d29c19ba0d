"""The first tables."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Integer, LargeBinary, String

revision = "0001"
down_revision = None


def upgrade() -> None:
    def key(name: str = "id") -> Column[str]:
        return Column(name, String, primary_key=True)

    op.create_table(
        "scans", key(), Column("inputs", JSON, nullable=False), Column("benign_flows", LargeBinary, nullable=False)
    )
    op.create_table(
        "incidents",
        key(),
        Column("scan", String, nullable=False),
        Column("status", String, nullable=False, index=True),
        Column("severity", Integer, nullable=False),
        Column("body", JSON, nullable=False),
        Column("flows", LargeBinary),
    )
    for name in ("signatures", "suppressions"):
        op.create_table(name, key(), Column("body", JSON, nullable=False))
    op.create_table("hits", key("by"), key("incident"), Column("count", BigInteger, nullable=False))
    op.create_table("learned", key("name"), Column("content", LargeBinary, nullable=False))
