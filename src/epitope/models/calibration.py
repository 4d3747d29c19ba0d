"""Scores as surprise: minus the logarithm of the share of normal rows that score as high."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from epitope.models.data import Array
from epitope.models.storage import Stored

TAIL_ROWS, KNOTS = 10, 256
TAIL_WEIGHT = 3  # how slowly the tail's chances fall


@dataclass(frozen=True)
class Calibration(Stored):
    scores: Array
    surprises: Array
    tail: float  # the mean excess of the highest normal scores over the last knot

    @classmethod
    def of(cls, normal_scores: Array) -> Self:
        ordered = np.sort(normal_scores).astype(np.float64)
        tail_rows = min(TAIL_ROWS, len(ordered))
        scores = np.unique(ordered[-np.geomspace(tail_rows, len(ordered), KNOTS).round().astype(int)])
        surprises = -np.log((len(ordered) - np.searchsorted(ordered, scores)) / len(ordered))
        return cls(scores, surprises, float((ordered[-tail_rows:] - scores[-1]).mean() or ordered.std() or 1))

    def surprise(self, scores: Array) -> Array:
        """It goes on rising past the highest normal score, so that attacks stay ranked."""
        beyond = np.maximum(scores - self.scores[-1], 0) / self.tail / TAIL_WEIGHT
        return np.interp(scores, self.scores, self.surprises) + TAIL_WEIGHT * np.log1p(beyond)


def threshold_for(normal_scores: Array, false_alarms: float) -> float:
    """With 95% confidence, at most that share of new normal rows score above it, if there are enough to tell."""
    expected = false_alarms * len(normal_scores)
    allowed = max(int(expected - 1.645 * (expected * (1 - false_alarms)) ** 0.5 + 1), 1)
    return float(np.sort(normal_scores)[-min(allowed, len(normal_scores))])
