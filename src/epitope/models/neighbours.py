"""Classifying by the nearest stored points: k-NN, and the self-organising map."""

from dataclasses import dataclass

import numpy as np

from epitope.models.base import Classifier, Learner, Run, in_blocks, two_classes
from epitope.models.data import Array, Data
from epitope.models.scaling import Scaling

BLOCK = 512


def squared_distances(points: Array, others: Array) -> Array:
    distances = points @ (-2 * others.T)
    distances += np.square(others).sum(1)
    distances += np.square(points).sum(1, keepdims=True)
    return np.maximum(distances, 0, out=distances)


def nearest(points: Array, others: Array) -> Array:
    return in_blocks(lambda block: squared_distances(block, others).argmin(1), points, BLOCK)


@dataclass(frozen=True)
class Neighbours(Classifier):
    scaling: Scaling
    points: Array
    shares: Array  # of each class at each point
    count: int

    def chances(self, data: Data) -> Array:
        def vote(values: Array) -> Array:
            distances, rows = squared_distances(self.scaling.apply(values), self.points), np.arange(len(values))
            votes = np.full((len(values), self.shares.shape[1]), 1e-3)
            for _ in range(min(self.count, len(self.points))):
                near = distances.argmin(1)
                votes += self.shares[near] / (1 + np.sqrt(distances[rows, near]))[:, None]
                distances[rows, near] = np.inf
            return votes / votes.sum(1, keepdims=True)

        return in_blocks(vote, data.values, BLOCK)


@dataclass(frozen=True)
class Knn(Learner, part="knn"):
    """Scoring costs a distance to every kept row, so at most `most_rows` are kept."""

    neighbours: int = 5
    most_rows: int = 8000

    def _fit(self, data: Data, run: Run) -> Neighbours:
        rows = two_classes(data).sample(self.most_rows, run.seed)
        scaling = Scaling.of(rows)
        shares = np.eye(data.classes, dtype=np.float32)[rows.labels]
        return Neighbours(scaling, np.ascontiguousarray(scaling.apply(rows.values)), shares, self.neighbours)


@dataclass(frozen=True)
class Som(Learner, part="som"):
    """Kohonen's batch map. Each unit takes the classes of the rows that it wins."""

    side: int = 12
    epochs: int = 15

    def _fit(self, data: Data, run: Run) -> Neighbours:
        rows = two_classes(data).sample(50_000, run.seed)
        scaling = Scaling.of(rows)
        inputs, grid = scaling.apply(rows.values), np.argwhere(np.ones((self.side, self.side))).astype(np.float32)
        units = inputs[run.random.integers(len(inputs), size=len(grid))]
        for radius in np.geomspace(self.side / 2, 0.3, self.epochs):
            pull = np.exp(-squared_distances(grid, grid) / (2 * radius**2)) + 1e-12
            won = np.eye(len(grid), dtype=np.float32)[nearest(inputs, units)]
            units = (pull @ (won.T @ inputs) / (pull @ won.sum(0))[:, None]).astype(np.float32)
        counts = np.zeros((len(units), data.classes))
        np.add.at(counts, (nearest(inputs, units), rows.labels), 1)
        used = counts.any(1)
        return Neighbours(scaling, units[used], (counts / counts.sum(1, keepdims=True))[used], 1)
