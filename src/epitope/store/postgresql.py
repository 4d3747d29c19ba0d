"""A state whose database is on a PostgreSQL server. Its folder then holds the URL, in a private file."""

from functools import lru_cache
from pathlib import Path

from sqlalchemy import Engine, create_engine, make_url
from sqlalchemy.exc import ArgumentError

from epitope.errors import EpitopeError
from epitope.files import naming_errors

URL_FILE = "database.url"
WRITERS_LOCK = int.from_bytes(b"epitope")
READING = ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",)


def writing(patience_seconds: int) -> tuple[str, ...]:
    """Writers take turns, as on SQLite, so that the store needs no second account of what can happen at once."""
    return f"SET LOCAL lock_timeout = '{patience_seconds}s'", f"SELECT pg_advisory_xact_lock({WRITERS_LOCK})"


def url_of(folder: Path) -> str | None:
    with naming_errors(folder / URL_FILE):
        try:
            return (folder / URL_FILE).read_text(errors="replace").strip()
        except (FileNotFoundError, NotADirectoryError):
            return None


def refuse(folder: Path, advice: str) -> None:
    """For what only SQLite can do."""
    if url_of(folder) is not None:
        raise EpitopeError(f"{folder}: its database is on PostgreSQL; {advice}")


@lru_cache(maxsize=8)
def engine(url: str) -> Engine:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        parsed = None
    if not parsed or parsed.get_backend_name() not in ("postgresql", "postgres"):  # unquoted, for its password
        raise EpitopeError("a database's URL looks like postgresql://USER:PASSWORD@HOST/NAME")
    parsed = parsed.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **parsed.query})
    try:
        return create_engine(parsed, pool_pre_ping=True, max_overflow=45)
    except ImportError:
        raise EpitopeError('PostgreSQL needs its driver: pip install "epitope[postgresql]"') from None
