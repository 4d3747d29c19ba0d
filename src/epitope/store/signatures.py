"""Stored signatures."""

from dataclasses import replace

from sqlalchemy import Connection, select

from epitope.detect.signatures import Signature, Standing
from epitope.store.rows import full_id, hit_counts, put
from epitope.store.tables import signatures


def every(db: Connection) -> list[Signature]:
    hits = hit_counts(db)
    rows = db.execute(select(signatures).order_by(signatures.c.id))
    return [replace(Signature.from_json(body), hits=hits.get(name, 0)) for name, body in rows]


def get(db: Connection, start: str) -> Signature:
    name = full_id(db, signatures, "sig-" + start.removeprefix("sig-"), "signature")
    return next(signature for signature in every(db) if signature.id == name)


def save(db: Connection, signature: Signature) -> Signature:
    put(db, signatures, id=signature.id, body=signature.to_json())
    return signature


def retire(db: Connection, signature: Signature, why: str) -> Signature:
    return save(db, replace(signature, standing=Standing.RETIRED, note=why))
