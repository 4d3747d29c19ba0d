"""C5.0 as a part: winnowing, boosting, and trees or rules."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from epitope.models.base import Classifier, Learner, Run, Typical, two_classes
from epitope.models.c50.rules import RuleSet, rules_of
from epitope.models.c50.tree import Grower, Node
from epitope.models.data import Array, Data
from epitope.models.search import fold_numbers
from epitope.models.trees import Trees


@dataclass(frozen=True)
class Quinlan(Classifier):
    model: Trees | RuleSet
    usage: Array  # for each column, the share of training rows on which it is tested

    def chances(self, data: Data) -> Array:
        return self.model.chances(data)

    def drivers(self, data: Data, typical: Typical) -> Array:
        return self.model.drivers(data, typical)


def _usage(node: Node, width: int, above: frozenset[int] = frozenset()) -> Array:
    usage = sum((_usage(child, width, above | {node.column}) for _, child in node.branches), np.zeros(width))
    if node.branches and node.column not in above:
        usage[node.column] += node.counts.sum()
    return usage


@dataclass(frozen=True)
class C50(Learner, part="c5.0"):
    """As C4.5, it gives each category a branch of its own, and neither boosts nor winnows."""

    mode: Literal["c5.0", "c4.5"] = "c5.0"
    rules: bool = False
    trials: int = 1
    winnow: bool = False
    confidence: float = 0.25
    least_rows: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.confidence > 0.5:
            raise ValueError("confidence can be at most 0.5")

    def _fit(self, data: Data, run: Run) -> Quinlan:
        rows, is_new = two_classes(data), self.mode == "c5.0"
        grower = Grower(rows, self.least_rows, self.confidence, subsets=is_new)
        allowed = _winnowed(grower, rows, run.seed) if self.winnow and is_new else np.ones(len(rows.levels), bool)
        roots = list(_boosted(grower, rows, allowed, self.trials if is_new else 1))
        usage = np.max([_usage(root, len(allowed)) / root.counts.sum() for root in roots], 0)
        if not self.rules:
            return Quinlan(Trees.of([grower.flattened(root) for root in roots]), usage)
        sets = [rules_of(grower, root, rows, self.confidence) for root in roots]
        return Quinlan(RuleSet([rule for each in sets for rule in each.rules], sets[0].prior), usage)


def _wrong(grower: Grower, root: Node, rows: Data) -> Array:
    return Trees.of([grower.flattened(root)]).chances(rows).argmax(1) != rows.labels


def _boosted(grower: Grower, rows: Data, allowed: Array, trials: int) -> Iterator[Node]:
    """Missed rows gain weight by addition, which makes it more patient with noise than AdaBoost."""
    weights, everything = np.ones(len(rows)), np.arange(len(rows))
    for trial in range(trials):
        root = grower.grow(everything, weights, allowed)
        wrong = _wrong(grower, root, rows) if trials > 1 else np.zeros(len(rows), bool)
        missed, got = weights[wrong].sum(), weights[~wrong].sum()
        if trial and missed >= got:
            return
        yield root
        if missed < 0.1:
            return
        moved = ((missed + got) / 2 - missed) / 2
        weights = np.where(wrong, weights + moved / wrong.sum(), weights * (got - moved) / got)


def _winnowed(grower: Grower, rows: Data, seed: int) -> Array:
    """Drop the columns that a tree of half the rows does not use, or does better without on the other half."""
    first = fold_numbers(rows.labels, 2, seed) == 0
    half, judges = np.flatnonzero(first), rows.rows(~first)
    everything = np.ones(len(rows.levels), bool)
    root = grower.grow(half, np.ones(len(half)), everything)
    errors, kept = _wrong(grower, root, judges).sum(), _usage(root, len(everything)) > 0
    for column in np.flatnonzero(kept):
        blinded = replace(judges, values=np.where(np.arange(len(kept)) == column, np.float32(np.nan), judges.values))
        kept[column] = _wrong(grower, root, blinded).sum() >= errors
    is_better = kept.any() and _wrong(grower, grower.grow(half, np.ones(len(half)), kept), judges).sum() <= errors
    return kept if is_better else everything
