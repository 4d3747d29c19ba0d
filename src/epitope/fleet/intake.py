"""Storing what a sensor pushes, exactly once: its entries and the number of the last go in one transaction."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

from sqlalchemy import Connection

from epitope.detect.signatures import Signature, Standing
from epitope.errors import EpitopeError
from epitope.fleet.hub import admitted
from epitope.fleet.messages import LONGEST_REASON, Decision, Entry, IncidentEntry, Push, Receipt, SignatureEntry, parsed
from epitope.fleet.signatures import received_signature
from epitope.healing.validate import LEAST_TEST_FLOWS, Judge
from epitope.incidents.terms import Status
from epitope.store import incidents, members, normal, rulings, sensors, signatures
from epitope.store.audit import Act
from epitope.store.commits import SharedCommits
from epitope.store.database import reading
from epitope.store.rows import micros
from epitope.wording import printable

MOST_SIGNATURES = 200  # from one sensor, not counting retired ones
HEALTH_EVERY = timedelta(seconds=15)


def id_at_hub(sensor: str, own_id: str) -> str:
    """No sensor can name, and so overwrite, another's incident."""
    return hashlib.sha256(f"{sensor} {own_id}".encode()).hexdigest()[:20]


class _Delivery:
    def __init__(self, db: Connection, sensor: str) -> None:
        self._db, self._sensor, self._origin = db, sensor, f"sensor {sensor}"
        self.refusals: list[str] = []

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except EpitopeError as error:
            self.refusals.append(printable(str(error))[:LONGEST_REASON])

    def store(self, entries: list[Entry]) -> None:
        told: list[IncidentEntry] = []
        for entry in entries:
            with self._refusing():
                if entry.topic == "signature":
                    self._signature(parsed(SignatureEntry, entry.body, "a signature"))
                else:
                    told.append(parsed(IncidentEntry, entry.body, "an incident"))
        self._incidents(told)

    def _incidents(self, told: list[IncidentEntry]) -> None:
        verdicts: dict[str, tuple[Status, Decision]] = {}
        for entry in told:
            incident = entry.incident
            incident.evidence |= {incidents.SENSOR: self._sensor, incidents.ID_AT_SENSOR: incident.id}
            incident.id = id_at_hub(self._sensor, incident.id)
            if entry.verdict:
                verdicts[incident.id] = incident.status, entry.verdict
        found = {each.incident.id: each.incident for each in told}
        incidents.receive(self._db, self._sensor, list(found.values()), {e.incident.id: e.sample for e in told})
        for stored in incidents.with_ids(self._db, verdicts):
            self._petition(stored.id, stored.status, *verdicts[stored.id])

    def _petition(self, subject: str, present: str, wanted: str, by: Decision) -> None:
        if present == wanted:
            rulings.withdraw(self._db, self._sensor, subject)
        else:
            now = micros(datetime.now(UTC))
            rulings.ask(self._db, rulings.Petition(self._sensor, subject, str(wanted), by.who, by.why, now))

    @cached_property
    def _known(self) -> dict[str, Signature]:
        return {each.id: each for each in signatures.every(self._db)}

    @cached_property
    def _judge(self) -> Judge | None:
        """A hub that sees no traffic of its own leaves the testing to the sensors."""
        pool = normal.benign_flows(self._db)
        return Judge(pool, "flows") if len(pool) >= LEAST_TEST_FLOWS else None

    def _signature(self, entry: SignatureEntry) -> None:
        new = received_signature(entry.signature, self._origin)
        old = self._known.get(new.id)
        if old and old.standing in (Standing.ACTIVE, Standing.RETIRED):
            self._petition(old.id, old.standing, entry.standing, entry)
        elif entry.standing == "active":
            own = sum(e.origin == self._origin and e.standing != Standing.RETIRED for e in self._known.values())
            if own >= MOST_SIGNATURES:
                raise EpitopeError(f"{new.id}: the hub has {MOST_SIGNATURES} signatures from this sensor already")
            source = entry.learned_from and id_at_hub(self._sensor, entry.learned_from)
            new = replace(new, learned_from=source, standing=Standing.ACTIVE, note="each sensor tests it before use")
            new = self._judge.adopted(new) if new.subject == "flows" and self._judge else new
            self._known[new.id] = signatures.save(self._db, new, Act(self._origin, entry.why))


def _needless(folder: Path, key: str, push: Push) -> Receipt | None:
    """Most pushes only ask for news, and need no write."""
    with reading(folder) as db:
        member = admitted(db, key)
        if member.bundle == push.bundle and sensors.has_reported(db, member.name, within=HEALTH_EVERY):
            return Receipt(received=member.received, bundle=rulings.version(db))
    return None


def _stored(db: Connection, key: str, push: Push) -> Receipt:
    member = admitted(db, key)
    new = sorted((each for each in push.entries if each.number > member.received), key=lambda each: each.number)
    delivery, received = _Delivery(db, member.name), new[-1].number if new else member.received
    delivery.store(new)
    refusals = delivery.refusals
    tally = {"refused": member.refused + len(refusals), "refusal": refusals[-1]} if refusals else {}
    members.update(db, member.name, received=received, bundle=push.bundle, **tally)
    sensors.report(db, member.name, push.health)
    return Receipt(received=received, bundle=rulings.version(db), refusals=refusals[-10:])


class Intake:
    def __init__(self, folder: Path) -> None:
        self._folder, self._writer = folder, SharedCommits(folder)

    def receive(self, key: str, content: bytes) -> Receipt:
        push = parsed(Push, content, "the push")
        if not push.entries and (receipt := _needless(self._folder, key, push)):
            return receipt
        return self._writer.run(lambda db: _stored(db, key, push))
