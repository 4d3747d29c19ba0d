"""Comparing designs on the same training and test rows, beside two baselines that need no learning."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from epitope.designs.analyser import Analysed
from epitope.designs.columns import Choice, learnable
from epitope.designs.design import Design
from epitope.designs.metrics import Figures
from epitope.designs.splits import Split
from epitope.designs.trained import TrainedDesign
from epitope.designs.training import train
from epitope.models.base import Run
from epitope.models.data import Array
from epitope.models.ensembles import Voters
from epitope.sources.tables.families import ATTACK, NORMAL
from epitope.sources.tables.layouts import Layout

ONE_COLUMN = {"detect": {"part": "select", "features": 1, "model": {"part": "tree", "depth": 4}}}


@dataclass
class Result:
    name: str
    figures: Figures
    train_seconds: float | None = None
    score_seconds: float | None = None
    is_design: bool = False


@dataclass
class Evaluation:
    method: str
    false_alarms: float
    results: list[Result]
    notes: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def _verdicts(scores: Array, threshold: float = 0) -> pl.DataFrame:
    attack = pl.col("score") > threshold
    family = pl.when(attack).then(pl.lit(ATTACK)).otherwise(pl.lit(NORMAL))
    return pl.DataFrame({"score": scores.astype(np.float64)}).with_columns(attack=attack, family=family)


def _insides(model: TrainedDesign, test: pl.DataFrame, notes: list[str]) -> Iterator[tuple[str, pl.DataFrame]]:
    """What a vote's members, or the models behind a protocol analyser, would have said alone."""
    detector, (data, order) = model.detector, model.encode(test)
    back = slice(None) if order is None else np.argsort(order)
    if isinstance(detector, Voters) and len(detector.members) > 1:
        notes.append(f"{model.title}: its members are shown at even odds, with no threshold set for false alarms.")
        yield "at even odds", _verdicts(detector.score(data)[back])
        for number, (name, member) in enumerate(zip(detector.names, detector.members, strict=True), 1):
            yield f"member {number}, {name}", _verdicts(member.score(data)[back])
    if isinstance(detector, Analysed):
        routing, scores = detector.route(data), detector.unrouted(data)
        yield "all services listed", _verdicts(scores[back], model.threshold)
        lost = (~routing.watched & (scores > model.threshold))[back] & (test["_label"] != NORMAL).to_numpy()
        promoted = ", ".join(dict.fromkeys(entry["service"] for entry in routing.log)) or "none"
        notes.append(
            f"{model.title}: the analyser spared the main models {1 - routing.watched.mean():.1%} of the rows, and "
            f"that cost {lost.sum():,} detections. Services promoted: {promoted}."
        )


def evaluate(
    designs: Sequence[Design], splits: Iterable[Split], layout: Layout, choice: Choice, run: Run, method: str
) -> Evaluation:
    judged: dict[str, list[pl.DataFrame]] = defaultdict(list)
    seconds: dict[str, Array] = defaultdict(lambda: np.zeros(2))
    notes, shared, tested = list[str](), 0, 0
    for training, test in splits:
        used = learnable(training, layout, choice, notes)
        shared, tested = shared + _shared_rows(used, test), tested + len(test)
        own: dict[str, pl.DataFrame] = {}
        for design in designs:
            own_run = replace(run, progress=lambda step, title=design.title: run.progress(f"{title}: {step}"), notes=[])  # type: ignore[misc]
            started = time.perf_counter()
            model = train(training, layout, design, choice, own_run, {})
            model.judge(test.head(1), "the test rows", explain=False)  # loading its code is no part of scoring
            trained = time.perf_counter()
            own[design.title] = model.judge(test, "the test rows", explain=False).drop("because")
            seconds[design.title] += trained - started, time.perf_counter() - trained
            notes += [f"{design.title}: {note}" for note in own_run.notes if note not in notes]
            own |= {f"{design.title}: {name}": each for name, each in _insides(model, test, notes)}
        attack_is_commoner = (training["_label"] != NORMAL).sum() > len(training) / 2
        own["always the commoner answer"] = _verdicts(np.full(len(test), attack_is_commoner - 0.5))
        single = train(training, layout, Design.of("one column", ONE_COLUMN), choice, run.quietly(), {})
        best = single.columns.names[vars(single.detector)["columns"][0]]
        own["the best single column"] = _verdicts(single.judge(test, explain=False)["score"].to_numpy())
        notes.append(f"The best single column is {best}.")
        for name, verdicts in own.items():
            judged[name].append(verdicts.with_columns(label=test["_label"]))
    if shared:
        notes.append(f"{shared:,} of {tested:,} test rows are also training rows, which flatters every figure.")
    results = [
        Result(name, Figures.of(pl.concat(parts)), *(seconds[name].tolist() if name in seconds else ()))
        for name, parts in judged.items()
    ]
    results = [replace(each, is_design=each.name in seconds) for each in results]
    return Evaluation(method, run.false_alarms, results, list(dict.fromkeys(notes)))


def _shared_rows(training: pl.DataFrame, test: pl.DataFrame) -> int:
    names = [name for name, dtype in training.schema.items() if test.schema.get(name) == dtype]
    return int(test[names].hash_rows().is_in(training[names].hash_rows().implode()).sum()) if names else 0
