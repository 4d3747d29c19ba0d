"""Changing how often a learner sees each row."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from epitope.models.base import Learner, Model, Run
from epitope.models.data import Array, Data
from epitope.models.search import fold_numbers, merit

REPEATS = 3


def balanced(labels: Array, method: str, ratio: float, random: np.random.Generator) -> Array:
    """Row numbers, with the rarest class at least `ratio` times as common as the commonest."""
    classes = [np.flatnonzero(labels == each) for each in np.unique(labels)]
    if method == "over":
        least = int(ratio * max(map(len, classes)))
        return np.concatenate([np.append(rows, random.choice(rows, max(least - len(rows), 0))) for rows in classes])
    return np.concatenate([random.permutation(rows)[: int(min(map(len, classes)) / ratio)] for rows in classes])


@dataclass(frozen=True)
class Resample(Learner, part="resample"):
    model: Learner
    method: Literal["over", "under"] = "over"
    ratio: float = 1.0

    def _fit(self, data: Data, run: Run) -> Model:
        training = np.flatnonzero(~data.held)
        drawn = training[balanced(data.labels[training], self.method, min(self.ratio, 1), run.random)]
        return self.model.fit(data.rows(np.sort(np.append(drawn, np.flatnonzero(data.held)))), run)


@dataclass(frozen=True)
class Validated(Learner, part="validated"):
    """Checks a model against labelled rows, and feeds its errors back as extra rows if that does no harm."""

    model: Learner

    def _with_errors(self, data: Data, run: Run) -> tuple[Model, Model]:
        first = self.model.fit(data, run)
        wrong = ~data.held & (first.chances(data).argmax(1) != data.labels)
        return first, self.model.fit(data.rows(np.repeat(np.arange(len(data)), 1 + (REPEATS - 1) * wrong)), run)

    def _fit(self, data: Data, run: Run) -> Model:
        rows = data.training()
        judges = fold_numbers(rows.labels, 5, run.seed) == 0
        trials = self._with_errors(replace(rows, held=judges), run.quietly())
        plain, corrected = (merit(trial, rows.rows(judges)) for trial in trials)
        outcome = "helped, and was kept" if corrected > plain else "did not help"
        run.notes.append(f"Validation got {plain:.2%} right; feeding the errors back {outcome}.")
        return self._with_errors(data, run)[1] if corrected > plain else self.model.fit(data, run)
