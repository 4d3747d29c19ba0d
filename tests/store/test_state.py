import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

import epitope
from epitope import Kind, Suppression
from epitope.store.database import FILE_NAME, migrate
from epitope.store.tables import REVISION, metadata
from tests.store.made_up import only_sqlite


def test_migrations_build_the_tables_that_a_new_state_gets():
    with create_engine("sqlite://").begin() as connection:
        migrate(connection)
        context = MigrationContext.configure(connection)
        assert (context.get_current_revision(), compare_metadata(context, metadata)) == (REVISION, [])


@only_sqlite
def test_a_newer_or_damaged_state_is_refused_by_name(state):
    state.incidents()
    with closing(sqlite3.connect(state.folder / FILE_NAME)) as db, db:
        db.execute("update alembic_version set version_num = '9999'")
    with pytest.raises(epitope.EpitopeError, match="newer"):
        state.incidents()
    (state.folder / FILE_NAME).write_bytes(b"x" * 5000)
    with pytest.raises(epitope.EpitopeError, match=FILE_NAME):
        state.incidents()


def test_scans_can_share_a_new_state_and_what_they_store_reads_back(state, days):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: epitope.scan(days / "tuesday.pcap", state=state), range(3)))
    assert state.incidents() == results[0].incidents != []
    assert state.folder.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("scope", "silenced"),
    [
        ({"network": "10.0.0.99"}, True),
        ({"network": "10.0.0.0/29", "kind": Kind.PORT_SCAN}, True),
        ({"network": "10.0.0.99", "kind": Kind.FLOOD}, False),
        ({"domain": "example.org"}, False),
        ({"kind": Kind.PORT_SCAN, "expires": datetime.now(UTC) - timedelta(days=1)}, False),
    ],
)
def test_suppression_covers_new_scans_and_stored_incidents(state, days, scope, silenced):
    epitope.scan(days / "tuesday.pcap", state=state)
    state.suppress(Suppression("our scanner", **scope))
    result = epitope.scan(days / "tuesday.pcap", state=state)
    assert len(result.incidents) == len(state.incidents()) == 1 - silenced == 1 - result.summary["suppressed"]
    assert not silenced or state.suppressions()[0].hits == 1


def test_a_preview_stores_nothing_and_removal_brings_incidents_back(state, days):
    found = epitope.scan(days / "tuesday.pcap", state=state).incidents
    suppression = Suppression("ours", Kind.PORT_SCAN)
    assert (state.suppress(suppression, preview=True), state.suppressions()) == (found, [])
    state.suppress(suppression)
    state.unsuppress(suppression.id)
    assert state.incidents() == found


def test_settings_in_the_state_apply(state, days):
    state.folder.mkdir(exist_ok=True)
    (state.folder / "epitope.toml").write_text("\ufeff[thresholds]\r\nscan_ports = 5000\r\n", encoding="utf-8")
    assert "port_scan" not in [each.kind for each in epitope.scan(days / "tuesday.pcap", state=state).incidents]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[thresholds]\nscan_port = 5", "thresholds.scan_port: unknown setting"),
        ("[flows]\nmost_flows = 0", "most_flows must be above zero"),
        ('[flows]\nidle_seconds = "soon"', "flows.idle_seconds: .*integer"),
        ('home_net = ["10.0.0.0/33"]', "10.0.0.0/33"),
        ("home_net = [", "not valid TOML"),
    ],
)
def test_bad_settings_name_the_file_and_the_key(tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(epitope.EpitopeError, match=rf"s\.toml: .*{cause}"):
        epitope.load_settings(tmp_path / "s.toml")
