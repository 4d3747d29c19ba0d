import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

import epitope
from epitope.store import normal
from epitope.store.database import FILE_NAME, bytes_used, reading
from epitope.store.incidents import flows_around
from epitope.store.postgresql import url_of
from epitope.store.queue import View
from tests.store.made_up import START, incident, only_sqlite, record


@pytest.mark.parametrize(
    "damage", [lambda path: None, lambda path: path.write_bytes(b"x" * 5000), lambda p: p.unlink()]
)
@only_sqlite
def test_a_backup_restores_a_changed_damaged_or_lost_state(state, tmp_path, damage):
    [found] = record(state, incident(1))
    state.backup(tmp_path / "backup")
    state.dismiss(found.id)
    damage(state.folder / FILE_NAME)
    state.restore(tmp_path / "backup")
    assert (state.incidents(), state.audit()[0].after) == ([found], "restored")
    assert {path.stat().st_mode & 0o077 for path in (tmp_path / "backup", *state.folder.iterdir())} == {0}


@only_sqlite
def test_a_bad_backup_is_refused_and_changes_nothing(state, tmp_path):
    found, backup = record(state, incident(1)), tmp_path / "backup"
    state.backup(backup)
    with closing(sqlite3.connect(backup)) as db, db:
        db.execute("update alembic_version set version_num = '9999'")
    newer = backup.read_bytes()
    for content, cause in ((newer, "written by a newer"), (newer[:9000], "not a backup"), (b"", "not a backup")):
        backup.write_bytes(content)
        with pytest.raises(epitope.EpitopeError, match=f"backup: {cause}"):
            state.restore(backup)
    with pytest.raises(epitope.EpitopeError, match="state itself"):
        state.backup(state.folder / FILE_NAME)
    assert state.incidents() == list(found)


def test_purging_a_host_leaves_no_trace_of_it(state, anomaly):
    [host], [scan] = anomaly.actors, [each for each in state.incidents() if each != anomaly]
    state.dismiss(anomaly.id)
    assert state.purge(host) == 1
    assert (state.incidents(everything=True), state.totals().views[View.ALL]) == ([scan], 1)
    assert url_of(state.folder) or host.encode() not in (state.folder / FILE_NAME).read_bytes()
    with reading(state.folder) as db:
        for flows in (normal.benign_flows(db), flows_around(db, scan)):
            assert (host in flows["src_ip"], "10.0.0.20" in flows["src_ip"]) == (False, True)
    assert state.knowledge().baseline


@only_sqlite
def test_pruning_drops_the_oldest_and_spares_the_confirmed(state, caplog):
    found = record(state, *map(incident, range(1200)))
    state.confirm(found[0].id)
    assert state.prune(max_age=datetime.now(UTC) - START - timedelta(hours=99.5)) == 99
    with reading(state.folder) as db:
        limit = bytes_used(db) * 3 // 4
    assert state.prune(max_bytes=limit) == 500
    assert {each.id for each in state.incidents(everything=True)} == {each.id for each in (found[0], *found[600:])}
    assert (state.prune(max_bytes=1), state.totals().views[View.ALL]) == (0, 601)
    assert "nothing was deleted" in caplog.text
