import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from random import Random

import pytest
from sqlalchemy import Engine, event

from epitope import Kind, Severity, Stage, Suppression
from epitope.incidents.model import by_urgency
from epitope.store import database, queue, suppressions
from epitope.store.queue import Order, Query, View
from tests.store.made_up import incident, only_sqlite, record


@pytest.fixture
def stored(state):
    chance = Random(1)
    return record(
        state,
        *(
            incident(
                number,
                f"10.0.{chance.randrange(2)}.{chance.choice([1, 11])}",
                chance.choice(["10.0.9.9", "fd00::9"]),
                kind=chance.choice([Kind.PORT_SCAN, Kind.FLOOD]),
                severity=chance.choice(list(Severity)),
                flows=chance.randrange(1, 2000),
                explanation=chance.choice(["Sent 100% junk.", "Tried Admin_1."]),
                stages=chance.choice([[Stage.BEHAVIOURS], [Stage.LEARNED], [Stage.BEHAVIOURS, Stage.LEARNED]]),
            )
            for number in range(60)
        ),
    )


def all_pages(state, query):
    found = []
    while True:
        page = state.find(query)
        assert len(page.incidents) <= query.limit
        found += page.incidents
        if not page.next:
            return found
        query = replace(query, after=page.next)


@pytest.mark.parametrize("order", Order)
@pytest.mark.parametrize(
    ("query", "holds"),
    [
        (Query(), lambda each: True),
        (Query(severity=Severity.HIGH), lambda each: each.severity.rank >= 2),
        (Query(kind=Kind.FLOOD, severity=Severity.MEDIUM), lambda e: e.kind == "flood" and e.severity != "low"),
        (Query(search="10.0.0.1"), lambda each: each.actors == ["10.0.0.1"]),
        (Query(search="FD00:0::9 10.0.1.11"), lambda each: each.actors + each.targets == ["10.0.1.11", "fd00::9"]),
        (Query(search="10.0.1. admin_"), lambda each: "10.0.1." in each.actors[0] and "Admin" in each.explanation),
        (Query(search="%", kind=Kind.FLOOD), lambda each: "%" in each.explanation and each.kind == "flood"),
    ],
)
def test_pages_add_up_to_a_plain_filter_and_sort(state, stored, monkeypatch, query, holds, order):
    monkeypatch.setattr(queue, "MOST_EXAMINED", 9)
    key = by_urgency if order == Order.URGENT else lambda each: -each.last_seen.timestamp()
    assert all_pages(state, replace(query, order=order, limit=4)) == sorted(filter(holds, stored), key=key) != []


def test_an_id_is_found_by_its_start_and_odd_text_finds_nothing(state, stored):
    assert state.find(Query(search=stored[3].id[:8].upper())).incidents == [stored[3]]
    for text in ("' OR 1=1 --", "\x00", "\udcff", "10.0.0.2"):
        assert state.find(Query(search=text)).incidents == []


def test_recording_again_moves_an_incident_and_keeps_its_verdict(state):
    [first] = record(state, incident(1, signatures={"sig-1": 2}))
    state.dismiss(first.id)
    [grown] = record(state, replace(first, flows=9, severity=Severity.HIGH, actors=["10.0.0.6"]))
    assert state.find(Query(View.DISMISSED, "10.0.0.6", Severity.HIGH)).incidents == [grown]
    assert state.find(Query(View.ALL, "10.0.0.7")).incidents == []
    assert (state.totals().views[View.ALL], state.days()) == (1, [])


def test_totals_follow_verdicts_and_suppressions(state, stored):
    state.confirm(stored[0].id)
    state.dismiss(stored[1].id)
    wide, narrow = Suppression("ours", network="10.0.1.0/24"), Suppression("ours", network="10.0.1.1")
    for each in (wide, narrow):
        state.suppress(each)
    state.unsuppress(wide.id)
    assert state.incidents() == sorted((e for e in stored[2:] if e.actors != ["10.0.1.1"]), key=by_urgency)
    totals = state.totals()
    assert totals.views == {view: len(all_pages(state, Query(view))) for view in View}
    assert Counter(totals.open) == Counter(each.severity for each in state.incidents())
    first_day = [stored[0], *stored[2:24]]
    assert state.days()[0].stages == Counter(stage for each in first_day for stage in each.stages)
    assert [day.incidents for day in state.days(2)] == [24, 12]


def test_incidents_come_back_when_their_suppression_expires(state, stored, monkeypatch):
    state.suppress(Suppression("for now", Kind.FLOOD, expires=datetime.now(UTC) + timedelta(days=1)))
    assert {each.kind for each in state.incidents()} == {"port_scan"}

    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=2)

    monkeypatch.setattr(suppressions, "datetime", Later)
    assert state.incidents() == sorted(stored, key=by_urgency)


@only_sqlite
def test_readers_do_not_wait_for_a_writer(state, stored, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE_SECONDS", 0)
    database._engine.cache_clear()
    before = state.changes()
    with database.transaction(state.folder) as db:
        db.exec_driver_sql("DELETE FROM incidents")
        assert (len(state.incidents()), state.preview(stored[0].id), state.changes()) == (60, [], before)
    assert state.changes() > before


@only_sqlite
def test_no_page_or_verdict_reads_a_whole_large_table(state, stored):
    statements = []

    def note(connection, cursor, statement, parameters, context, many):
        statements.append((statement, parameters[0] if many else parameters))

    event.listen(Engine, "before_cursor_execute", note)
    try:
        for order in Order:
            state.find(Query(View.ALL, "10.0.0.1 junk", Severity.HIGH, Kind.FLOOD, order))
        state.totals(), state.days(), state.signatures(), state.audit(stored[0].id)
        state.confirm(stored[0].id[:8]), state.dismiss(stored[0].id), state.reopen(stored[0].id)
        state.suppress(Suppression("ours", network="10.0.1.0/24"))
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    with closing(sqlite3.connect(state.folder / database.FILE_NAME)) as db:
        plans = {row[3] for sql, given in statements for row in db.execute(f"EXPLAIN QUERY PLAN {sql}", given)}
    assert any(plan.startswith("SEARCH labels") for plan in plans)
    large = tuple(f"SCAN {table}" for table in ("incidents", "labels", "hits", "samples", "audit", "scans"))
    assert [plan for plan in plans if plan.startswith(large)] == []


def test_a_sensors_latest_health_is_kept(state):
    assert state.health() == []
    for dropped in (0, 7):
        state.report_health("edge", {"dropped": dropped})
    assert [(each.name, each.figures, each.is_silent) for each in state.health()] == [("edge", {"dropped": 7}, False)]


@pytest.mark.parametrize(
    "query",
    [Query(View.ALL), Query(View.ALL, order=Order.NEWEST), Query(View.ALL, "10.0.0.7 nowhere", kind=Kind.PORT_SCAN)],
)
@only_sqlite
def test_a_page_takes_no_more_work_with_more_incidents(state, monkeypatch, query):
    monkeypatch.setattr(queue, "MOST_EXAMINED", 60)

    def steps_with(numbers):
        record(state, *map(incident, numbers))
        steps = []
        with database.reading(state.folder) as db:
            db.connection.driver_connection.set_progress_handler(lambda: steps.append(1), 10)
            queue.find(db, query)
        return len(steps)

    few = steps_with(range(100))
    assert steps_with(range(100, 1000)) < 1.5 * few
