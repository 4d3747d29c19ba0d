"""Models of a sequence's n-grams. All are quick, and blind to any order longer than three symbols."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from epitope.models.data import Array, Data
from epitope.models.forests import from_scikit
from epitope.models.sequences import ANY_GROUP, Bag, SequenceModel, Sequences
from epitope.models.trees import Trees

MOST_EXAMPLES = 2000
# Order, power and weight. Which symbols occur at all tells more than how often, and dilutes less.
VIEWS = ((1, 0.0, 2 / 3), (3, 0.5, 1 / 3))
STRANGER = 0.8  # what is left of the likeness to another group's sequence
SHARPNESS = 4.0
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


def _presence(sequences: Sequences) -> list[Bag]:
    return [Bag.of(sequences, order, 0.0) for order in (1, 2)]


def _side_by_side(bags: list[Bag], sequences: Sequences) -> sparse.csr_array:
    return sparse.hstack([bag(sequences) for bag in bags], "csr") / np.sqrt(len(bags))


@dataclass(frozen=True)
class PresenceMachine(SequenceModel):
    """A support vector machine on which symbols and pairs occur. It gives about 1 for an attack, and -1 for none."""

    support: Sequences
    weights: Array
    bias: float

    @classmethod
    def learn(cls, sequences: Sequences, attack: Array, seed: int) -> Self:
        from sklearn.svm import SVC

        # Between unit vectors, the radial kernel is a function of the dot product.
        fitted = SVC(C=3, gamma=SHARPNESS / 2).fit(_side_by_side(_presence(sequences), sequences), attack)
        return cls(sequences.take(fitted.support_), fitted.dual_coef_.toarray()[0], float(fitted.intercept_[0]))

    @cached_property
    def _view(self) -> tuple[list[Bag], sparse.csr_array]:
        bags = _presence(self.support)
        return bags, _side_by_side(bags, self.support).T.tocsr()

    def _pulls(self, sequences: Sequences) -> Array:
        bags, support = self._view
        return np.exp(SHARPNESS * ((_side_by_side(bags, sequences) @ support).toarray() - 1)) * self.weights

    def score(self, sequences: Sequences) -> Array:
        return self._pulls(sequences).sum(1) + self.bias

    def blame(self, sequences: Sequences) -> Array:
        """The score's slope along each n-gram."""
        (bags, support), blames = self._view, []
        for number, pulls in enumerate(self._pulls(sequences)):
            own, slopes = sequences.take(np.array([number])), np.split(support @ pulls, [len(bags[0].keys)])
            blames.append(sum(bag.at_each_symbol(own, each) for bag, each in zip(bags, slopes, strict=True)))
        return SHARPNESS * np.concatenate(blames)


@dataclass(frozen=True)
class PresenceForest(SequenceModel):
    """Extremely randomised trees (Geurts et al., 2006) on which symbols occur. It gives the log-odds of an attack."""

    bag: Bag
    trees: Trees

    @classmethod
    def learn(cls, sequences: Sequences, attack: Array, seed: int) -> Self:
        from sklearn.ensemble import ExtraTreesClassifier

        bag = Bag.of(sequences, 1, 0.0)
        fitted = ExtraTreesClassifier(100, random_state=seed).fit(bag(sequences).astype(np.float32).toarray(), attack)
        return cls(bag, from_scikit(fitted, 2))

    def score(self, sequences: Sequences) -> Array:
        values = self.bag(sequences).astype(np.float32).toarray()
        votes = self.trees.chances(Data.unlabelled(values, np.zeros(values.shape[1], int))) + LEAST_VOTE
        return np.log(votes[:, 1] / votes[:, 0])
