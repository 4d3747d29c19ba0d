"""Stored incidents, each with a sample of its flows, and the scans that found them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl
from sqlalchemy import Connection, select

from epitope.incidents.model import Incident, by_urgency
from epitope.incidents.terms import Status
from epitope.store.rows import full_id, packed, put, unpacked
from epitope.store.tables import hits, incidents, scans


def record_scan(db: Connection, scan: str, inputs: Sequence[Path], benign: pl.DataFrame) -> None:
    put(db, scans, id=scan, inputs=[str(path.resolve()) for path in inputs], benign_flows=packed(benign))


def record(db: Connection, scan: str, found: Sequence[Incident], samples: Mapping[str, pl.DataFrame]) -> None:
    """An incident that is stored already keeps its verdict, which is also set on the one given."""
    for incident in found:
        incident.status = Status(
            db.scalar(select(incidents.c.status).where(incidents.c.id == incident.id)) or Status.OPEN
        )
        flows = {"flows": packed(samples[incident.id])} if incident.id in samples else {}
        row = {"scan": scan, "status": incident.status, "severity": incident.severity.rank, "body": incident.to_json()}
        put(db, incidents, id=incident.id, **row, **flows)
        for signature, count in incident.signatures.items():
            put(db, hits, by=signature, incident=incident.id, count=count)


def _incident(body: dict[str, object], status: str) -> Incident:
    return replace(Incident.from_json(body), status=Status(status))


def with_status(db: Connection, *statuses: Status) -> list[Incident]:
    rows = db.execute(select(incidents.c.body, incidents.c.status).where(incidents.c.status.in_(statuses)))
    return sorted((_incident(*row) for row in rows), key=by_urgency)


def get(db: Connection, start: str) -> Incident:
    wanted = incidents.c.id == full_id(db, incidents, start, "incident")
    return _incident(*db.execute(select(incidents.c.body, incidents.c.status).where(wanted)).one())


def set_status(db: Connection, incident: Incident, status: Status) -> None:
    incident.status = status
    db.execute(incidents.update().where(incidents.c.id == incident.id).values(status=status))


def flows_of(db: Connection, incident: Incident) -> pl.DataFrame:
    return unpacked(db.scalar(select(incidents.c.flows).where(incidents.c.id == incident.id)))


def scan_of(db: Connection, incident: Incident) -> tuple[list[Path], pl.DataFrame]:
    """The files that were scanned, and a sample of their flows that were in no incident."""
    query = select(scans.c.inputs, scans.c.benign_flows).join(incidents, incidents.c.scan == scans.c.id)
    inputs, benign = db.execute(query.where(incidents.c.id == incident.id)).one()
    return [Path(each) for each in inputs], unpacked(benign)
