"""Stored signatures. `save` is the only writer, so every change of standing reaches the audit trail."""

from dataclasses import replace

from sqlalchemy import Connection, select

from epitope.detect.signatures import Signature, Standing
from epitope.errors import EpitopeError
from epitope.store import audit, hits, outbox, rulings
from epitope.store.audit import AUTOMATIC, Act
from epitope.store.rows import full_id, put
from epitope.store.tables import signatures


def every(db: Connection) -> list[Signature]:
    counts = hits.totals(db)
    rows = db.execute(select(signatures).order_by(signatures.c.id))
    return [replace(Signature.from_json(body), hits=counts[name]) for name, body in rows]


def _stored(db: Connection, name: str) -> Signature | None:
    body = db.scalar(select(signatures.c.body).where(signatures.c.id == name))
    return Signature.from_json(body) if body else None


def get(db: Connection, start: str) -> Signature:
    name = full_id(db, signatures, "sig-" + start.removeprefix("sig-"), "signature")
    signature = _stored(db, name)
    assert signature
    return replace(signature, hits=hits.totals(db)[name])


def save(db: Connection, signature: Signature, act: Act) -> Signature:
    old = _stored(db, signature.id)
    put(db, signatures, id=signature.id, body=signature.to_json())
    if not old or old.standing != signature.standing:
        change = old.standing if old else "", signature.standing
        audit.note(db, act, "signature", signature.id, change, earlier_note=old.note if old else "")
        rulings.new_version(db)
        rulings.settle(db, signature.id, signature.standing)
        if _is_news_to_hub(signature, act):
            outbox.add(db, "signature", [signature.id])
    return signature


def _is_news_to_hub(signature: Signature, act: Act) -> bool:
    """Disuse on one network says nothing about the others."""
    if signature.standing == Standing.RETIRED:
        return act.who not in (outbox.HUB, AUTOMATIC)
    return signature.standing == Standing.ACTIVE and not act.who == signature.origin == outbox.HUB


def move(db: Connection, signature: Signature, standing: Standing, act: Act) -> Signature:
    """Give it another standing. The reason becomes its note."""
    if signature.standing == standing:
        return signature
    return save(db, replace(signature, standing=standing, note=act.why), act)


def roll_back(db: Connection, signature: Signature, act: Act) -> Signature:
    """Return it to the standing, and the note, that it had before its last change."""
    last = audit.entries(db, signature.id, most=1)
    if not last or not last[0].before:
        raise EpitopeError(f"{signature.id}: it has always been {signature.standing}, so there is nothing to roll back")
    return save(db, replace(signature, standing=Standing(last[0].before), note=last[0].details["earlier_note"]), act)
