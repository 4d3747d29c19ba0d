"""Writing what the sensor finds to the state, aside from detection. What cannot be written waits for the next try."""

import hashlib
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from threading import Lock

import polars as pl

from epitope.api.state import State
from epitope.detect.draws import FLOWS_PER_INCIDENT, drawn
from epitope.detect.spill import detached
from epitope.engine import Verdict
from epitope.errors import EpitopeError
from epitope.files import naming_errors, write_file
from epitope.flows.schema import FLOW_SCHEMA
from epitope.incidents.model import Incident, by_urgency
from epitope.incidents.terms import Status
from epitope.live.tails import Position
from epitope.store import incidents
from epitope.store.database import reading

log = logging.getLogger(__name__)
MOST_WAITING, MOST_SAMPLES_WAITING = 10_000, 200  # incidents
MOST_RESUMED = 200


def _joined(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return detached(drawn(pl.concat(parts).unique("flow_id", keep="last"), FLOWS_PER_INCIDENT)).sort("start", "flow_id")


@dataclass
class Unwritten:
    incidents: dict[str, Incident] = field(default_factory=dict)
    news: dict[str, Incident] = field(default_factory=dict)
    samples: dict[str, pl.DataFrame] = field(default_factory=dict)  # flows to add to those stored
    suppressed: set[tuple[str, str]] = field(default_factory=set)
    benign: pl.DataFrame | None = None
    positions: list[Position] | None = None

    def absorb(self, later: "Unwritten") -> int:
        """Returns the number of incidents that there was no room for."""
        self.incidents |= later.incidents
        self.news |= later.news
        self.suppressed = set([*self.suppressed, *later.suppressed][-MOST_WAITING:])
        for name, flows in later.samples.items():
            self.samples[name] = _joined([self.samples[name], flows]) if name in self.samples else flows
        self.benign = self.benign if later.benign is None else later.benign
        self.positions = self.positions if later.positions is None else later.positions
        ranked = sorted(self.incidents.values(), key=by_urgency)
        self.incidents = {each.id: each for each in ranked[:MOST_WAITING]}
        self.news = {name: each for name, each in self.news.items() if name in self.incidents}
        self.samples = {e.id: self.samples[e.id] for e in ranked[:MOST_SAMPLES_WAITING] if e.id in self.samples}
        return len(ranked) - len(self.incidents)


class Recorder:
    def __init__(self, state: State, sensor: str, announce: Callable[[Sequence[Incident], bool], None]) -> None:
        """`announce` is given the new incidents, and whether they are stored."""
        self._state, self._announce = state, announce
        self._scan = hashlib.sha256(f"watch {sensor}".encode()).hexdigest()[:16]
        self._file = state.folder / "watch" / f"{self._scan}.json"
        self._unwritten, self._adding, self._writing = Unwritten(), Lock(), Lock()
        self._benign = FLOW_SCHEMA.to_frame()
        self._latest: list[str] = []
        self.positions: list[Position] = []
        self.lost = 0
        self._resume()

    def _resume(self) -> None:
        with naming_errors(self._file):
            text = self._file.read_bytes() if self._file.exists() else b'{"positions": [], "incidents": []}'
        try:
            saved = json.loads(text)
            self.positions = [Position(str(mark), int(offset)) for mark, offset in saved["positions"]]
            self._latest = list(map(str, saved["incidents"]))
        except (ValueError, KeyError, TypeError):
            log.warning("%s: damaged, so followed files are read from their start", self._file)

    def earlier_incidents(self) -> list[Incident]:
        """The last run's latest, which may still be going on."""
        return self.stored(self._latest)

    def stored(self, ids: Sequence[str]) -> list[Incident]:
        """With their verdicts, and without those that were pruned."""
        with reading(self._state.folder) as db:
            return list(incidents.with_ids(db, ids))

    def add(self, more: Unwritten) -> None:
        with self._adding:
            self.lost += self._unwritten.absorb(more)

    def write(self) -> None:
        """Incidents first, then the news of them, and last how far the files were read."""
        with self._writing:
            with self._adding:
                work, self._unwritten = self._unwritten, Unwritten()
            try:
                self._store(work)
                self._tell(work, is_stored=True)
                self._save_place(work)
            except EpitopeError:
                self._tell(work, is_stored=False)  # a full disk must not hide an attack
                with self._adding:
                    self.lost += work.absorb(self._unwritten)
                    self._unwritten = work
                raise

    def tell_early(self) -> None:
        """Announce what is waiting, for when the state is known to be busy."""
        with self._adding:
            news, self._unwritten.news = list(self._unwritten.news.values()), {}
        if news:
            self._announce(sorted(news, key=by_urgency), False)

    def _store(self, work: Unwritten) -> None:
        self._benign = self._benign if work.benign is None else work.benign
        if work.incidents or work.suppressed:
            work.incidents = {name: replace(each) for name, each in work.incidents.items()}  # the store sets `status`
            verdict = Verdict(list(work.incidents.values()), sorted(work.suppressed))
            self._state.record(self._scan, [], verdict, self._samples(work), self._benign)

    def _samples(self, work: Unwritten) -> Mapping[str, pl.DataFrame]:
        return {name: _joined([self._state.flows(work.incidents[name]), new]) for name, new in work.samples.items()}

    def _tell(self, work: Unwritten, is_stored: bool) -> None:
        news, work.news = [work.incidents[name] for name in work.news], {}
        if news := [each for each in news if each.status != Status.DISMISSED]:
            self._announce(sorted(news, key=by_urgency), is_stored)

    def _save_place(self, work: Unwritten) -> None:
        latest = [*(name for name in self._latest if name not in work.incidents), *work.incidents][-MOST_RESUMED:]
        positions = self.positions if work.positions is None else work.positions
        if (set(latest), positions) != (set(self._latest), self.positions):
            write_file(self._file, json.dumps({"positions": positions, "incidents": latest}))
        self._latest, self.positions = latest, positions
