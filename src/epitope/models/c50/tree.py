"""Growing one tree by gain ratio, and pruning it by its estimated errors."""

from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from epitope.models.data import Array, Data, binned
from epitope.models.trees import Tree

MOST_DEPTH = 60


@dataclass
class Node:
    counts: Array  # the weight of each class
    column: int = -1
    branches: list[tuple[Array, "Node"]] = field(default_factory=list)  # the bins that lead to each child
    errors: float = 0.0


def pessimistic(errors: Array | float, rows: Array | float, confidence: float) -> Array:
    """The upper confidence limit of the number of errors."""
    rows, z2 = np.maximum(rows, 1e-9), NormalDist().inv_cdf(1 - confidence) ** 2
    some = np.maximum(errors, 1) + 0.5
    limit = (some + z2 / 2 + np.sqrt(z2 * (some * np.maximum(1 - some / rows, 0) + z2 / 4))) / (rows + z2)
    faultless = 1 - confidence ** (1 / rows)
    return rows * np.minimum(faultless + np.minimum(errors, 1) * (limit - faultless), 1)


class Grower:
    def __init__(self, data: Data, least: float, confidence: float, subsets: bool) -> None:
        from epitope.models.c50.splits import BINS

        self.codes, self.tops = binned(data, BINS)
        self.labels, self.levels, self.missing = data.labels.astype(np.uint16), data.levels, BINS
        self._least, self._confidence, self._subsets, self._classes = least, confidence, subsets, data.classes
        self._sizes = np.array([len(each) for each in self.tops])

    def grow(self, rows: Array, weights: Array, allowed: Array, depth: int = 0) -> Node:
        counts = np.bincount(self.labels[rows], weights, self._classes)
        total, wrong = counts.sum(), counts.sum() - counts.max()
        leaf = Node(counts, errors=float(pessimistic(wrong, total, self._confidence)))
        if wrong < 1e-6 or total < 2 * self._least or depth == MOST_DEPTH:
            return leaf
        column, groups = self._best_test(rows, weights, allowed, int(counts.argmax()))
        if column < 0:
            return leaf
        node, codes = Node(counts, column), self.codes[rows, column]
        branch_of = np.full(self.missing + 1, -1)
        for number, bins in enumerate(groups):
            branch_of[bins] = number
        branch, lost = branch_of[codes], codes == self.missing
        shares = np.bincount(branch[~lost], weights[~lost]) / weights[~lost].sum()
        for number, (bins, share) in enumerate(zip(groups, shares, strict=True)):
            own = (branch == number) | (lost & (weights * share > 0.01))  # a missing value goes down every branch
            child = self.grow(rows[own], np.where(lost, weights * share, weights)[own], allowed, depth + 1)
            node.branches.append((bins, child))
        node.branches.sort(key=lambda branch: branch[1].counts.sum())
        node.errors = sum(child.errors for _, child in node.branches)
        return leaf if leaf.errors <= node.errors + 0.1 else node

    def _best_test(self, rows: Array, weights: Array, allowed: Array, commonest: int) -> tuple[int, list[Array]]:
        from epitope.models.c50.splits import count, weigh

        counts, results = np.zeros((len(self.levels), self.missing + 1, self._classes)), np.empty((len(self.levels), 3))
        count(self.codes, self.labels, rows, weights, counts)
        orders = {}
        for column in np.flatnonzero(self.levels).tolist():
            own = counts[column, : self._sizes[column]]
            present = np.flatnonzero(own.any(1))
            # In order of one class's share, the best grouping of categories is a cut.
            orders[column] = present[np.argsort(own[present, commonest] / own[present].sum(1), kind="stable")]
            own[: len(present)], own[len(present) :] = own[orders[column]], 0
        ordered = (self.levels == 0) | self._subsets
        weigh(counts, self._sizes, ordered, float(self._least), np.empty((2, self._classes)), results)
        gains, information, cuts = results.T
        useful = allowed & (gains > 1e-6) & (information > 1e-6)
        if not useful.any():
            return -1, []
        ratios = np.where(useful & (gains >= gains[useful].mean() - 1e-6), gains / information.clip(1e-9), -1)
        column = int(ratios.argmax())
        bins = orders.get(column, np.arange(self._sizes[column]))
        if not ordered[column]:
            return column, list(bins[:, None])
        cut = int(cuts[column]) + 1
        if not self.levels[column]:  # halfway through the empty bins, as far from both sides as can be
            cut += int(counts[column, cut:].any(1).argmax()) // 2
        return column, [bins[:cut], bins[cut:]]

    def span(self, column: int, bins: Array) -> tuple[float, float]:
        """The values in some adjoining bins of a numeric column."""
        tops = self.tops[column]
        low = np.nextafter(tops[bins[0] - 1], np.float32(np.inf)) if bins[0] else -np.inf
        return float(low), float(tops[bins[-1]]) if bins[-1] + 1 < len(tops) else np.inf

    def flattened(self, root: Node) -> Tree:
        """For the walker. What no training row showed, a missing value too, takes the heaviest branch."""
        nodes: list[list[object]] = []

        def place(node: Node) -> int:
            first, shares = len(nodes), (node.counts + 0.5) / (node.counts + 0.5).sum()
            tests = [
                (span, number)
                for number, (bins, _) in enumerate(node.branches[:-1])
                for span in (
                    zip(bins, bins, strict=True) if self.levels[node.column] else [self.span(node.column, bins)]
                )
            ]
            nodes.extend([node.column, span, (0, 0), shares] for span, _ in tests or [((0, 0), 0)])
            children = [place(child) for _, child in node.branches]
            for at, (_, number) in enumerate(tests):
                nodes[first + at][2] = (first + at + 1 if at + 1 < len(tests) else children[-1], children[number])
            return first

        place(root)
        return Tree(*map(np.array, zip(*nodes, strict=True)))
