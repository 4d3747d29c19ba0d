"""Scores from the executors, a run of files to a task, joined into one file in the order of the input."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from epitope.api.score import Scorer
from epitope.designs.trained import TrainedDesign, load_model
from epitope.detect.baseline import Baseline
from epitope.detect.signatures import Signature, Standing
from epitope.errors import EpitopeError
from epitope.files import naming_errors, replacing
from epitope.flows.files import TIME_FORMAT, spreadsheet_safe
from epitope.flows.schema import Batch
from epitope.settings import Settings
from epitope.sources.account import Account
from epitope.sources.inputs import Input, Paths, Progress, protect
from epitope.sources.tables.flow_rows import looks_across_flows
from epitope.sources.tables.rows import Rows
from epitope.spark import voting
from epitope.spark.cluster import Cluster, Sizes, connected, for_executors, fresh_folder, refuse_standard_input
from epitope.spark.pieces import runs, size_of
from epitope.spark.shares import Reading, consume_shares
from epitope.spark.shelves import frames, shelving
from epitope.spark.urls import taking_urls

if TYPE_CHECKING:
    from epitope.api.state import State

log = logging.getLogger(__name__)
Judge = Baseline | TrainedDesign


@dataclass
class Lane:
    """A share's flows, with what scoring asks of `Rows` and of its `Source`."""

    name: str
    shelf: Path
    account: Account = field(default_factory=Account)
    is_traffic = True

    def __str__(self) -> str:
        return self.name

    def as_traffic(self) -> Self:
        return self

    def batches(self, *_: object, **__: object) -> Iterator[Batch]:
        return (Batch({"flows": flows.collect()}) for flows in frames(self.shelf, [0]))


Unit = Sequence[Path] | Lane  # what one task scores


class Scored(NamedTuple):
    file: Path
    rows: int
    alarms: int
    warnings: list[str]


@dataclass(frozen=True)
class Judges:
    """The model given, and all that scoring asks of a state, in a form that can travel."""

    given: Judge | None
    own: Sequence[Judge]
    active: Sequence[Signature]
    chosen: Settings

    @classmethod
    def of(cls, model: str | Path | None, state: "State | None", is_traffic: bool) -> Self:
        given: Any = load_model(model, TrainedDesign, Baseline) if model else None
        if not state:
            return cls(given, [], [], Settings())
        active = [each for each in state.signatures() if each.standing == Standing.ACTIVE]
        return cls(given, state.models(is_traffic), active, state.settings())

    def signatures(self) -> Sequence[Signature]:
        return self.active

    def models(self, is_traffic: bool) -> Sequence[Judge]:
        return self.own

    def look_across_rows(self, is_traffic: bool) -> bool:
        designs = [each for each in (self.given, *self.own) if isinstance(each, TrainedDesign)]
        of_flows = any(looks_across_flows(each.layout) for each in designs) or any(each.window for each in self.active)
        return any(each.needs for each in designs) or (is_traffic and of_flows)

    @property
    def vote(self) -> TrainedDesign | None:
        first = next((each for each in (self.given, *self.own) if isinstance(each, TrainedDesign)), None)
        return first if voting.members_of(first) else None

    def with_vote(self, changed: TrainedDesign) -> Self:
        given, own = (
            [changed if each is self.vote else each for each in judges] for judges in ([self.given], self.own)
        )
        return replace(self, given=given[0], own=[each for each in own if each])

    def score(self, unit: Unit, scratch: Path) -> Scored:
        source = unit if isinstance(unit, Lane) else Rows(unit)
        path, rows, alarms = fresh_folder(scratch) / "scores.csv", 0, 0
        with replacing(path) as file:
            for scored in Scorer(source, self.given, self).frames(self.chosen):  # type: ignore[arg-type]
                spreadsheet_safe(scored).write_csv(file, include_header=not rows, datetime_format=TIME_FORMAT)
                rows, alarms = rows + len(scored), alarms + int(scored["attack"].sum())
        return Scored(path, rows, alarms, source.account.warnings if rows else [])


def _by_members(cluster: Cluster, judges: Judges, vote: TrainedDesign, units: Sequence[Unit]) -> list[Scored]:
    scratch, count = cluster.scratch, len(voting.members_of(vote))
    shared = cluster.session.sparkContext.broadcast(judges)

    def ask(unit: Unit) -> Path:
        folder = fresh_folder(scratch)
        shared.value.with_vote(voting.shelving_rows(shared.value.vote, folder)).score(unit, scratch)
        return folder

    def answer(job: tuple[Path, int]) -> Path:
        return voting.answer(voting.members_of(shared.value.vote)[job[1]], job[0], scratch)

    def count_votes(job: tuple[Unit, list[Path]]) -> Scored:
        return shared.value.with_vote(voting.with_answers(shared.value.vote, job[1])).score(job[0], scratch)

    answers = cluster.map(answer, [(folder, member) for folder in cluster.map(ask, units) for member in range(count)])
    scored = cluster.map(count_votes, [(unit, answers[at * count :][:count]) for at, unit in enumerate(units)])
    shared.destroy()
    return scored


def score_units(cluster: Cluster, judges: Judges, units: Sequence[Unit], out: Path) -> tuple[int, int]:
    """Returns the numbers of rows and of alarms. With no rows, it writes nothing."""
    if vote := judges.vote:
        parts = _by_members(cluster, judges, vote, units)
    else:
        parts = cluster.map(partial(judges.score, scratch=cluster.scratch), units)
    for warning in dict.fromkeys(warning for part in parts for warning in part.warnings):
        log.warning("%s", warning)
    if filled := [part for part in parts if part.rows]:
        with replacing(out) as file:
            for part in filled:
                with naming_errors(part.file), part.file.open("rb") as scores:
                    header = scores.readline()
                    file.write(header if part is filled[0] else b"")
                    shutil.copyfileobj(scores, file)
    return sum(part.rows for part in parts), sum(part.alarms for part in parts)


def _shelve_flows(name: str, scratch: Path, share: int, batches: Iterator[Batch]) -> Lane:
    with shelving(shelf := fresh_folder(scratch) / "flows") as put:
        for batch in batches:
            put(0, batch.flows)
    return Lane(name, shelf)


@taking_urls("out")
def score(
    master: str,
    inputs: Paths,
    out: str | Path,
    *,
    model: str | Path | None = None,
    state: "State | None" = None,
    progress: Progress | None = None,
    sizes: Sizes | None = None,
) -> tuple[int, int]:
    """As `epitope.score`. The flows of traffic come in another order."""
    refuse_standard_input(inputs)
    source, sizes = Rows(inputs), sizes or Sizes()
    protect(out, [*source.inputs, *([Input(Path(model))] if model else [])])
    judges, files = Judges.of(model, state, source.is_traffic), for_executors(source.inputs)
    total = sum(map(size_of, files))
    with connected(master) as cluster:
        units: Sequence[Unit]
        if judges.look_across_rows(source.is_traffic):
            units = [files]
        elif source.is_traffic:
            reading, shelve = (
                Reading(judges.chosen, flows_only=True),
                partial(_shelve_flows, str(source), cluster.scratch),
            )
            units = consume_shares(cluster, source.as_traffic(), reading, sizes, shelve)
        else:
            units = runs(files, sizes.piece_bytes)
        rows, alarms = score_units(cluster, judges, units, Path(out))
    if progress:
        progress(total, total)
    if not rows:
        raise EpitopeError(f"{source}: there are no rows")
    return rows, alarms
