"""Matching many signatures at the cost of a few.

Each feature's values fall into classes that no condition tells apart. Each class has a bit for every signature that it
does not rule out, so a row's matches are the bits that all its classes share.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from epitope.detect.conditions import BOUNDS, Condition, value_of
from epitope.detect.signatures import Signature
from epitope.models.data import Array


@dataclass(frozen=True)
class _Lookup:
    classes: pl.Expr  # 0 for a missing value
    bits: Array


def _classes(values: pl.Expr, conditions: Sequence[Condition]) -> tuple[pl.Expr, Array]:
    """The class of each value, and an example of each class."""
    if conditions[0].test in BOUNDS:
        bounds = np.array([each.value for each in conditions], float)
        above = np.array([each.test == "at most" for each in conditions])
        edges = pl.Series(np.unique(np.where(above, np.nextafter(bounds, np.inf), bounds)))
        classes = values.cast(pl.Float64).map_batches(
            lambda own: (edges.search_sorted(own, "right") + 1).set(own.is_null(), 0), pl.UInt32, is_elementwise=True
        )
        return classes, np.array([np.nan, -np.inf, *edges])
    named = sorted({str(value) for each in conditions if isinstance(each.value, tuple) for value in each.value})
    texts = values.cast(pl.String)
    classes = texts.replace_strict(named, list(range(2, len(named) + 2)), default=1, return_dtype=pl.UInt32)
    return pl.when(texts.is_not_null()).then(classes).otherwise(0), np.array([None, None, *named], object)


def _allowed(condition: Condition, examples: Array) -> Array:
    """`Condition.of` for the examples, without a query for each of thousands of conditions."""
    if not isinstance(condition.value, tuple):
        return examples >= condition.value if condition.test == "at least" else examples <= condition.value
    known = np.arange(len(examples)) > 0
    if condition.test in ("is", "is not"):
        named = np.logical_or.reduce([examples == str(each) for each in condition.value])
        return known & (named == (condition.test == "is"))
    return known  # a search is made later, on the rows that are left


class SignatureIndex:
    """Of signatures about one subject. A window condition is left for the caller."""

    def __init__(self, signatures: Sequence[Signature]) -> None:
        self._count = len(signatures)
        groups: dict[tuple[str, bool], list[tuple[int, Condition]]] = defaultdict(list)
        self._searches: dict[int, list[pl.Expr]] = defaultdict(list)
        for number, signature in enumerate(signatures):
            for each in signature.conditions:
                if each.test in ("contains", "starts with"):
                    self._searches[number].append(each.holds(signature.subject))
                if each is not signature.window:
                    groups[each.feature, each.test in BOUNDS].append((number, each))
        self._lookups = [self._lookup(value_of(name, signatures[0].subject), own) for (name, _), own in groups.items()]

    def _lookup(self, values: pl.Expr, conditions: list[tuple[int, Condition]]) -> _Lookup:
        classes, examples = _classes(values, [each for _, each in conditions])
        allowed = np.zeros((len(examples), -(-self._count // 64) * 64), bool)
        allowed[:, : self._count] = True
        for number, each in conditions:
            allowed[:, number] &= _allowed(each, examples)
        return _Lookup(classes, np.packbits(allowed, 1).view(np.uint64))

    def matches(self, rows: pl.DataFrame) -> tuple[Array, Array]:
        """Pairs of a row's number and a signature's, by row."""
        classes = rows.select(each.classes.alias(str(at)) for at, each in enumerate(self._lookups))
        alive, bits = np.arange(len(rows)), np.uint64(2**64 - 1)
        for lookup, own in zip(self._lookups, classes, strict=True):
            shared = lookup.bits.take(own.to_numpy()[alive], 0) & bits
            kept = np.flatnonzero(np.bitwise_or.reduce(shared, 1))
            alive, bits = (alive[kept], shared[kept]) if len(kept) < len(alive) else (alive, shared)  # type: ignore[assignment]
        places, numbers = np.nonzero(np.unpackbits(np.asarray(bits).view(np.uint8), 1))
        found, right = alive[places], np.ones(len(places), bool)
        for number in self._searches.keys() & set(np.unique(numbers).tolist()):
            own_pairs = np.flatnonzero(numbers == number)
            held = rows[found[own_pairs]].select(pl.all_horizontal(self._searches[number]))
            right[own_pairs] = held.to_series().to_numpy()
        return found[right], numbers[right]
