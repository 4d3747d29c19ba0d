"""Models of a sequence's n-grams. All are quick, and blind to any order longer than three symbols."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from epitope.models.base import without_warnings
from epitope.models.data import Array, Data
from epitope.models.forests import from_scikit
from epitope.models.sequences import ANY_GROUP, Bag, SequenceModel, Sequences
from epitope.models.trees import Trees

MOST_EXAMPLES = 2000
# Order, power and weight. Which symbols occur at all tells more than how often, and dilutes less.
VIEWS = ((1, 0.0, 2 / 3), (3, 0.5, 1 / 3))
STRANGER = 0.8  # what is left of the likeness to another group's sequence
LEAST_VOTE = 0.01


def _examples(normal: Sequences, seed: int) -> Sequences:
    """Distinct sequences, taken from each group in turn."""
    contents = zip(normal.groups, normal.each(normal.symbols), strict=True)
    distinct = {(group, symbols.tobytes()): number for number, (group, symbols) in enumerate(contents)}
    chosen = np.random.default_rng(seed).permutation(list(distinct.values()))
    chosen = chosen[np.argsort(normal.groups[chosen], kind="stable")]
    turns = np.arange(len(chosen)) - np.searchsorted(normal.groups[chosen], normal.groups[chosen])
    return normal.take(chosen[np.argsort(turns, kind="stable")[:MOST_EXAMPLES]])


@dataclass(frozen=True)
class NearestSequence(SequenceModel):
    """The distance, from 0 to 1, to the most alike normal sequence. Those of a group are its profile."""

    examples: Sequences

    @classmethod
    def learn(cls, normal: Sequences, seed: int) -> Self:
        return cls(_examples(normal, seed))

    @cached_property
    def _views(self) -> list[tuple[Bag, sparse.csr_array, float]]:
        bags = [(Bag.of(self.examples, order, power), weight) for order, power, weight in VIEWS]
        return [(bag, bag(self.examples).T.tocsr(), weight) for bag, weight in bags]

    def _strangers(self, groups: Array) -> Array:
        own, theirs = groups[:, None], self.examples.groups
        return (own != theirs) & (own != ANY_GROUP) & (theirs != ANY_GROUP)

    def score(self, sequences: Sequences) -> Array:
        discounts, distance = np.where(self._strangers(sequences.groups), STRANGER, 1), np.zeros(len(sequences))
        for bag, examples, weight in self._views:
            likeness = ((bag(sequences) @ examples).toarray() * discounts).max(1)
            distance += weight * np.sqrt(np.maximum(1 - likeness.round(12), 0))
        return distance

    def blame(self, sequences: Sequences) -> Array:
        """How few of its profile's sequences hold each n-gram."""
        blame, groups = np.zeros(len(sequences.symbols)), np.repeat(sequences.groups, sequences.lengths)
        for group in np.unique(sequences.groups):
            profile, own = ~self._strangers(np.array([group]))[0], sequences.take(sequences.groups == group)
            profile |= not profile.any()
            for bag, examples, _ in self._views:
                holders = bag.at_each_symbol(own, examples.sign() @ profile)
                blame[groups == group] -= np.log((holders + 0.1) / (profile.sum() + 0.1))
        return blame


@dataclass(frozen=True)
class GramWeights(SequenceModel):
    """Logistic regression on 1- to 3-grams. It gives the log-odds of an attack."""

    bags: list[Bag]
    weights: list[Array]
    bias: float

    @classmethod
    def learn(cls, sequences: Sequences, attack: Array, seed: int) -> Self:
        from sklearn.linear_model import LogisticRegression

        bags = [Bag.of(sequences, order, power) for order, power in ((1, 0.0), (1, 0.5), (2, 0.5), (3, 0.5))]
        with without_warnings():
            fitted = LogisticRegression(C=30, solver="liblinear", random_state=seed)
            fitted.fit(sparse.hstack([bag(sequences) for bag in bags], "csr"), attack)
        weights = np.split(fitted.coef_[0].astype(np.float32), np.cumsum([len(bag.keys) for bag in bags[:-1]]))
        return cls(bags, weights, float(fitted.intercept_[0]))

    def score(self, sequences: Sequences) -> Array:
        parts = [bag(sequences) @ weights for bag, weights in zip(self.bags, self.weights, strict=True)]
        return np.sum(parts, 0) + self.bias

    def blame(self, sequences: Sequences) -> Array:
        pairs = zip(self.bags, self.weights, strict=True)
        return np.sum([bag.at_each_symbol(sequences, weights) for bag, weights in pairs], 0)


@dataclass(frozen=True)
class CountForest(SequenceModel):
    """Extremely randomised trees (Geurts et al., 2006) on each symbol's count. It gives the log-odds of an attack."""

    bag: Bag
    trees: Trees

    @classmethod
    def learn(cls, sequences: Sequences, attack: Array, seed: int) -> Self:
        from sklearn.ensemble import ExtraTreesClassifier

        bag = Bag.of(sequences, 1, 0.5)
        fitted = ExtraTreesClassifier(100, random_state=seed).fit(bag(sequences).astype(np.float32).toarray(), attack)
        return cls(bag, from_scikit(fitted, 2))

    def score(self, sequences: Sequences) -> Array:
        values = self.bag(sequences).astype(np.float32).toarray()
        votes = self.trees.chances(Data.unlabelled(values, np.zeros(values.shape[1], int))) + LEAST_VOTE
        return np.log(votes[:, 1] / votes[:, 0])
