"""A genetic algorithm that finds a few columns by which classes can be told apart."""

import numpy as np

from epitope.models.data import Array, Data
from epitope.models.neighbours import squared_distances
from epitope.models.scaling import Scaling

POPULATION, GENERATIONS, ELITE = 24, 20, 2
MOST_ROWS = 600
COLUMN_COST = 0.002


def evolved_columns(data: Data, most: int, random: np.random.Generator) -> Array:
    """Fitness is the mean recall of each class by the nearest other row, less a little for each column."""
    rows = data.sample(MOST_ROWS, int(random.integers(1 << 31)))
    scaling, width = Scaling.of(rows), len(rows.levels)
    inputs, weights = scaling.apply(rows.values), 1 / np.bincount(rows.labels)[rows.labels]
    same = rows.labels[:, None] == rows.labels
    known: dict[bytes, float] = {}

    def fitness(genes: Array) -> float:
        if genes.tobytes() not in known:
            chosen = inputs[:, genes[scaling.sources]]
            distances = squared_distances(chosen, chosen)
            np.fill_diagonal(distances, np.inf)
            nearest = distances <= distances.min(1, keepdims=True) + 1e-4  # ties share the vote
            recall = np.average((nearest & same).sum(1) / nearest.sum(1), weights=weights)
            known[genes.tobytes()] = recall - COLUMN_COST * genes.sum()
        return known[genes.tobytes()]

    def viable(genes: Array) -> Array:
        order = np.argsort(random.random(genes.shape) - genes, 1).argsort(1)
        return order < genes.sum(1, keepdims=True).clip(1, most)

    population = viable(random.random((POPULATION, width)) < most / width)
    for _ in range(GENERATIONS):
        population = population[np.argsort([-fitness(genes) for genes in population], kind="stable")]
        mothers, fathers = population[random.integers(POPULATION, size=(3, 2, POPULATION - ELITE)).min(0)]
        children = np.where(random.random(mothers.shape) < 0.5, mothers, fathers)
        population[ELITE:] = viable(children ^ (random.random(children.shape) < 1.5 / width))
    return np.flatnonzero(max(population, key=fitness))
