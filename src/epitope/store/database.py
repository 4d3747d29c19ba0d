"""Opening the state's database, and bringing it to this release's format."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from pathlib import Path

from sqlalchemy import (
    URL,
    Column,
    Connection,
    Engine,
    MetaData,
    NullPool,
    String,
    Table,
    create_engine,
    inspect,
    select,
)
from sqlalchemy.exc import DBAPIError

from epitope.errors import EpitopeError
from epitope.files import naming_errors
from epitope.store import postgresql
from epitope.store.rows import add_to, count_of
from epitope.store.tables import REVISION, counters, metadata

FILE_NAME = "epitope.sqlite"
PATIENCE_SECONDS = 120
WRITING = ("PRAGMA cache_size = 16000", "PRAGMA cache_spill = 50000", "PRAGMA secure_delete = ON", "BEGIN IMMEDIATE")
READING = ("PRAGMA query_only = ON", "BEGIN")
SIZES = ("page_count", "freelist_count", "page_size")
CHANGES = "changes"
version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


class DatabaseError(EpitopeError):
    pass


@lru_cache(maxsize=8)
def _engine(path: Path) -> Engine:
    """Kept for its compiled statements. It holds no connection."""
    options = {"timeout": PATIENCE_SECONDS, "isolation_level": None}
    return create_engine(URL.create("sqlite", database=str(path)), connect_args=options, poolclass=NullPool)


@contextmanager
def _begun(engine: Engine, first: Iterable[str]) -> Iterator[Connection]:
    try:
        with engine.begin() as connection:
            for statement in first:
                connection.exec_driver_sql(statement)
            yield connection
    except DBAPIError as error:
        raise DatabaseError(f"{_name(engine)}: {' '.join(str(error.orig).split())}") from None


def _name(engine: Engine) -> str:
    return str(engine.url.database) if engine.name == "sqlite" else f"the PostgreSQL database {engine.url.database}"


def _connected(folder: Path, to_write: bool) -> AbstractContextManager[Connection]:
    if (url := postgresql.url_of(folder)) is not None:
        return _begun(postgresql.engine(url), postgresql.writing(PATIENCE_SECONDS) if to_write else postgresql.READING)
    path = folder.absolute() / FILE_NAME
    with naming_errors(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
    return _begun(_engine(path), WRITING if to_write else READING)


@contextmanager
def on_server(url: str) -> Iterator[Connection]:
    """A transaction in a PostgreSQL database that no folder points to yet."""
    with _begun(postgresql.engine(url), postgresql.writing(PATIENCE_SECONDS)) as connection:
        _bring_up_to_date(connection)
        yield connection


@contextmanager
def transaction(folder: Path) -> Iterator[Connection]:
    """Writers take turns. Their changes stay in memory until they commit, so that readers go on meanwhile."""
    with _connected(folder, to_write=True) as connection:
        _bring_up_to_date(connection)
        yield connection
        add_to(connection, counters, {(CHANGES,): 1})


@contextmanager
def reading(folder: Path) -> Iterator[Connection]:
    """One consistent view, without the write lock. Keep it short, since a writer cannot commit until it ends."""
    with _connected(folder, to_write=False) as connection:
        if _format(connection) == REVISION:
            yield connection
            return
    with transaction(folder) as connection:  # to create or migrate it
        yield connection


def changes(db: Connection) -> int:
    """A number that grows with every write, by any process."""
    return count_of(db, CHANGES)


def bytes_used(db: Connection) -> int:
    """The file can be larger: it never shrinks, but reuses what was freed."""
    pages, free, size = (db.exec_driver_sql(f"PRAGMA {name}").scalar_one() for name in SIZES)
    return (pages - free) * size


def _format(connection: Connection) -> str | None:
    return (connection.scalar(select(version)) or "") if inspect(connection).has_table(version.name) else None


def _bring_up_to_date(connection: Connection) -> None:
    found = _format(connection)
    if found is None:  # a new state needs no migrations, nor their slow import
        metadata.create_all(connection, checkfirst=False)
        version.create(connection)
        connection.execute(version.insert().values(version_num=REVISION))
    elif found > REVISION:
        name = _name(connection.engine)
        raise EpitopeError(f"{name}: written by a newer Epitope (format {found}); upgrade to use it")
    elif found < REVISION:
        migrate(connection)


def migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "epitope.store:migrations")
    command.upgrade(config, "head")
