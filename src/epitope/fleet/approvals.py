"""Verdicts and retirements from one sensor, which touch the others only once an analyst agrees."""

import hashlib
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from epitope.api import verdicts
from epitope.api.state import State
from epitope.detect.signatures import Signature, Standing
from epitope.incidents.terms import Status
from epitope.store import audit, incidents, rulings, signatures
from epitope.store.audit import Act
from epitope.store.database import reading, transaction
from epitope.store.rows import NotFoundError, time_of
from epitope.wording import printable

MOST_SHOWN = 100
VERDICTS = {Status.CONFIRMED: verdicts.confirm, Status.DISMISSED: verdicts.dismiss, Status.OPEN: verdicts.reopen}
VERBS = {"confirmed": "confirm", "dismissed": "dismiss", "open": "reopen", "retired": "retire", "active": "restore"}


@dataclass(frozen=True)
class Request:
    id: str  # it changes with what approving would do, so a sensor cannot alter a request that is being read
    sensor: str
    verb: str
    topic: audit.Topic
    subject: str
    title: str
    retires: list[str]
    who: str
    why: str
    at: datetime


def _described(db: Connection, petition: rulings.Petition, stored: list[Signature]) -> Request:
    name, wanted, actors = petition.subject, petition.wanted, []
    topic: audit.Topic = "incident" if wanted in VERDICTS else "signature"
    if topic == "incident":
        incident = incidents.get(db, name)
        title, actors = incident.title, [incident.kind, *incident.actors, *incident.targets]
        refuted = verdicts.refuted_by(incident, stored) if wanted != Status.CONFIRMED else []
        doomed = [each for each in refuted if wanted == Status.DISMISSED or each.learned_from == name]
    else:
        [signature] = (each for each in stored if each.id == name)
        title, doomed = signature.describes, [signature] * (wanted == Standing.RETIRED)
    retires = [each.id for each in doomed if each.standing != Standing.RETIRED]
    effect = hashlib.sha256(repr((petition.sensor, wanted, retires, sorted(actors))).encode()).hexdigest()[:16]
    said = petition.who, petition.why, time_of(petition.at)
    return Request(f"{name}.{effect}", petition.sensor, VERBS[wanted], topic, name, title, retires, *said)


def waiting(state: State, sensor: str | None = None) -> list[Request]:
    """The oldest."""
    with reading(state.folder) as db:
        stored = signatures.every(db)
        return [_described(db, each, stored) for each in rulings.waiting(db, MOST_SHOWN, sensor and printable(sensor))]


def _taken(db: Connection, request_id: str) -> tuple[rulings.Petition, Request]:
    stored = signatures.every(db)
    for petition in rulings.waiting(db, None, subject=printable(request_id.partition(".")[0])):
        if (request := _described(db, petition, stored)).id == request_id:
            rulings.withdraw(db, petition.sensor, petition.subject)
            return petition, request
    raise NotFoundError(f"{request_id}: no such request is waiting; it may have changed or been answered")


def _act(state: State, request: Request, why: str) -> Act:
    return Act(state.who, "; ".join(filter(None, (f"sensor {request.sensor} asked to {request.verb} it", why))))


def approve(state: State, request_id: str, why: str = "") -> Request:
    with transaction(state.folder) as db:
        petition, request = _taken(db, request_id)
        act = _act(state, request, why)
        if request.topic == "incident":
            VERDICTS[Status(petition.wanted)](db, incidents.get(db, request.subject), act)
        else:
            signatures.move(db, signatures.get(db, request.subject), Standing(petition.wanted), act)
        return request


def reject(state: State, request_id: str, why: str = "") -> Request:
    """It still stands on the sensor that asked."""
    with transaction(state.folder) as db:
        _, request = _taken(db, request_id)
        audit.note(
            db, _act(state, request, why), "sensor", request.sensor, (f"asked about {request.subject}", "rejected")
        )
        return request
