"""The engine in three places: counting a share, judging a pile of groups, and concluding on the driver.

Each share's counts are shelved in piles by group. A pile, merged over all shares, holds whole groups, so a detector of
hosts sees all of a host's flows although the lanes divide them.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from epitope.detect.detector import Detector
from epitope.detect.windows import Tally, Window, count_all
from epitope.engine import Engine, Knowledge, StageCounts
from epitope.flows.schema import Batch
from epitope.incidents.model import Incident
from epitope.incidents.terms import Stage
from epitope.settings import Settings
from epitope.spark.cluster import Cluster, fresh_folder
from epitope.spark.samples import ClusterSamples, shelve_samples
from epitope.spark.shelves import frames, shelving

PILES = 256


@dataclass(frozen=True)
class Recipe:
    """Engines made from one recipe have the same windows, in the same order."""

    settings: Settings
    knowledge: Knowledge
    stages: Collection[Stage]


@dataclass
class Counted:
    """All that a share's engine kept: its counters, and where the rest is shelved."""

    folder: Path
    window_rows: Counter[int]
    capped: set[int]
    rows: Counter[str]
    stages: dict[Stage, StageCounts]
    hits: Counter[str]
    totals: dict[str, int]  # the engine's plain counters, by name
    span: list[float]


@dataclass
class Judged:
    findings: list[Incident]
    capped: set[int]
    shadow_sources: dict[str, set[str]]


class ShelvedWindow(Window):
    """It fills from the shares' shelves when it is first read."""

    def __init__(self, tally: Tally, cleanup: ExitStack, folders: Sequence[Path], piles: Sequence[int]) -> None:
        super().__init__(tally, cleanup)
        self._unread = (part for folder in folders for part in frames(folder / "counts", piles))

    def read(self, least_weight: float = 0) -> Iterator[pl.DataFrame]:
        for part in self._unread:
            self.add(part.collect(engine="in-memory"))
            count_all([self], Batch())  # which spills what is too much
        return super().read(least_weight)


class _SharedEngine(Engine):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe.settings, recipe.knowledge, recipe.stages)

    @property
    def _capped(self) -> set[int]:
        return {number for number, window in enumerate(self.windows.values()) if window.was_capped}

    def _open(self, folders: Sequence[Path], tallies: Collection[Tally], piles: Sequence[int]) -> None:
        for number, tally in enumerate(self.windows):
            if tally in tallies:
                self.windows[tally] = ShelvedWindow(tally, self, folders, [number * PILES + pile for pile in piles])


class CountingEngine(_SharedEngine):
    def count(self, batches: Iterable[Batch], scratch: Path, piles: int) -> Counted:
        folder, window_rows = fresh_folder(scratch), Counter[int]()
        with shelving(folder / "matches") as put:
            for batch in batches:
                self.add(batch)
                if "match" in batch.frames:
                    put(0, batch.frames["match"])
        with shelving(folder / "counts") as put:
            for number, (tally, window) in enumerate(self.windows.items()):
                for counts in window.read():
                    window_rows[number] += len(counts)
                    piled = counts.with_columns(pile=pl.struct(tally.by).hash() % piles)
                    for (pile,), part in piled.partition_by("pile", as_dict=True, include_key=False).items():
                        put(number * PILES + pile, part)
        shelve_samples(self.samples, folder / "flows")
        totals = {name: value for name, value in vars(self).items() if type(value) is int}
        return Counted(folder, window_rows, self._capped, self.rows, self.stages, self._hits, totals, self._span)


class _JudgingEngine(_SharedEngine):
    def judge(self, stage: Stage, folders: Sequence[Path], rows: Counter[str], pile: int) -> Judged:
        detectors, self.rows = self._detectors[stage], rows
        self._open(folders, self.windows, range(PILES))  # a detector may ask for any host's name
        self._open(folders, [each.tally for each in detectors], [pile])
        return Judged(list(self._judge(detectors)), self._capped, self._learned.shadow_sources if self._learned else {})


def _judge_pile(recipe: Recipe, stage: Stage, folders: Sequence[Path], rows: Counter[str], pile: int) -> Judged:
    with _JudgingEngine(recipe) as engine:
        return engine.judge(stage, folders, rows, pile)


class DriverEngine(_SharedEngine):
    """It takes no traffic, only what the shares counted."""

    def __init__(self, recipe: Recipe, cluster: Cluster, driver_rows: int) -> None:
        super().__init__(recipe)
        self.recipe = replace(recipe, knowledge=replace(recipe.knowledge, defences=None, suppressions=()))
        self.piles = min(2 * cluster.cores, PILES)
        self._cluster, self._driver_rows = cluster, driver_rows
        self._folders: list[Path] = []
        self._window_rows: Counter[Tally] = Counter()

    def add(self, batch: Batch) -> None:
        """The executors have counted it."""

    def gather(self, shares: Sequence[Counted]) -> None:
        self._folders, tallies = [share.folder for share in shares], list(self.windows)
        self._open(self._folders, self.windows, range(PILES))
        if shares:
            self.samples = ClusterSamples(self._cluster, [folder / "flows" for folder in self._folders])
        for share in shares:
            self._window_rows.update({tallies[number]: rows for number, rows in share.window_rows.items()})
            self._mark(share.capped)
            self.rows.update(share.rows)
            self._hits.update(share.hits)
            for name, count in share.totals.items():
                setattr(self, name, getattr(self, name) + count)
            self._span = [min(span), max(span)] if (span := self._span + share.span) else []
            for stage, counts in share.stages.items():
                both = zip(vars(self.stages[stage]).values(), vars(counts).values(), strict=True)
                self.stages[stage] = StageCounts(*(ours + theirs for ours, theirs in both))

    def matches(self) -> Iterator[Batch]:
        parts = (part for folder in self._folders for part in frames(folder / "matches", [0]))
        return (Batch({"match": part.collect()}) for part in parts)

    def _mark(self, capped: set[int]) -> None:
        for number, window in enumerate(self.windows.values()):
            window.was_capped |= number in capped

    def _judge(self, detectors: Sequence[Detector]) -> Iterator[Incident]:
        if sum(self._window_rows[tally] for tally in {each.tally for each in detectors}) <= self._driver_rows:
            yield from super()._judge(detectors)
            return
        stage = next(stage for stage, own in self._detectors.items() if own is detectors)
        task = partial(_judge_pile, self.recipe, stage, self._folders, self.rows)
        for judged in self._cluster.map(task, range(self.piles)):
            self._mark(judged.capped)
            if self._learned:
                for name, sources in judged.shadow_sources.items():
                    self._learned.shadow_sources.setdefault(name, set()).update(sources)
            yield from judged.findings
