"""The one interface: a learner's settings, and the model that it fits."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, ClassVar

import numpy as np

from epitope.models.data import Array, Data
from epitope.models.storage import Stored

ROWS_AT_ONCE = 4096
SUSPECTS = 6  # columns whose part in a score is measured
LEAST_CHANCE = 1e-12


class Unfit(Exception):
    """The rows cannot train this part. The message says what they lack."""


@dataclass(frozen=True)
class Run:
    seed: int = 0
    false_alarms: float = 0.001
    progress: Callable[[str], None] = lambda step: None
    notes: list[str] = field(default_factory=list)  # choices and omissions that the user should hear of

    @property
    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def quietly(self, seed: int | None = None) -> "Run":
        """For a trial, whose notes would be noise."""
        return replace(self, seed=self.seed if seed is None else seed, progress=lambda step: None, notes=[])


@dataclass(frozen=True)
class Typical(Stored):
    """Each column of normal rows at every percentile."""

    percentiles: Array

    @classmethod
    def of(cls, normal: Data) -> "Typical":
        with without_warnings():
            return cls(np.nanpercentile(normal.values, np.arange(101), axis=0, method="nearest").astype(np.float32))

    @property
    def row(self) -> Array:
        return self.percentiles[50]

    def oddness(self, values: Array) -> Array:
        """How far each value lies from the middle, by rank."""
        ranks = [np.searchsorted(known, column) for known, column in zip(self.percentiles.T, values.T, strict=True)]
        return np.where(values == self.row, -1, np.abs(np.stack(ranks, 1) - 50))


class Model(Stored, ABC):
    @abstractmethod
    def score(self, data: Data) -> Array:
        """Higher is worse. A supervised model gives the log-odds of an attack."""

    @property
    def supervised(self) -> bool:
        return True

    @property
    def sees_context(self) -> bool:
        """Whether a row's score depends on other rows."""
        return any(each.sees_context for each in self.inner())

    def inner(self) -> list["Model"]:
        held = (each for value in vars(self).values() for each in (value if isinstance(value, list) else [value]))
        return [each for each in held if isinstance(each, Model)]

    def chances(self, data: Data) -> Array:
        """Of each class."""
        attack = np.exp(-np.logaddexp(0, -self.score(data)))
        return np.stack([1 - attack, attack], 1)

    def drivers(self, data: Data, typical: Typical) -> Array:
        """What each column adds to each score: here, what is lost if one of the oddest is made typical."""
        rows, score, added = np.arange(len(data)), self.score(data), np.zeros(data.values.shape, np.float32)
        for columns in np.argsort(-typical.oddness(data.values), 1, kind="stable").T[:SUSPECTS]:
            values = data.values.copy()
            values[rows, columns] = typical.row[columns]
            added[rows, columns] = score - self.score(replace(data, values=values))
        return added


class Classifier(Model):
    @abstractmethod
    def chances(self, data: Data) -> Array: ...

    def score(self, data: Data) -> Array:
        chances = self.chances(data).astype(np.float64)
        return np.log(chances[:, 1:].sum(1) + LEAST_CHANCE) - np.log(chances[:, 0] + LEAST_CHANCE)


@dataclass(frozen=True)
class Learner(ABC):
    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}
    parts: ClassVar[dict[str, type["Learner"]]] = {}
    part: ClassVar[str]
    wants_context: ClassVar[bool] = False  # it reads `Data.about`

    def __init_subclass__(cls, part: str = "") -> None:
        if part:
            cls.part, Learner.parts[part] = part, cls

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) in (int, float) and not value > 0:
                raise ValueError(f"{name} must be above zero")
            if value == ():
                raise ValueError(f"{name} must not be empty")

    def fit(self, data: Data, run: Run) -> Model:
        run.progress(self.part)
        with without_warnings():
            return self._fit(data, run)

    @abstractmethod
    def _fit(self, data: Data, run: Run) -> Model: ...


@contextmanager
def without_warnings() -> Iterator[None]:
    """Libraries warn of empty columns and unfinished convergence, about which a user can do nothing."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def in_blocks(
    function: Callable[[Array], Array], values: Array, size: int = ROWS_AT_ONCE, side_by_side: bool = False
) -> Array:
    blocks = [values[at : at + size] for at in range(0, max(len(values), 1), size)]
    if not side_by_side or len(blocks) == 1:
        return np.concatenate([function(block) for block in blocks])
    with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(os.cpu_count()) as threads:
        return np.concatenate(list(threads.map(function, blocks)))


def softmax(logits: Array) -> Array:
    raised = np.exp(logits - logits.max(-1, keepdims=True))
    return raised / raised.sum(-1, keepdims=True)


def two_classes(data: Data) -> Data:
    """The training rows, which a supervised learner needs more than one class of."""
    rows = data.training()
    if len(np.unique(rows.labels)) < 2:
        raise Unfit("the rows are all of one class")
    return rows
