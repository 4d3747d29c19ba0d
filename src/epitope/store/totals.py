"""Figures about all stored incidents, from their running tallies."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date

from sqlalchemy import Connection, func, select

from epitope.incidents.terms import Severity, Stage, Status
from epitope.store.filing import DAY
from epitope.store.queue import View, shelves
from epitope.store.rows import time_of
from epitope.store.tables import tallies

COUNT = func.sum(tallies.c["count"])


@dataclass(frozen=True)
class Totals:
    views: dict[View, int]
    open: dict[Severity, int]


@dataclass(frozen=True)
class Day:
    """The incidents that began on one day in UTC, without the dismissed ones. Each stage that found one counts it."""

    day: date
    incidents: int
    stages: dict[Stage, int]


def totals(db: Connection) -> Totals:
    rows = db.execute(select(tallies.c.shelf, tallies.c.severity, COUNT).group_by("shelf", "severity")).all()
    views: dict[View, Counter[str]] = defaultdict(Counter)
    for view, own in shelves(db).items():
        for shelf, severity, count in rows:
            views[view][severity] += int(count) * (shelf in own)
    return Totals(
        {view: views[view].total() for view in View}, {each: views[View.OPEN][each] for each in reversed(Severity)}
    )


def latest_days(db: Connection, most: int) -> list[Day]:
    """The last days that had any incidents, oldest first."""
    counted = tallies.c.shelf != Status.DISMISSED, tallies.c["count"] > 0
    days = db.scalars(select(tallies.c.day).where(*counted).distinct().order_by(tallies.c.day.desc()).limit(most)).all()
    query = select(tallies.c.day, tallies.c.stages, COUNT).where(*counted, tallies.c.day >= min(days, default=0))
    incidents: Counter[int] = Counter()
    stages: dict[int, Counter[Stage]] = defaultdict(Counter)
    for day, names, count in db.execute(query.group_by("day", "stages")):
        incidents[day] += int(count)
        stages[day].update({Stage(name): int(count) for name in names.split(",") if name})
    return [Day(time_of(day * DAY).date(), incidents[day], dict(stages[day])) for day in reversed(days)]
