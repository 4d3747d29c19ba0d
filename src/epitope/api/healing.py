"""Healing with no person: what `scan --heal` and a live sensor do with each stretch of traffic."""

from collections.abc import Collection, Mapping, Sequence

import polars as pl
from sqlalchemy import Connection

from epitope.api.lessons import lesson_of
from epitope.detect.confirmation import CONFIRMED_BY
from epitope.detect.signatures import Standing
from epitope.healing import lifecycle
from epitope.healing.lifecycle import Stretch
from epitope.incidents.model import Incident
from epitope.incidents.terms import Status
from epitope.settings import Healing
from epitope.store import signatures
from epitope.store.audit import AUTOMATIC, Act

MOST_LESSONS = 5  # from one stretch


def serve(
    db: Connection,
    stretch: Stretch,
    hits: Mapping[str, int],
    shadow_sources: Mapping[str, Collection[str]],
    settings: Healing,
) -> list[str]:
    """`hits` has every signature that ran. Returns what changed, in words."""
    news = []
    for old in signatures.every(db):
        if old.id in hits and old.standing in (Standing.SHADOW, Standing.ACTIVE):
            new = lifecycle.after(old, stretch, hits[old.id], shadow_sources.get(old.id, ()), settings)
            signatures.save(db, new, Act(AUTOMATIC, new.note))
            news += [f"{new.id} is {new.standing}: {new.note}."] * (
                (new.standing, new.note) != (old.standing, old.note)
            )
    return news


def learn(db: Connection, found: Sequence[Incident], now: float, settings: Healing) -> list[str]:
    """From the recorded incidents that independent evidence confirms. They stay open for a person to see."""
    stored, news = signatures.every(db), []
    taken, names = {each.learned_from for each in stored}, {each.id for each in stored}
    serving = [each for each in stored if each.standing == Standing.SHADOW]
    confirmed = (each for each in found if CONFIRMED_BY in each.evidence and each.status == Status.OPEN)
    for incident in [each for each in confirmed if each.id not in taken and not each.covered_by][:MOST_LESSONS]:
        lesson = lesson_of(db, incident)
        if any(_share(lesson.attack, each.matches()) > 0.5 for each in serving):
            continue
        act = Act(AUTOMATIC, f"incident {incident.id} was confirmed by {incident.evidence[CONFIRMED_BY]}")
        for new in (each for each in lesson.signatures if each.id not in names):
            new = signatures.save(db, lifecycle.shadowed(new, incident.actors, now, settings), act)
            serving += [new] * (new.standing == Standing.SHADOW)
            names.add(new.id)
            news.append(f"Learned {new.id} ({new.standing}), since {act.why}: {new.note}.")
    return news


def _share(flows: pl.DataFrame, matches: pl.Expr) -> float:
    return flows.select(matches.mean()).item() or 0
