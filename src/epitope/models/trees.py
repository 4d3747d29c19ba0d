"""Trees of any origin as arrays for one walker."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from epitope.models.base import Classifier, Model, Typical, softmax
from epitope.models.data import Array, Data

ROWS_PER_TASK = 2048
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
        nodes["column"], (nodes["low"], nodes["high"]), nodes["next"] = self.column, self.ranges.T, self.next
        return nodes

    def totals(self, values: Array) -> Array:
        from epitope.models.walker import LANES, walk

        nodes, totals = self._nodes, np.zeros((len(values), self.outputs.shape[1]))
        values, roots, outputs = (np.require(each, None, ["C", "W"]) for each in (values, self.roots, self.outputs))
        _side_by_side(
            len(values), lambda at: walk(nodes, roots, outputs, values[at], totals[at], np.empty((3, LANES), np.uint32))
        )
        return totals

    def chances(self, data: Data) -> Array:
        if self.outputs.shape[1] == 1:
            return Model.chances(self, data)
        totals = self.totals(data.values)
        return softmax(totals) if self.additive else totals / totals.sum(1, keepdims=True)

    def score(self, data: Data) -> Array:
        return self.totals(data.values)[:, 0] if self.outputs.shape[1] == 1 else super().score(data)

    def drivers(self, data: Data, typical: Typical) -> Array:
        from epitope.models.walker import attribute

        nodes, roots, values = (
            self._nodes,
            self.roots[:MOST_EXPLAINING].copy(),
            np.require(data.values, None, ["C", "W"]),
        )
        levels = self.outputs[:, 0] * np.float32(1 if self.outputs.shape[1] == 1 else -1)
        added = np.zeros_like(values)
        _side_by_side(len(values), lambda at: attribute(nodes, roots, levels, values[at], added[at]))
        return added


def _side_by_side(rows: int, work: Callable[[slice], None]) -> None:
    tasks = [slice(at, at + ROWS_PER_TASK) for at in range(0, rows, ROWS_PER_TASK)]
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        list((threads.map if len(tasks) > 1 else map)(work, tasks))
