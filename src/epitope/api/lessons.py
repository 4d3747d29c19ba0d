"""What a confirmed incident teaches: its family, signatures, and a better model."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count

import polars as pl
from sqlalchemy import Connection

from epitope.detect.signatures import Signature, Standing
from epitope.healing.cover import blank, cover
from epitope.healing.vocabulary import FLOWS, Vocabulary, of_calls
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind
from epitope.store import audit, families, incidents, normal, signatures
from epitope.store.audit import Act
from epitope.store.families import Family
from epitope.store.rows import learned_content

UNNAMED = (Kind.ANOMALY, Kind.LEARNED, Kind.RULE, Kind.INDICATOR)


@dataclass(frozen=True)
class Proposal:
    signature: Signature
    is_new: bool
    benign_matches: pl.DataFrame


@dataclass(frozen=True)
class Lesson:
    """All that learning from an incident needs, so that it can go on with the database closed."""

    incident: Incident
    attack: pl.DataFrame
    benign: pl.DataFrame
    vocabulary: Vocabulary
    active: dict[str, Signature]
    families: list[Family]
    family_flows: dict[str, pl.DataFrame]

    def covering(self) -> list[Signature]:
        """The active signatures that already catch it."""
        own = self.incident
        return [each for each in self.active.values() if each.id in own.signatures or each.learned_from == own.id]

    @cached_property
    def family(self) -> Family:
        own, names = self.incident, {each.name for each in self.families}
        name = next((each.name for each in self.families if own.id in each.incidents), None)
        name = name or (own.kind.words if own.kind not in UNNAMED else None) or self._known_family()
        fresh = name is None
        name = name or next(free for number in count(1) if (free := f"new attack {number}") not in names)
        standing = "dropped" if own.covered_by else "new" if fresh else "known"
        return Family(name, standing, [own.id], [] if name in names else self._distinctive())  # type: ignore[arg-type]

    def _known_family(self) -> str | None:
        from epitope.healing.clusters import family_among

        named = [each.describes for each in self.covering()] + [str(self.incident.evidence.get("family", "unknown"))]
        if named[0] != "unknown" or self.vocabulary is not FLOWS:
            return named[0] if named[0] != "unknown" else None
        return family_among(self.family_flows, self.attack, self.benign)

    def _distinctive(self) -> list[str]:
        from epitope.healing.clusters import distinctive

        return distinctive(self.attack, [self.benign, *self.family_flows.values()]) if self.vocabulary is FLOWS else []

    @cached_property
    def signatures(self) -> list[Signature]:
        own = self.incident
        if own.covered_by or self.covering():
            return self.covering()
        like = blank(self.family.name, own.id, techniques=own.techniques)
        known = [each for each in self.active.values() if each.subject == self.vocabulary.subject]
        return [
            self.active.get(each.id, each) for each in cover(self.attack, self.benign, self.vocabulary, like, known)
        ]

    def proposals(self) -> list[Proposal]:
        shown = self.benign if self.vocabulary is FLOWS else None
        return [
            Proposal(
                each, each.id not in self.active, pl.DataFrame() if shown is None else shown.filter(each.matches())
            )
            for each in self.signatures
        ]

    def file_family(self, db: Connection) -> None:
        families.join(db, self.family, incidents.flows_of(db, self.incident))


def lesson_of(db: Connection, incident: Incident) -> Lesson:
    active = {each.id: each for each in signatures.every(db) if each.standing == Standing.ACTIVE}
    if incident.is_of_host:
        from epitope.host.windows import call_candidates

        rows = incidents.calls_of(db, incident), normal.benign_calls(db), of_calls(call_candidates)
    else:
        benign = normal.benign_flows(db, around=incident).filter(~incident.traffic.flows())
        rows = incidents.flows_of(db, incident), benign, FLOWS
    return Lesson(incident, *rows, active, families.every(db), families.samples(db))


def retrain(db: Connection, act: Act) -> None:
    """Bring the state's trained design, if it has one, up to date with the verdicts."""
    if not learned_content(db, "model"):
        return
    from epitope.healing.retrain import retrained
    from epitope.sources.tables.families import NORMAL
    from epitope.store import models

    old, kept = models.get(db), models.rows(db)
    assert old
    judged = families.samples(db) | {NORMAL: normal.cleared_flows(db)}
    # A model that learned from a verdict since withdrawn is not kept for validating well.
    is_tainted = not set(old.provenance.get("verdicts", ())) <= set(verdicts := _verdicts(db))
    model, outcome = retrained(
        old, kept, {name: each for name, each in judged.items() if len(each)}, verdicts, is_tainted
    )
    if model is not old:
        models.save(db, model)
    audit.note(
        db,
        Act(audit.AUTOMATIC, f"{act.why}; {outcome}"),
        "state",
        "model",
        ("", "kept" if model is old else "replaced"),
    )


def _verdicts(db: Connection) -> list[str]:
    confirmed = (f"confirmed {name}" for family in families.every(db) for name in family.incidents)
    return sorted([*confirmed, *(f"dismissed {name}" for name in normal.cleared_incidents(db))])
