"""A tree as rules: each path is shortened, the useless ones are dropped, and those that match a row vote."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from epitope.models.base import Classifier, Typical, in_blocks
from epitope.models.c50.tree import Grower, Node, pessimistic
from epitope.models.data import Array, Data
from epitope.models.storage import Stored

LEAST_SAVED = 1  # the errors that a rule must prevent


@dataclass(frozen=True)
class Test(Stored):
    column: int
    categories: Sequence[int]  # if there are none, the value must be within `span`
    span: Sequence[float] = ()

    def holds(self, column: Array) -> Array:
        return (
            np.isin(column, self.categories) if self.categories else (column >= self.span[0]) & (column <= self.span[1])
        )


@dataclass(frozen=True)
class Rule(Stored):
    tests: Sequence[Test]
    label: int
    rows: int
    errors: int

    @property
    def confidence(self) -> float:
        return (self.rows - self.errors + 1) / (self.rows + 2)

    def matches(self, columns: Array) -> Array:
        matched = np.ones(columns.shape[1], bool)
        for test in self.tests:
            matched &= test.holds(columns[test.column])
        return matched


@dataclass(frozen=True)
class RuleSet(Classifier):
    rules: Sequence[Rule]
    prior: Array  # for a row that no rule matches

    def chances(self, data: Data) -> Array:
        def vote(values: Array) -> Array:
            columns = np.ascontiguousarray(values.T)
            votes = np.tile(self.prior[:, None] * 1e-3, len(values))
            for rule in self.rules:
                share = np.full(len(self.prior), (1 - rule.confidence) / (len(self.prior) - 1))
                share[rule.label] = rule.confidence
                votes[:, rule.matches(columns)] += share[:, None]
            return (votes / votes.sum(0)).T

        return in_blocks(vote, data.values, 1 << 16)

    def drivers(self, data: Data, typical: Typical) -> Array:
        columns, added = np.ascontiguousarray(data.values.T), np.zeros_like(data.values)
        for rule in (rule for rule in self.rules if rule.label):
            added[np.ix_(rule.matches(columns), np.array([test.column for test in rule.tests]))] += rule.confidence
        return added


def _paths(grower: Grower, node: Node, tests: tuple[Test, ...] = ()) -> Iterator[tuple[tuple[Test, ...], int]]:
    if not node.branches:
        yield tests, int(node.counts.argmax())
    for bins, child in node.branches:
        is_category = grower.levels[node.column]
        test = (
            Test(node.column, tuple(bins.tolist()))
            if is_category
            else Test(node.column, (), grower.span(node.column, bins))
        )
        yield from _paths(grower, child, (*tests, test))


def _ones(bits: Array) -> Array:
    return np.bitwise_count(bits).sum(-1, dtype=np.int64)


def _packed(mask: Array) -> Array:
    return np.packbits(np.append(mask, np.zeros(-len(mask) % 64, bool))).view(np.uint64)


def _shortened(tests: list[Test], bits: Array, others: Array, confidence: float) -> list[Test]:
    """Drop tests, the least useful first, while the estimated error rate does not rise."""
    while len(tests) > 1:
        before, after = np.bitwise_and.accumulate(bits), np.bitwise_and.accumulate(bits[::-1])[::-1]
        covers = np.concatenate([after[1:2], before[:-2] & after[2:], before[-2:]])  # without each test, then with all
        rows = _ones(covers)
        rates = pessimistic(_ones(covers & others), rows, confidence) / rows.clip(1)
        least = int(rates[:-1].argmin())
        if rates[least] > rates[-1]:
            break
        del tests[least]
        bits = np.delete(bits, least, 0)
    return tests


def rules_of(grower: Grower, root: Node, data: Data, confidence: float) -> RuleSet:
    columns = np.ascontiguousarray(data.values.T)
    paths = list(_paths(grower, root))
    bits = {test: _packed(test.holds(columns[test.column])) for test in {test for path, _ in paths for test in path}}
    others = [_packed(data.labels != label) for label in range(data.classes)]
    found: dict[frozenset[Test], tuple[Rule, Array]] = {}
    for path, label in paths if root.branches else ():
        tests = _shortened(list(path), np.stack([bits[test] for test in path]), others[label], confidence)
        cover = np.bitwise_and.reduce([bits[test] for test in tests])
        rule = Rule(tests, label, int(_ones(cover)), int(_ones(cover & others[label])))
        found[frozenset(tests)] = rule, np.flatnonzero(np.unpackbits(cover.view(np.uint8)))
    votes = np.zeros((len(data), data.classes))
    for rule, rows in found.values():
        votes[rows, rule.label] += rule.confidence
    kept = []
    for rule, rows in sorted(found.values(), key=lambda pair: pair[0].confidence):
        own, labels = votes[rows], data.labels[rows]
        right = (own.argmax(1) == labels).sum()
        own[:, rule.label] -= rule.confidence
        if right - ((own.argmax(1) == labels) & (own.max(1) > 1e-6)).sum() >= LEAST_SAVED:
            kept.append(rule)
        else:
            votes[rows] = own
    prior = np.bincount(data.labels[votes.max(1) < 1e-6], minlength=data.classes) + root.counts / root.counts.sum()
    return RuleSet(kept[::-1], (prior + 1e-3) / prior.sum())
