"""Trees of any origin as arrays for one walker."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from epitope.models.base import Classifier, Model, Typical, in_blocks, softmax
from epitope.models.data import Array, Data

MOST_EXPLAINING = 40  # of boosted trees, the first ones decide; of a forest, any stand for all


class Tree(NamedTuple):
    """The root first, and each child after its parent. A leaf's column is -1."""

    column: Array
    ranges: Array  # low and high
    next: Array  # for a value outside the range or missing, and for one within
    outputs: Array

    @classmethod
    def of_cuts(cls, column: Array, cut: Array, sides: Array, missing_left: Array, outputs: Array) -> Self:
        """From nodes that send values up to `cut` to the first of their `sides`."""
        with np.errstate(over="ignore"):
            top = cut.astype(np.float32)
        top = np.where(top > cut, np.nextafter(top, -np.inf), top)
        far, flip = np.full_like(top, np.inf), missing_left.astype(bool)[:, None]
        ranges = np.where(flip, np.stack([np.nextafter(top, far), far], 1), np.stack([-far, top], 1))
        return cls(column, ranges, np.where(flip, sides, sides[:, ::-1]), outputs)


def _keys(values: Array, room: int) -> Array:
    from epitope.models.walker import put_keys

    keys = np.empty((values.shape[1], room), np.int32)
    put_keys(np.require(values, np.float32, ["C", "W"]).view(np.int32), keys)
    return keys


@dataclass(frozen=True)
class Trees(Classifier):
    column: Array  # these three are of the inner nodes
    ranges: Array
    next: Array
    roots: Array
    outputs: Array  # of every node
    additive: bool  # the outputs are logits to add, not chances to average; a single one is the attack's

    @classmethod
    def of(cls, trees: Sequence[Tree], additive: bool = False) -> Self:
        firsts = np.cumsum([0, *(len(tree.column) for tree in trees[:-1])])
        moved = (tree._replace(next=tree.next + first) for tree, first in zip(trees, firsts, strict=True))
        column, ranges, children, outputs = map(np.concatenate, zip(*moved, strict=True))
        order, inner = np.argsort(column < 0, kind="stable"), column >= 0
        place = np.argsort(order).astype(np.uint32)
        nodes = column[inner].astype(np.uint32), ranges[inner].astype(np.float32), place[children[inner]]
        return cls(*nodes, place[firsts], outputs[order].astype(np.float32), additive)

    def check(self) -> None:
        if (self.next <= np.arange(len(self.next))[:, None]).any():
            raise ValueError("a tree has a cycle")

    @cached_property
    def _nodes(self) -> Array:
        from epitope.models.walker import NODE

        nodes = np.empty(len(self.column), NODE)
        low, high = _keys(self.ranges, len(self.ranges)).astype(np.int64)
        is_empty = ~(self.ranges[:, 0] <= self.ranges[:, 1])
        nodes["low"], nodes["span"] = np.where(is_empty, 1 << 40, low), high - low
        nodes["column"], nodes["next"] = self.column, self.next
        return nodes

    def _walked(self, values: Array, roots: Array, credits: bool) -> Array:
        from epitope.models.walker import ROWS, SCRATCH, walk

        nodes, roots, outputs = self._nodes, roots.copy(), np.require(self.outputs, None, ["C", "W"])

        def walked(block: Array) -> Array:
            totals = np.zeros((block.shape[1] if credits else outputs.shape[1], ROWS))
            walk(nodes, roots, outputs, _keys(block, ROWS), len(block), totals, credits, np.empty(1, SCRATCH))
            return totals.T[: len(block)].astype(np.float32, order="C") if credits else totals.T[: len(block)]

        return in_blocks(walked, values, ROWS, side_by_side=True)

    def totals(self, values: Array) -> Array:
        return self._walked(values, self.roots, credits=False)

    def chances(self, data: Data) -> Array:
        if self.outputs.shape[1] == 1:
            return Model.chances(self, data)
        totals = self.totals(data.values)
        return softmax(totals) if self.additive else totals / totals.sum(1, keepdims=True)

    def score(self, data: Data) -> Array:
        return self.totals(data.values)[:, 0] if self.outputs.shape[1] == 1 else super().score(data)

    def drivers(self, data: Data, typical: Typical) -> Array:
        added = self._walked(data.values, self.roots[:MOST_EXPLAINING], credits=True)
        return added if self.outputs.shape[1] == 1 else -added  # the first of several outputs is the normal class's
