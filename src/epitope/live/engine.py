"""The engine for traffic that never ends: it concludes again and again, forgets, and changes what it knows."""

import sys
from collections import Counter, deque
from dataclasses import replace
from datetime import datetime, timedelta
from statistics import median_low

import polars as pl

from epitope.detect.anomalies import OUTLIERS
from epitope.detect.baseline import Baseline
from epitope.detect.learned import HITS, WINDOWED_HITS
from epitope.detect.samples import RecentFlows
from epitope.detect.windows import count_all
from epitope.engine import Engine, Knowledge, Verdict
from epitope.flows.schema import Batch
from epitope.incidents.model import Incident
from epitope.incidents.terms import Stage
from epitope.settings import Settings

col = pl.col
CLOCK_BATCHES = 5  # the median of their times is the present, so that a stray timestamp cannot age everything
FAMILIARITY_FLOWS = 10_000
MODEL_SPAN = timedelta(minutes=1)  # of flows at once, for a model that looks across them
EXAMINED_AGAIN = 1.25  # times the flows that an anomaly had when last examined


class LiveEngine(Engine):
    _rows_in_memory = sys.maxsize  # `forget` bounds the counts, and none go to disk
    _for_reports = ()

    def __init__(self, settings: Settings, knowledge: Knowledge) -> None:
        super().__init__(settings, knowledge)
        self.samples = RecentFlows(self)
        self.fresh = RecentFlows(self)  # the flows since the last `forget`
        self.fresh_since: datetime | None = None  # the time of the earliest record since then
        self.limits: Counter[str] = Counter()
        self._times: deque[datetime] = deque(maxlen=CLOCK_BATCHES)
        self._examined: dict[str, Incident] = {}
        self._model_since: datetime | None = None

    @property
    def now(self) -> datetime | None:
        """In record time."""
        return median_low(self._times) if self._times else None

    @property
    def is_crowded(self) -> bool:
        return any(window.rows > 2 * self._settings.watch.most_counts for window in self.windows.values())

    def _wire(self, settings: Settings, knowledge: Knowledge) -> None:
        super()._wire(settings, knowledge)
        self._compares_with_itself = False  # the warm-up gives it a real baseline

    def follow(self, settings: Settings, knowledge: Knowledge) -> None:
        """Take new settings and knowledge, and keep the counts that still mean the same."""
        old = self._knowledge
        self.release_model()
        self._wire(settings, knowledge)
        standings = {each.id: each.standing for each in old.signatures}
        unchanged = [each.id for each in knowledge.signatures if standings.get(each.id) == each.standing]
        for tally in self.windows.keys() & {HITS, WINDOWED_HITS}:
            self.windows[tally].keep(col("signature").is_in(pl.Series(unchanged, dtype=pl.String).implode()))
        if old.baseline and knowledge.baseline and old.baseline is not knowledge.baseline:
            self.windows[OUTLIERS].rekey(_renumbered(old.baseline, knowledge.baseline))

    def add(self, batch: Batch) -> None:
        super().add(batch)
        self.fresh.add(batch.flows)
        for stage in set(self.shed) & self.stages.keys() - {Stage.RULES}:
            self.limits[f"flows_shed_by_{stage}"] += len(batch.flows)
        times = [frame["time" if "time" in frame.columns else "end"] for frame in batch.frames.values()]
        if times and len(ordered := pl.concat(times).drop_nulls().sort()):
            self._times.append(ordered[len(ordered) // 2])
            self.fresh_since = min(ordered[0], self.fresh_since or ordered[0])

    def review(self) -> Verdict:
        """All that the remembered traffic shows now."""
        if self._learned:
            self._learned.shadow_sources = {}
        if not self._model_since or not self.now or abs(self.now - self._model_since) >= MODEL_SPAN:
            self.release_model()
        stages = dict(self.stages)
        try:
            return self.conclude()
        finally:
            self.stages = stages  # a baseline that was left out may fit the next traffic

    def release_model(self) -> None:
        """Have the model judge the flows that it still holds."""
        count_all(self.windows.values(), Batch(super()._judged(None)), self._rows_in_memory)
        self._model_since = self.now

    def _judged(self, flows: pl.DataFrame | None) -> dict[str, pl.DataFrame]:
        return {} if flows is None else super()._judged(flows)  # a review is too frequent to end a model's span

    def forget(self) -> None:
        """After `review`, so that every count is judged at least once."""
        watch, self.fresh, self.fresh_since = self._settings.watch, RecentFlows(self), None
        for window in self.windows.values():
            if now := self.now:
                window.keep(col("last") >= now - timedelta(hours=watch.memory_hours))
            self.limits["counts_evicted"] += window.shrink(watch.most_counts)
        if self._compared > FAMILIARITY_FLOWS:
            self._familiar, self._compared = self._familiar * FAMILIARITY_FLOWS // self._compared, FAMILIARITY_FLOWS

    def _examine(self, anomalies: list[Incident], baseline: Baseline) -> None:
        """The second opinions are costly, and an old anomaly's flows may be gone, so they stand until it grows."""
        earlier = {each.id: self._examined[each.id] for each in anomalies if each.id in self._examined}
        standing = {e.id: earlier[e.id] for e in anomalies if e.id in earlier and _is_much_the_same(e, earlier[e.id])}
        due = [each for each in anomalies if each.id not in standing]
        lengths = {each.id: len(each.explanation) for each in due}
        super()._examine(due, baseline)
        for each in anomalies:
            if known := standing.get(each.id):
                each.severity, each.explanation = known.severity, each.explanation + known.explanation
                each.evidence["agreeing"] = known.evidence["agreeing"]
        self._examined = standing | {
            each.id: replace(each, explanation=each.explanation[lengths[each.id] :], evidence=dict(each.evidence))
            for each in due
            if "agreeing" in each.evidence
        }


def _is_much_the_same(anomaly: Incident, examined: Incident) -> bool:
    return anomaly.flows < EXAMINED_AGAIN * examined.flows


def _renumbered(old: Baseline, new: Baseline) -> pl.Expr:
    """Each baseline numbers its services' profiles in its own way. Number 0 is for any service."""
    numbers = {name: number for number, name in enumerate(new.profiles)}
    places = {number: numbers.get(name, 0) for number, name in enumerate(old.profiles)}
    return col("profile").replace(places)
