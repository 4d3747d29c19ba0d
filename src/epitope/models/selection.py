"""Choosing columns: by information gain, CFS, chi-squared, F-score, an online SVM's weights, or evolution."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from epitope.models.base import Learner, Model, Run, Typical, two_classes
from epitope.models.data import Array, Data, binned
from epitope.models.dense import Network, Sgd
from epitope.models.genetic import evolved_columns
from epitope.models.scaling import Scaling

Method = Literal["information-gain", "cfs", "chi-squared", "f-score", "online-svm", "genetic"]
BINS, MOST_ROWS = 32, 30_000


def _entropy(codes: Array) -> float:
    shares = np.bincount(codes) / len(codes)
    return float(-(shares[shares > 0] * np.log2(shares[shares > 0])).sum())


def _information(one: Array, other: Array) -> float:
    return _entropy(one) + _entropy(other) - _entropy(one * (other.max() + 1) + other)


def _codes(rows: Data) -> Array:
    return np.ascontiguousarray(binned(rows, BINS)[0].T, np.int64)


def _cfs(rows: Data, most: int) -> Array:
    """Hall, 2000: columns that go with the class and not with each other, added while the set's merit rises."""

    def uncertainty(one: Array, other: Array) -> float:
        return 2 * _information(one, other) / (_entropy(one) + _entropy(other) + 1e-12)

    codes, chosen, best, overlap = _codes(rows), list[int](), 0.0, 0.0
    relevance, shared = np.array([uncertainty(each, rows.labels) for each in codes]), np.zeros(len(codes))
    while len(chosen) < most:
        merits = (relevance[chosen].sum() + relevance) / np.sqrt(len(chosen) + 1 + 2 * (overlap + shared))
        merits[chosen] = -1
        if chosen and merits.max() <= best:
            break
        chosen.append(new := int(merits.argmax()))
        best, overlap = merits[new], overlap + shared[new]
        shared += [uncertainty(each, codes[new]) for each in codes]
    return np.array(chosen)


def _worths(rows: Data, method: Method, run: Run) -> Array:
    from sklearn.feature_selection import chi2, f_classif

    if method == "information-gain":
        return np.array([_information(each, rows.labels) for each in _codes(rows)])
    scaling = Scaling.of(rows)
    inputs = scaling.apply(rows.values)
    if method == "online-svm":
        machine = Sgd().fit(rows, run.quietly())
        assert isinstance(machine, Network)
        worths = np.abs(machine.layers[0].weights).max(1) * inputs.std(0)
    elif method == "f-score":
        worths = f_classif(inputs, rows.labels)[0]
    else:
        worths = chi2((inputs - inputs.min(0)) / (np.ptp(inputs, axis=0) + 1e-9), rows.labels)[0]
    return scaling.by_column(np.nan_to_num(worths.astype(float), posinf=1e30), len(rows.levels))


def best_columns(data: Data, method: Method, count: int, run: Run) -> Array:
    """The best first. CFS and evolution may choose fewer."""
    rows = two_classes(data).sample(MOST_ROWS, run.seed)
    if method == "genetic":
        return evolved_columns(rows, count, run.random)
    return _cfs(rows, count) if method == "cfs" else np.argsort(-_worths(rows, method, run), kind="stable")[:count]


@dataclass(frozen=True)
class Narrowed(Model):
    columns: Array
    model: Model

    @property
    def supervised(self) -> bool:
        return self.model.supervised

    def score(self, data: Data) -> Array:
        return self.model.score(data.columns(self.columns))

    def chances(self, data: Data) -> Array:
        return self.model.chances(data.columns(self.columns))

    def drivers(self, data: Data, typical: Typical) -> Array:
        added, narrowed = np.zeros_like(data.values), Typical(typical.percentiles[:, self.columns])
        added[:, self.columns] = self.model.drivers(data.columns(self.columns), narrowed)
        return added


@dataclass(frozen=True)
class Select(Learner, part="select"):
    model: Learner
    method: Method = "information-gain"
    features: int = 20

    def _fit(self, data: Data, run: Run) -> Narrowed:
        columns = best_columns(data, self.method, self.features, run)
        return Narrowed(columns, self.model.fit(data.columns(columns), run))
