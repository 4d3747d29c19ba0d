"""Sequences of symbols, their n-grams, and the interface of the models that score whole sequences."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from epitope.models.data import Array
from epitope.models.storage import Stored

SYMBOL_BITS = 21  # so that three fit in a key
ANY_GROUP = -1


def places_in_sequences(starts: Array) -> Array:
    numbers = np.arange(len(starts))
    return numbers - np.maximum.accumulate(numbers * starts)


def found_in(known: Array, keys: Array) -> tuple[Array, Array]:
    """Each key's place among sorted ones, and whether it is there."""
    places = np.searchsorted(known, keys).clip(max=len(known) - 1)
    return places, known[places] == keys


@dataclass(frozen=True)
class Sequences(Stored):
    symbols: Array  # from 0, one sequence after another
    lengths: Array  # none is 0
    groups: Array  # what made each sequence, or `ANY_GROUP`

    def check(self) -> None:
        if self.lengths.sum() != len(self.symbols) or len(self.groups) != len(self.lengths):
            raise ValueError("the lengths do not fit the symbols")

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def firsts(self) -> Array:
        return np.cumsum(self.lengths) - self.lengths

    @property
    def starts(self) -> Array:
        """Which symbols begin a sequence."""
        starts = np.zeros(len(self.symbols), bool)
        starts[self.firsts] = True
        return starts

    def take(self, which: Array | slice) -> Self:
        lengths = self.lengths[which]
        shifts = np.repeat(self.firsts[which] - (np.cumsum(lengths) - lengths), lengths)
        return type(self)(self.symbols[np.arange(len(shifts)) + shifts], lengths, self.groups[which])

    def each(self, values: Array) -> list[Array]:
        """A value for every symbol, split by sequence."""
        return np.split(values, self.firsts[1:]) if len(self) else []

    def means(self, values: Array) -> Array:
        return np.add.reduceat(values, self.firsts, dtype=np.float64) / self.lengths

    def grams(self, order: int) -> Array:
        """A key for the n-gram that ends at each symbol. Those at a sequence's start are shorter."""
        places, own = places_in_sequences(self.starts), self.symbols.astype(np.int64) + 1
        keys = own.copy()
        for back in range(1, order):
            keys |= (np.roll(own, back) * (places >= back)) << (SYMBOL_BITS * back)
        return keys


@dataclass(frozen=True)
class Bag(Stored):
    """Sequences as unit vectors of n-gram counts, raised to a power: 0 asks only whether an n-gram is present."""

    order: int
    power: float
    keys: Array  # of the known n-grams, sorted

    @classmethod
    def of(cls, sequences: Sequences, order: int, power: float) -> Self:
        return cls(order, power, np.unique(sequences.grams(order)))

    def __call__(self, sequences: Sequences) -> sparse.csr_array:
        """An unknown n-gram has no column, but counts towards the length."""
        keys, columns = np.unique(sequences.grams(self.order), return_inverse=True)
        cells, counts = np.unique(
            np.repeat(np.arange(len(sequences)), sequences.lengths) * len(keys) + columns, return_counts=True
        )
        rows, columns = np.divmod(cells, len(keys))
        values = counts.astype(np.float64) ** self.power
        values /= np.sqrt(np.bincount(rows, np.square(values)))[rows]
        places, known = (each[columns] for each in found_in(self.keys, keys))
        cell_places = rows[known].astype(np.int32), places[known].astype(np.int32)
        return sparse.csr_array((values[known], cell_places), shape=(len(sequences), len(self.keys)))

    def at_each_symbol(self, sequences: Sequences, values: Array) -> Array:
        """The value of the n-gram that ends there, or 0 for an unknown one."""
        places, known = found_in(self.keys, sequences.grams(self.order))
        return values[places] * known


class SequenceModel(Stored, ABC):
    @abstractmethod
    def score(self, sequences: Sequences) -> Array:
        """Higher is worse."""

    def blame(self, sequences: Sequences) -> Array:
        """How much each symbol speaks for an attack."""
        return np.zeros(len(sequences.symbols))
