"""Who belongs to a fleet, and what its sensors have in common."""

import base64
import secrets
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection

from epitope.api.accounts import check_name, digest_of
from epitope.api.state import State
from epitope.errors import EpitopeError
from epitope.fleet.identity import Identity
from epitope.fleet.messages import Invitation, Welcome
from epitope.incidents.model import Incident
from epitope.incidents.terms import Severity, Status
from epitope.store import audit, members, rulings, sensors
from epitope.store.audit import Act
from epitope.store.database import reading, transaction
from epitope.store.incidents import SENSOR
from epitope.store.members import Member, Membership
from epitope.store.queue import Order, Query, View
from epitope.store.rows import NotFoundError
from epitope.wording import printable

RECENT_INCIDENTS = 2000


class UnknownSecretError(EpitopeError):
    pass


@dataclass(frozen=True)
class Sensor:
    name: str
    standing: str  # invited, reporting, silent or revoked
    health: sensors.Health | None
    is_current: bool  # it has the latest bundle
    refused: int
    refusal: str


@dataclass(frozen=True)
class Actor:
    address: str
    sensors: list[str]
    incidents: int
    severity: Severity
    last_seen: datetime


def admitted(db: Connection, secret: str, membership: Membership = Membership.ENROLLED) -> Member:
    if member := members.holder(db, digest_of(secret), membership):
        return member
    if membership == Membership.INVITED:
        raise UnknownSecretError("that token is unknown, used or expired")
    raise UnknownSecretError("this sensor's key is unknown or revoked")


def sensors_of(incidents: list[Incident]) -> list[str]:
    return sorted({str(each.evidence[SENSOR]) for each in incidents if SENSOR in each.evidence})


class Hub:
    def __init__(self, state: State) -> None:
        self._state, self._folder = state, state.folder

    def invite(self, name: str, lasts: timedelta = timedelta(days=1)) -> str:
        """A token that enrols one sensor, once. It also tells the sensor how to know this hub."""
        check_name(name)
        identity, secret = Identity(self._folder), secrets.token_urlsafe(32)
        invitation = Invitation(secret=secret, hub_key=identity.public_key(), certificate=identity.pin())
        with transaction(self._folder) as db:
            old = members.named(db, name)
            if old and old.membership == Membership.ENROLLED:
                raise EpitopeError(f"{name}: a sensor has that name already; revoke it first")
            members.invite(db, name, digest_of(secret), datetime.now(UTC) + lasts)
            audit.note(db, Act(self._state.who), "sensor", name, (old.membership if old else "", Membership.INVITED))
        return base64.urlsafe_b64encode(invitation.model_dump_json().encode()).decode()

    def member(self, secret: str, membership: Membership = Membership.ENROLLED) -> Member:
        with reading(self._folder) as db:
            return admitted(db, secret, membership)

    def enrol(self, secret: str) -> Welcome:
        self.member(secret, Membership.INVITED)  # so that a stranger never takes the write lock
        key = secrets.token_urlsafe(32)
        with transaction(self._folder) as db:
            name = admitted(db, secret, Membership.INVITED).name
            members.update(db, name, membership=Membership.ENROLLED, digest=digest_of(key))
            audit.note(db, Act(f"sensor {name}"), "sensor", name, (Membership.INVITED, Membership.ENROLLED))
        return Welcome(name=name, key=key)

    def revoke(self, name: str, why: str = "") -> None:
        """End its key, or its invitation. What it has sent stays."""
        with transaction(self._folder) as db:
            if not (member := members.named(db, printable(name))):
                raise NotFoundError(f"{name}: no sensor of this hub has that name")
            members.revoke(db, name)
            audit.note(db, Act(self._state.who, why), "sensor", name, (member.membership, Membership.REVOKED))

    def sensors(self) -> list[Sensor]:
        with reading(self._folder) as db:
            every, version = members.every(db), rulings.version(db)
            reports = {each.name: each for each in sensors.every(db)}
        found = []
        for each in every:
            health, standing = reports.get(each.name), str(each.membership)
            if each.membership == Membership.ENROLLED:
                standing = "reporting" if health and not health.is_silent else "silent"
            found.append(Sensor(each.name, standing, health, each.bundle == version, each.refused, each.refusal))
        return found

    def shared_actors(self) -> list[Actor]:
        """Those that several sensors saw in the newest incidents, the most widely seen first."""
        acts = defaultdict(list)
        for incident in self._state.find(Query(View.ALL, order=Order.NEWEST, limit=RECENT_INCIDENTS)).incidents:
            for address in set(incident.actors) if incident.status != Status.DISMISSED else ():
                acts[address].append(incident)
        actors = (
            Actor(address, names, len(own), max((e.severity for e in own), key=lambda s: s.rank), own[0].last_seen)
            for address, own in acts.items()
            if len(names := sensors_of(own)) > 1
        )
        return sorted(actors, key=lambda each: (-len(each.sensors), -each.severity.rank, each.address))
