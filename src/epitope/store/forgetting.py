"""Deleting incidents and flows: by age, and by host."""

from collections.abc import Sequence
from datetime import datetime

import polars as pl
from sqlalchemy import Connection, exists, select

from epitope.incidents.terms import Status
from epitope.store import families, filing, normal
from epitope.store.incidents import LABELLED_ID
from epitope.store.rows import BATCH, in_batches, micros, packed, unpacked
from epitope.store.tables import hits, incidents, labels, outbox, petitions, samples, scans


def _delete(db: Connection, ids: Sequence[str]) -> int:
    """Signatures and suppressions keep their totals of hits."""
    for batch in in_batches(ids):
        filing.unfile(db, batch)
        for column in (samples.c.incident, hits.c.incident, petitions.c.subject):
            db.execute(column.table.delete().where(column.in_(batch)))
        db.execute(outbox.delete().where(outbox.c.topic.in_(("incident", "verdict")), outbox.c.subject.in_(batch)))
    db.execute(scans.delete().where(~exists().where(incidents.c.scan == scans.c.id)))
    return len(ids)


def oldest(db: Connection, ended_before: datetime | None = None) -> int:
    """Delete one batch. Confirmed incidents stay, since signatures and the blocklist rest on them."""
    query = select(incidents.c.id).where(incidents.c.status != Status.CONFIRMED)
    if ended_before:
        query = query.where(incidents.c.last_seen < micros(ended_before))
    return _delete(db, db.scalars(query.order_by(incidents.c.last_seen).limit(BATCH)).all())


def suppressed_findings(db: Connection, before: datetime) -> None:
    db.execute(hits.delete().where(hits.c.at < micros(before), ~exists().where(incidents.c.id == hits.c.incident)))


def host(db: Connection, address: str) -> int:
    count = _delete(db, db.scalars(select(LABELLED_ID).where(labels.c.label == filing.label(address))).all())
    others = pl.col("src_ip").ne_missing(address) & pl.col("dest_ip").ne_missing(address)
    for key, column in ((samples.c.incident, samples.c.flows), (scans.c.id, scans.c.benign_flows)):
        for name in db.scalars(select(key)).all():
            flows = unpacked(db.scalar(select(column).where(key == name)))
            if len(kept := flows.filter(others)) < len(flows):
                db.execute(key.table.update().where(key == name).values({column: packed(kept)}))
    normal.keep_only(db, others)
    families.keep_only(db, others)
    return count
