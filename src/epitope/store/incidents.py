"""Stored incidents, each with a sample of its flows, and the scans that found them."""

import ipaddress
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl
from sqlalchemy import ColumnElement, Connection, Select, func, select

from epitope.incidents.model import Incident, by_urgency
from epitope.incidents.suppression import Suppression
from epitope.incidents.terms import Status
from epitope.store import audit, filing, hits, outbox, rulings
from epitope.store.audit import Act
from epitope.store.rows import full_id, in_batches, micros, packed, put, unpacked
from epitope.store.tables import incidents, labels, samples, scans

CALL_WINDOWS = pl.Schema({"program": pl.String, "calls": pl.String})
SENSOR, ID_AT_SENSOR = "sensor", "id_at_sensor"  # the evidence that a hub adds
LABELLED_ID = func.substr(labels.c.urgency, filing.URGENCY_DIGITS + 1)


def record_scan(db: Connection, scan: str, inputs: Sequence[Path], benign: pl.DataFrame) -> None:
    put(db, scans, id=scan, inputs=[str(path.resolve()) for path in inputs], benign_flows=packed(benign))


def record(db: Connection, scan: str, found: Sequence[Incident], flows: Mapping[str, pl.DataFrame]) -> None:
    """An incident that is stored already keeps its verdict, which is also set on the one given."""
    _store(db, scan, found, ((each.id, packed(flows[each.id])) for each in found if each.id in flows))
    outbox.add(db, "incident", (each.id for each in found))


def receive(db: Connection, sensor: str, found: Sequence[Incident], sampled: Mapping[str, str]) -> None:
    """At a hub. An incident with a verdict stays as it was judged, or its sensor could rewrite the blocklist."""
    if found:
        judged = _among(db, (each.id for each in found), incidents.c.status != Status.OPEN)
        found = [each for each in found if each.id not in judged]
        scan = filing.FROM_SENSOR + sensor
        put(db, scans, id=scan, inputs=[], benign_flows=b"")
        _store(db, scan, found, ((each.id, sampled[each.id].encode()) for each in found if sampled[each.id]))


def _store(db: Connection, scan: str, found: Sequence[Incident], sampled: Iterable[tuple[str, bytes]]) -> None:
    filing.file(db, found, scan)
    for batch in map(dict, in_batches(sampled)):
        db.execute(samples.delete().where(samples.c.incident.in_(batch)))
        db.execute(samples.insert(), [{"incident": name, "flows": content} for name, content in batch.items()])
    hits.record(db, {(by, each.id): count for each in found for by, count in each.signatures.items()})


def with_ids(db: Connection, ids: Iterable[str]) -> Iterator[Incident]:
    """In the order given. Those that are not stored are left out."""
    for batch in in_batches(ids):
        rows = db.execute(select(incidents.c.id, incidents.c.body).where(incidents.c.id.in_(batch)))
        bodies = {row.id: row.body for row in rows}
        yield from (Incident.from_json(bodies[name]) for name in batch if name in bodies)


def _selected(db: Connection, ids: Select[Any]) -> Iterator[Incident]:
    return with_ids(db, db.scalars(ids).all())


def get(db: Connection, start: str) -> Incident:
    return next(with_ids(db, [full_id(db, incidents, start, "incident")]))


def on_shelf(db: Connection, shelf: str) -> Iterator[Incident]:
    return _selected(db, select(incidents.c.id).where(incidents.c.shelf == shelf))


def _among(db: Connection, ids: Iterable[str], condition: ColumnElement[bool]) -> set[str]:
    chosen = select(incidents.c.id).where(condition)
    return {name for batch in in_batches(ids) for name in db.scalars(chosen.where(incidents.c.id.in_(batch)))}


def dismissed_among(db: Connection, ids: Iterable[str]) -> set[str]:
    return _among(db, ids, incidents.c.status == Status.DISMISSED)


def ids_with(db: Connection, *statuses: Status) -> Sequence[str]:
    return db.scalars(select(incidents.c.id).where(incidents.c.status.in_(statuses))).all()


def during(db: Connection, first: datetime, last: datetime, most: int | None = None) -> Iterator[Incident]:
    """Those that overlap a span of time, earliest to end first."""
    overlaps = incidents.c.last_seen >= micros(first), incidents.c.first_seen <= micros(last)
    return _selected(db, select(incidents.c.id).where(*overlaps).order_by(incidents.c.last_seen).limit(most))


def labelled(db: Connection, *conditions: ColumnElement[bool]) -> Iterator[Incident]:
    return _selected(db, select(LABELLED_ID).distinct().where(*conditions))


def matching(db: Connection, suppression: Suppression) -> list[Incident]:
    """Only those with the label of its narrowest part are read."""
    near: ColumnElement[bool]
    if suppression.network and "/" in suppression.network:
        network = ipaddress.ip_network(suppression.network)
        first, last = (filing.label(str(network[end])) for end in (0, -1))
        near = (labels.c.label >= first) & (labels.c.label <= last)
    else:
        narrowest = suppression.network or suppression.domain or suppression.signature or suppression.kind
        near = labels.c.label == filing.label(str(narrowest))
    return sorted(filter(suppression.matches, labelled(db, near)), key=by_urgency)


def set_status(db: Connection, incident: Incident, status: Status, act: Act) -> None:
    if incident.status != status:
        audit.note(db, act, "incident", incident.id, (incident.status, status))
        incident.status = status
        filing.file(db, [incident])
        if ID_AT_SENSOR in incident.evidence:
            rulings.rule(db, str(incident.evidence[SENSOR]), str(incident.evidence[ID_AT_SENSOR]), status)
            rulings.settle(db, incident.id, status)
        elif act.who != outbox.HUB:
            outbox.add(db, "verdict", [incident.id])


def _sample(db: Connection, incident: Incident) -> bytes | None:
    return db.scalar(select(samples.c.flows).where(samples.c.incident == incident.id))


def flows_of(db: Connection, incident: Incident) -> pl.DataFrame:
    return unpacked(None if incident.is_of_host else _sample(db, incident))


def calls_of(db: Connection, incident: Incident) -> pl.DataFrame:
    """The windows of system calls that a host incident has in place of flows."""
    return unpacked(_sample(db, incident), CALL_WINDOWS)


def _of_scan(db: Connection, incident: Incident, column: ColumnElement[Any]) -> Any:
    query = select(column).join_from(scans, incidents, incidents.c.scan == scans.c.id)
    return db.scalar(query.where(incidents.c.id == incident.id))


def scan_of(db: Connection, incident: Incident) -> str:
    return _of_scan(db, incident, scans.c.id)


def inputs_of(db: Connection, incident: Incident) -> list[Path]:
    """The captures that it was found in."""
    return [Path(each) for each in _of_scan(db, incident, scans.c.inputs)]


def flows_around(db: Connection, incident: Incident) -> pl.DataFrame:
    """A sample of its scan's flows that were in no incident."""
    return unpacked(_of_scan(db, incident, scans.c.benign_flows))
