"""Two ways to score novelty from normal rows alone. They fail on different rows, and so blend well."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from epitope.models.base import Learner, Model, Run, Typical, in_blocks
from epitope.models.data import Array, Data
from epitope.models.forests import Boosting
from epitope.models.neighbours import BLOCK, squared_distances
from epitope.models.scaling import Scale, Scaling
from epitope.models.trees import Trees

MOST_ROWS = 50_000
MOST_CELLS = 12_000_000  # of copies, so that a wide table does not take many minutes
LOCAL_NEIGHBOURS = 5
DRAWS = 8
MOST_SPOILED = 0.1  # the share of a row's columns
BEYOND = 0.03  # the share of those by value that lie past every normal one
BY_VALUE = 0.5  # the share of new values that are drawn from the distinct ones, not from the rows


@dataclass(frozen=True)
class Prototypes(Model):
    scaling: Scaling
    whitening: Array
    points: Array
    reach: Array  # how sparse normal rows are around each point

    @property
    def supervised(self) -> bool:
        return False

    @cached_property
    def _terms(self) -> Array:
        """One product with `[row, 1, its square]` gives each squared distance over its point's reach."""
        terms = np.column_stack([-2 * self.points, np.square(self.points).sum(1), np.ones(len(self.points))])
        return (terms / self.reach[:, None]).astype(np.float32)

    def _distances(self, values: Array) -> tuple[Array, Array]:
        rows = self.scaling.apply(values) @ self.whitening
        return rows, np.column_stack([rows, np.ones(len(rows), np.float32), np.square(rows).sum(1)])

    def score(self, data: Data) -> Array:
        def least(values: Array) -> Array:
            return in_blocks(lambda rows: (self._terms @ rows.T).min(0), self._distances(values)[1], BLOCK // 2)

        return np.sqrt(in_blocks(least, data.values, side_by_side=True).clip(0).astype(np.float64))

    def drivers(self, data: Data, typical: Typical) -> Array:
        def parts(values: Array) -> Array:
            rows, terms = self._distances(values)
            apart = (rows - self.points[(terms @ self._terms.T).argmin(1)]) @ back
            return self.scaling.by_column(np.square(apart), values.shape[1])

        back = np.linalg.inv(self.whitening)
        return in_blocks(parts, data.values)


@dataclass(frozen=True)
class Distance(Learner, part="distance"):
    """The distance to the nearest normal prototype, after whitening, and less where normal rows are sparse."""

    scale: Scale = "rank"
    prototypes: int = 1024
    ridge: float = 0.1  # the less, the more a broken correlation counts

    def _fit(self, data: Data, run: Run) -> Prototypes:
        normal, random = data.normal().sample(MOST_ROWS, run.seed), run.random
        scaling = Scaling.of(normal, self.scale)
        inputs = scaling.apply(normal.values)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(inputs.T, bias=True)))
        whitening = (axes / np.sqrt(variances.clip(0) + self.ridge)).astype(np.float32)
        rows = inputs @ whitening
        # Drawn in rounds, by distance from those before, so that rare kinds of normal row get a prototype too.
        points, apart = rows[:0], np.full(len(rows), 1e9)
        for _ in range(DRAWS):
            lots = random.exponential(size=len(rows)) / apart
            drawn = np.argsort(lots)[: -(-self.prototypes // DRAWS)]
            if len(new := np.unique(rows[drawn[apart[drawn] > 0.03]], axis=0)):
                points = np.concatenate([points, new])
                least = in_blocks(lambda block, new=new: squared_distances(block, new).min(1), rows)  # type: ignore[misc]
                apart = np.minimum(apart, np.sqrt(least) + 1e-9)
        near = min(LOCAL_NEIGHBOURS, len(rows) - 1)
        reach = in_blocks(
            lambda block: np.sqrt(np.partition(squared_distances(block, rows), near)[:, : near + 1]).mean(1),
            points,
            128,
        )
        return Prototypes(scaling, whitening, points, reach + np.median(reach) + 0.01)


@dataclass(frozen=True)
class Contrasted(Model):
    trees: Trees

    @property
    def supervised(self) -> bool:
        return False

    def score(self, data: Data) -> Array:
        return self.trees.score(data)

    def drivers(self, data: Data, typical: Typical) -> Array:
        return self.trees.drivers(data, typical)


@dataclass(frozen=True)
class Contrast(Learner, part="contrast"):
    """Boosted trees that tell normal rows from copies with a few values changed (noise-contrastive estimation).

    They learn which values go together, and cannot tell how far past the normal range a value lies.
    """

    copies: int = 60_000
    rounds: int = 200

    def _fit(self, data: Data, run: Run) -> Contrasted:
        normal, random = data.normal().sample(MOST_ROWS, run.seed).values, run.random
        width = normal.shape[1]
        count = min(self.copies, 30 * len(normal), MOST_CELLS // width)
        copies = normal[random.integers(len(normal), size=count)]
        rates = MOST_SPOILED * (0.5 / width / MOST_SPOILED) ** random.random((count, 1))
        spoil, changed = random.random((count, width)) < rates, np.zeros(count, bool)
        spoil[np.arange(count), random.integers(width, size=count)] = True
        for at, (column, rows) in enumerate(zip(normal.T, spoil.T, strict=True)):
            distinct, size = np.unique(column), int(rows.sum())
            beyond = (
                data.levels[at] - 1 if data.levels[at] else 2 * min(np.nanmax(np.abs(distinct), initial=0), 1e30) + 1
            )
            by_value = np.where(random.random(size) < BEYOND, beyond, random.choice(distinct, size))
            new = np.where(random.random(size) < BY_VALUE, by_value, random.choice(column, size)).astype(np.float32)
            changed[rows] |= ~np.isclose(new, copies[rows, at], 0, 0, equal_nan=True)
            copies[rows, at] = new
        both = Data.unlabelled(np.concatenate([normal, copies[changed]]), data.levels)
        both.labels[len(normal) :] = 1
        trees = Boosting(self.rounds, rate=0.15).fit(both, run.quietly())
        assert isinstance(trees, Trees)
        return Contrasted(trees)
