"""Moving a state's database from SQLite to PostgreSQL."""

from pathlib import Path

from sqlalchemy import func, select

from epitope.errors import EpitopeError
from epitope.store import postgresql
from epitope.store.database import on_server, transaction
from epitope.store.private import write_private
from epitope.store.rows import BATCH
from epitope.store.tables import audit, counters, metadata


def to_postgresql(folder: Path, url: str) -> None:
    """The SQLite file is left as it was, and is no longer used."""
    postgresql.refuse(folder, f"edit {postgresql.URL_FILE} to point it elsewhere")
    with transaction(folder) as old:
        with on_server(url) as new:
            if new.scalar(select(func.count()).select_from(counters)):
                raise EpitopeError("that database holds a state already")
            for table in metadata.sorted_tables:
                for rows in old.execute(select(table)).mappings().partitions(BATCH):
                    new.execute(table.insert(), list(map(dict, rows)))
            new.execute(
                select(func.setval(func.pg_get_serial_sequence(audit.name, "number"), func.max(audit.c.number)))
            )
        write_private(folder / postgresql.URL_FILE, url.encode())
