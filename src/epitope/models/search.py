"""Choosing among learners by validation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from epitope.models.base import LEAST_CHANCE, Learner, Model, Run, Unfit
from epitope.models.data import Array, Data


def fold_numbers(labels: Array, folds: int, seed: int) -> Array:
    """Each class is spread evenly over the folds."""
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    return np.argsort(order) % folds


def merit(model: Model, data: Data) -> float:
    """Accuracy, with ties broken by the chance given to the right class."""
    chances = model.chances(data)
    right = chances[np.arange(len(data)), data.labels]
    return float((chances.argmax(1) == data.labels).mean() + np.log(right + LEAST_CHANCE).mean() / 1000)


def describe(learner: Learner) -> str:
    usual = {name: each.default for name, each in learner.__dataclass_fields__.items()}
    changed = [f"{name} {value}" for name, value in vars(learner).items() if value != usual[name]]
    return learner.part + (f" ({', '.join(changed)})" if changed and "(" not in "".join(changed) else "")


@dataclass(frozen=True)
class Search(Learner, part="search"):
    """Grid search or, with `tries`, random search, by cross-validation on a sample. The best is fitted to all rows."""

    candidates: tuple[Learner, ...]
    folds: int = 10
    tries: int | None = None
    most_rows: int = 10_000

    def _merits(self, candidate: Learner, rows: Data, run: Run) -> Iterator[float]:
        folds = fold_numbers(rows.labels, max(self.folds, 2), run.seed)
        for fold in np.unique(folds):
            try:
                yield merit(candidate.fit(replace(rows, held=folds == fold), run.quietly()), rows.rows(folds == fold))
            except Unfit:
                yield 0

    def _fit(self, data: Data, run: Run) -> Model:
        rows, merits = data.training().sample(self.most_rows, run.seed), {}
        for place in np.sort(run.random.permutation(len(self.candidates))[: self.tries]):
            run.progress(f"cross-validating {describe(self.candidates[place])}")
            merits[self.candidates[place]] = np.mean(list(self._merits(self.candidates[place], rows, run)))
        best = max(merits, key=lambda each: merits[each])
        run.notes.append(f"Of {len(merits)} candidates, {self.folds}-fold cross-validation chose {describe(best)}.")
        return best.fit(data, run)


@dataclass(frozen=True)
class Restarts(Learner, part="restarts"):
    """The best of several random starts, judged on a fifth of the training rows."""

    model: Learner
    starts: int = 5

    def _fit(self, data: Data, run: Run) -> Model:
        rows = data.training()
        judges = fold_numbers(rows.labels, 5, run.seed) == 0
        seeds = [run.seed + start for start in range(self.starts)]
        trials = (self.model.fit(replace(rows, held=judges), run.quietly(seed)) for seed in seeds)
        best = int(np.argmax([merit(trial, rows.rows(judges)) for trial in trials]))
        return self.model.fit(data, replace(run, seed=seeds[best]))
