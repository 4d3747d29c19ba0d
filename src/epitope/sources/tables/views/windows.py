"""Counting, for every row at once, the recent rows that share its key."""

from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

Numbers = NDArray[np.int64]


class Window:
    """Each row with those before it in time, back to a first one that never moves backwards. Ties keep their order."""

    def __init__(self, rows: pl.DataFrame, order: Numbers, firsts: Numbers) -> None:
        self.rows, self.order, self.firsts = rows, order, firsts

    @classmethod
    def of_rows(cls, rows: pl.DataFrame, time: str, most: int) -> Self:
        order = np.argsort(rows[time].dt.epoch("us").to_numpy(), kind="stable")
        return cls(rows, order, np.maximum(np.arange(len(rows)) - most + 1, 0))

    @classmethod
    def of_seconds(cls, rows: pl.DataFrame, time: str, seconds: int) -> Self:
        micros = rows[time].dt.epoch("us").to_numpy()
        order = np.argsort(micros, kind="stable")
        return cls(rows, order, np.searchsorted(micros[order], micros[order] - seconds * 1_000_000))

    def sharing(self, *keys: str) -> "Peers":
        return Peers(self, keys)


def _grouped(rows: pl.DataFrame, keys: tuple[str, ...], order: Numbers) -> tuple[Numbers, Numbers]:
    """The places in `order` that bring equal keys together, and the number of the group at each."""
    hashes = rows.select(keys).hash_rows().to_numpy()[order]
    places = np.argsort(hashes, kind="stable")
    hashes = hashes[places]
    return places, np.cumsum(hashes != np.roll(hashes, 1))


class Peers:
    """For each row, the rows of its window that have its key, itself included."""

    def __init__(self, window: Window, keys: tuple[str, ...]) -> None:
        self._rows, self._keys = window.rows, keys
        places, groups = _grouped(window.rows, keys, window.order)
        self._order, self._own = window.order[places], np.arange(len(places))
        # In this order, a row's peers are those from `_firsts` up to itself.
        offsets = groups * len(places)
        self._firsts = np.searchsorted(offsets + places, offsets + window.firsts[places])

    def _by_row(self, values: Numbers) -> pl.Series:
        result = np.empty_like(values)
        result[self._order] = values
        return pl.Series(result)

    def count(self) -> pl.Series:
        return self._by_row(self._own - self._firsts + 1)

    def having(self, truth: str) -> pl.Series:
        totals = np.concatenate([[0], np.cumsum(self._rows[truth].fill_null(False).to_numpy()[self._order])])
        return self._by_row(totals[self._own + 1] - totals[self._firsts])

    def distinct(self, name: str) -> pl.Series:
        """A row stands for its value until the value comes again, or the row leaves the window."""
        places, groups = _grouped(self._rows, (*self._keys, name), self._order)
        until = np.searchsorted(self._firsts, self._own, side="right")
        again = groups[:-1] == groups[1:]
        until[places[:-1][again]] = np.minimum(until[places[:-1][again]], places[1:][again])
        return self._by_row(self._own + 1 - np.cumsum(np.bincount(until, minlength=len(until) + 1))[:-1])
