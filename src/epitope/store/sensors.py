"""The latest figures that each sensor reported about itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, select

from epitope.store.rows import micros, put, time_of
from epitope.store.tables import sensors

SILENT_AFTER = timedelta(minutes=2)
Figure = int | float | str | None


@dataclass(frozen=True)
class Health:
    name: str
    at: datetime
    figures: dict[str, Figure]
    is_silent: bool


def report(db: Connection, name: str, figures: Mapping[str, Figure]) -> None:
    put(db, sensors, name=name, at=micros(datetime.now(UTC)), figures=dict(figures))


def every(db: Connection) -> list[Health]:
    heard_since = micros(datetime.now(UTC) - SILENT_AFTER)
    rows = db.execute(select(sensors).order_by(sensors.c.name))
    return [Health(name, time_of(at), figures, at < heard_since) for name, at, figures in rows]


def has_reported(db: Connection, name: str, within: timedelta) -> bool:
    at = db.scalar(select(sensors.c.at).where(sensors.c.name == name))
    return at is not None and timedelta(0) <= datetime.now(UTC) - time_of(at) < within
