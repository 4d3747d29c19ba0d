"""Detection as it goes on: batches in, and after each review what has to be written or learned."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime, timedelta

import polars as pl

from epitope.api.scan import BENIGN_SAMPLE
from epitope.engine import Verdict
from epitope.flows.schema import FLOW_SCHEMA, Batch
from epitope.incidents.model import Incident, by_urgency
from epitope.incidents.terms import Kind, Severity
from epitope.live.engine import LiveEngine
from epitope.live.healer import Healer
from epitope.live.ledger import Ledger
from epitope.live.recorder import MOST_SAMPLES_WAITING, Unwritten
from epitope.live.updates import Loaded

log = logging.getLogger(__name__)
LONGER = 2  # times the engine's memory, for which an incident is still known
LONGEST_PROBATION = timedelta(hours=1)


class Watcher:
    """It does no I/O and reads no clock."""

    def __init__(self, loaded: Loaded, earlier: Iterable[Incident] = ()) -> None:
        self.loaded = loaded
        self.engine = LiveEngine(loaded.settings, loaded.knowledge)
        self.ledger, self._silenced, self.healer = Ledger(earlier), Ledger(), Healer()
        self.announced: Counter[str] = Counter()  # by severity
        self._verdict = Verdict([], [])
        self._probation: dict[str, datetime] = {}

    def follow(self, loaded: Loaded) -> None:
        if loaded is not self.loaded:
            self.loaded = loaded
            self.engine.follow(loaded.settings, loaded.knowledge)

    def add(self, batch: Batch) -> None:
        self.engine.add(batch)
        self.healer.add(batch.flows, self.engine.now, is_trusted=not self.engine.shed)

    def review(self, dismissed: Collection[str] = (), is_last: bool = False) -> Unwritten:
        if is_last:
            self.engine.release_model()
        engine, verdict, known = self.engine, self.engine.review(), set(self.ledger.incidents)
        if verdict.notices and not self._verdict.notices:
            log.warning("%s", " ".join(verdict.notices))
        found = verdict.incidents if is_last else self._past_probation(verdict.incidents)
        changes = self.ledger.update(found, engine.fresh_since, dismissed)
        hidden = self._silenced.update(verdict.silenced, engine.fresh_since)
        newly_hidden = {each.id for each in hidden.news}
        self.announced.update(each.severity for each in changes.news)
        self._verdict = replace(verdict, incidents=[self.ledger.incidents[name] for name in changes.ids.values()])
        # An incident is raised from slices, and its flows end later.
        ranked = sorted(self.ledger.incidents.values(), key=by_urgency)
        new = [each for each in ranked if each.id not in known][:MOST_SAMPLES_WAITING]
        samples = engine.samples.of_incidents(new) | self._later_flows([each for each in ranked if each.id in known])
        work = Unwritten(
            {each.id: each for each in changes.changed},
            {each.id: each for each in changes.news},
            {name: flows for name, flows in samples.items() if len(flows)},
            {(by, hidden.ids[name]) for by, name in verdict.suppressed if hidden.ids.get(name) in newly_hidden},
        )
        work.incidents |= {name: self.ledger.incidents[name] for name in work.samples}
        if work.incidents:
            work.benign = self._benign([each for each in ranked if not each.is_aside])
        self._forget()
        return work

    def stretch(self, is_last: bool = False) -> tuple[Verdict, pl.DataFrame] | None:
        """After `review`: what to heal from, if it is time."""
        if not (now := self.engine.now):
            return None
        baseline = self.loaded.knowledge.baseline
        pooled = baseline.flows if baseline and self.loaded.has_pool else 0
        return self.healer.stretch(self._verdict, self.ledger, now, self.loaded.settings.watch, pooled, is_last)

    def _past_probation(self, found: list[Incident]) -> list[Incident]:
        """Judged after every call, random calls look regular now and then. So a low beacon must last."""
        now, faint = self.engine.now, [e for e in found if e.kind == Kind.BEACON and e.severity == Severity.LOW]
        self._probation = {
            each.id: self._probation.get(each.id)
            or each.last_seen + min(each.last_seen - each.first_seen, LONGEST_PROBATION)
            for each in faint
        }
        return [each for each in found if each.id not in self._probation or (now and self._probation[each.id] <= now)]

    def _later_flows(self, ranked: list[Incident]) -> dict[str, pl.DataFrame]:
        since = self.engine.fresh.since()
        going_on = [each for each in ranked if since and each.last_seen >= since]
        return self.engine.fresh.of_incidents(going_on[:MOST_SAMPLES_WAITING])

    def _benign(self, suspect: list[Incident]) -> pl.DataFrame:
        """What `confirm` tests on until the warm-up has given a pool."""
        return FLOW_SCHEMA.to_frame() if self.loaded.has_pool else self.engine.samples.outside(suspect, BENIGN_SAMPLE)

    def _forget(self) -> None:
        self.engine.forget()
        if now := self.engine.now:
            for ledger in (self.ledger, self._silenced):
                ledger.forget(now - LONGER * timedelta(hours=self.loaded.settings.watch.memory_hours))
