from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import epitope
from epitope.store import postgresql
from epitope.store.database import FILE_NAME, migrate
from epitope.store.queue import View
from epitope.store.tables import metadata
from tests.store.made_up import incident, only_sqlite, record


def test_migrations_build_the_same_tables(new_database):
    with postgresql.engine(new_database()).begin() as connection:
        migrate(connection)
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


@only_sqlite
def test_a_state_moves_whole_and_only_into_an_empty_database(state, new_database, tmp_path):
    first, second = record(state, incident(1), incident(2, title="\x00\udcff", domain="x" * 9000))
    state.dismiss(first.id)
    state.move_to(url := new_database())
    (state.folder / FILE_NAME).unlink()
    state.confirm(second.id)
    assert [each.after for each in state.audit()] == ["confirmed", "dismissed"]
    assert state.incident(second.id).title == second.title
    assert (state.folder / postgresql.URL_FILE).stat().st_mode & 0o077 == 0
    with pytest.raises(epitope.EpitopeError, match="holds a state already"):
        epitope.State(tmp_path / "other").move_to(url)
    for refused in (lambda: state.backup(tmp_path / "b"), lambda: state.prune(max_bytes=1), lambda: state.move_to(url)):
        with pytest.raises(epitope.EpitopeError, match="on PostgreSQL"):
            refused()
    assert state.prune(timedelta(days=1)) == 1


@only_sqlite
@pytest.mark.parametrize("url", ["hunter2", "mysql://u:hunter2@/db", "postgresql://u:hunter2@/db?host={folder}"])
def test_a_bad_url_changes_nothing_and_its_password_is_not_shown(state, url, tmp_path):
    with pytest.raises(epitope.EpitopeError, match=r"(?i)postgresql") as refusal:
        state.move_to(url.format(folder=tmp_path))
    assert ("hunter2" in str(refusal.value), postgresql.url_of(state.folder)) == (False, None)


def test_writers_of_the_same_incidents_take_turns(state):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda first: record(state, *map(incident, range(first, first + 50))), range(8)))
    assert state.totals().views[View.ALL] == len(state.incidents()) == 57
