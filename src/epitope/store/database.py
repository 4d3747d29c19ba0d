"""Opening the state's database, and bringing it to this release's format."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Column, Connection, MetaData, NullPool, String, Table, create_engine, inspect, select
from sqlalchemy.exc import DBAPIError

from epitope.errors import EpitopeError
from epitope.files import naming_errors
from epitope.store.tables import REVISION, metadata

FILE_NAME = "epitope.sqlite"
PATIENCE_SECONDS = 120
version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


@contextmanager
def transaction(folder: Path) -> Iterator[Connection]:
    """Commands that share a state take turns."""
    path = folder / FILE_NAME
    with naming_errors(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
    options = {"timeout": PATIENCE_SECONDS, "isolation_level": None}
    engine = create_engine(URL.create("sqlite", database=str(path)), connect_args=options, poolclass=NullPool)
    try:
        with engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            _bring_up_to_date(connection, path)
            yield connection
    except DBAPIError as error:
        raise EpitopeError(f"{path}: {error.orig}") from None


def _bring_up_to_date(connection: Connection, path: Path) -> None:
    if not inspect(connection).has_table(version.name):  # a new state needs no migrations, nor their slow import
        metadata.create_all(connection, checkfirst=False)
        version.create(connection)
        connection.execute(version.insert().values(version_num=REVISION))
        return
    found = connection.execute(select(version)).scalar() or ""
    if found > REVISION:
        raise EpitopeError(f"{path}: written by a newer Epitope (format {found}); upgrade to use it")
    if found < REVISION:
        migrate(connection)


def migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "epitope.store:migrations")
    command.upgrade(config, "head")
