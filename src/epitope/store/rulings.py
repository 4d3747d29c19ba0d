"""What sensors ask of a hub, and the verdicts that it has given on their incidents."""

from dataclasses import asdict, dataclass

from sqlalchemy import Connection, select

from epitope.store.rows import count_of, next_number, put
from epitope.store.tables import petitions, rulings

VERSION = "bundle"


@dataclass(frozen=True)
class Petition:
    sensor: str
    subject: str  # a signature's id, or an incident's at the hub
    wanted: str  # a standing or a status
    who: str  # as the sensor tells it
    why: str
    at: int


def version(db: Connection) -> int:
    """Of the bundles that this state would publish."""
    return count_of(db, VERSION)


def new_version(db: Connection) -> int:
    return next_number(db, VERSION)


def ask(db: Connection, petition: Petition) -> None:
    put(db, petitions, **asdict(petition))


def withdraw(db: Connection, sensor: str, subject: str) -> None:
    db.execute(petitions.delete().where(petitions.c.sensor == sensor, petitions.c.subject == subject))


def settle(db: Connection, subject: str, outcome: str) -> None:
    """Whoever asked for what has just happened need wait no longer."""
    db.execute(petitions.delete().where(petitions.c.subject == subject, petitions.c.wanted == outcome))


def waiting(db: Connection, most: int | None, sensor: str | None = None, subject: str | None = None) -> list[Petition]:
    query = select(petitions).order_by(petitions.c.at, petitions.c.subject).limit(most)
    given = {"sensor": sensor, "subject": subject}
    return [Petition(*row) for row in db.execute(query.filter_by(**{k: v for k, v in given.items() if v is not None}))]


def rule(db: Connection, sensor: str, incident: str, status: str) -> None:
    """`incident` is its id at the sensor."""
    put(db, rulings, sensor=sensor, incident=incident, status=status, version=new_version(db))


def since(db: Connection, sensor: str, version: int) -> dict[str, str]:
    query = select(rulings).where(rulings.c.sensor == sensor, rulings.c.version > version)
    return {row.incident: row.status for row in db.execute(query.order_by(rulings.c.version))}
