"""Emptying a sensor's outbox. An entry goes only when the hub has said that it is stored."""

import json
import logging
import math
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from epitope.detect.signatures import Standing
from epitope.fleet.link import Link
from epitope.fleet.messages import (
    LARGEST_PUSH,
    LONGEST_NAME,
    LONGEST_REASON,
    MOST_ENTRIES,
    MOST_FIGURES,
    Receipt,
    parsed,
)
from epitope.fleet.pulling import held_version
from epitope.healing.exchange import as_table
from epitope.incidents.model import Incident
from epitope.incidents.terms import Status
from epitope.store import audit, columnar, incidents, outbox, sensors, signatures
from epitope.store.database import reading, transaction
from epitope.wording import printable

ROOM = LARGEST_PUSH - 200_000  # the rest is for health
MOST_SAMPLES = 50  # for one push, since writers wait while they are read
log = logging.getLogger(__name__)


def queue_everything(db: Connection) -> None:
    outbox.reset(db, is_open=True)
    own = (each for each in signatures.every(db) if each.origin != outbox.HUB)
    outbox.add(db, "signature", (each.id for each in own if each.standing == Standing.ACTIVE))
    outbox.add(db, "incident", incidents.ids_with(db, Status.OPEN))
    outbox.add(db, "verdict", incidents.ids_with(db, Status.CONFIRMED, Status.DISMISSED))


def incident_body(incident: Incident, sample: str) -> dict[str, Any]:
    fields = incident.to_stored()
    fields["traffic"] |= {"start": fields.pop("first_seen"), "end": fields.pop("last_seen")}
    fields["evidence"] = {name: value for name, value in incident.evidence.items() if _is_figure(value)}
    return {"incident": fields, "sample": sample}


def _is_figure(value: object) -> bool:
    return isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))


def _decision(db: Connection, subject: str) -> dict[str, str]:
    [last] = audit.entries(db, subject, most=1)
    return {"who": last.who[:LONGEST_REASON], "why": last.why[:LONGEST_REASON]}


def _body(db: Connection, entry: outbox.Entry) -> dict[str, Any] | None:
    """The present state of what it names, if that is still worth telling."""
    if entry.topic == "signature":
        signature = signatures.get(db, entry.subject)
        if signature.standing not in (Standing.ACTIVE, Standing.RETIRED):
            return None
        own = {"standing": signature.standing, "learned_from": signature.learned_from}
        return {"signature": as_table(signature)} | own | _decision(db, signature.id)
    incident = incidents.get(db, entry.subject)
    sample = columnar.to_text(
        incidents.calls_of(db, incident) if incident.is_of_host else incidents.flows_of(db, incident)
    )
    return incident_body(incident, sample) | (
        {"verdict": _decision(db, incident.id)} if entry.topic == "verdict" else {}
    )


def _sendable(value: Any) -> Any:
    """JSON has no place for bytes that were not UTF-8, and one would have the whole push refused."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def _batch(db: Connection) -> Iterator[tuple[int, dict[str, Any] | None]]:
    room, samples = ROOM, 0
    for entry in outbox.oldest(db, MOST_ENTRIES):
        body = _body(db, entry)
        sent = body and _sendable({"number": entry.number, "topic": entry.topic, "body": body})
        if (size := len(json.dumps(sent)) + 2) > ROOM:
            log.warning("%s is too large to send to the hub", entry.subject)
            sent, size = None, 0
        room, samples = room - size, samples + bool(body and body.get("sample"))
        if room < 0 or samples > MOST_SAMPLES:
            return
        yield entry.number, sent


def _health(db: Connection, waiting: int) -> dict[str, sensors.Figure]:
    """The figures of whatever is watching traffic for this state, if it still reports."""
    latest = max((each for each in sensors.every(db) if not each.is_silent), key=lambda each: each.at, default=None)
    figures = ((name, value) for name, value in (latest.figures if latest else {}).items() if _is_figure(value))
    kept = {
        name[:LONGEST_NAME]: value[:LONGEST_NAME] if isinstance(value, str) else value
        for name, value in islice(figures, MOST_FIGURES - 2)
    }
    return _sendable(kept | {"watching": "yes" if latest else "no", "outbox": waiting})


def push(folder: Path, link: Link) -> tuple[Receipt, int]:
    """One batch. Also returns how many entries it left waiting."""
    with reading(folder) as db:
        is_open = outbox.is_open(db)
    if not is_open:  # the database was restored from before its enrolment
        with transaction(folder) as db:
            queue_everything(db)
    with reading(folder) as db:
        batch = dict(_batch(db))
        waiting = outbox.size(db) - len(batch)
        content = {"health": _health(db, waiting), "bundle": held_version(db)}
    body = json.dumps(content | {"entries": list(filter(None, batch.values()))}).encode()
    receipt = parsed(Receipt, link.ask("push", body), "the hub's answer")
    for refusal in receipt.refusals:
        log.warning("the hub refused an entry: %s", printable(refusal))
    if batch:
        with transaction(folder) as db:
            outbox.remove_through(db, max(batch))
    return receipt, waiting
