"""Rows as models see them, and the columns that they were made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from epitope.models.storage import Stored

Array = NDArray[Any]
Cells = TypeVar("Cells", pl.Series, pl.Expr)
MOST_LEVELS = 255
LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Data:
    values: Array  # float32, NaN where missing; a category is its number
    levels: Array  # for each column, its number of categories, or 0
    labels: Array  # classes by number; 0 is normal
    held: Array  # rows kept out of training, to choose thresholds on
    classes: int = 2
    # More about each row. With `sequence`, each sequence's rows are together and in order.
    about: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def unlabelled(cls, values: Array, levels: Array) -> Self:
        return cls(values, levels, np.zeros(len(values), np.int32), np.zeros(len(values), bool))

    def __len__(self) -> int:
        return len(self.values)

    def rows(self, which: Array | slice) -> Self:
        about = {name: column[which] for name, column in self.about.items()}
        return replace(self, values=self.values[which], labels=self.labels[which], held=self.held[which], about=about)

    def columns(self, which: Array) -> Self:
        return replace(self, values=np.ascontiguousarray(self.values[:, which]), levels=self.levels[which])

    def training(self) -> Self:
        return self.rows(~self.held) if self.held.any() else self

    def normal(self) -> Self:
        return self.rows(~self.held & (self.labels == 0))

    def sample(self, most: int, seed: int) -> Self:
        """Rare classes keep more than their share."""
        if len(self) <= most:
            return self
        chance = np.bincount(self.labels)[self.labels] ** -0.25
        lots = np.random.default_rng(seed).exponential(size=len(self)) / chance
        return self.rows(np.sort(np.argpartition(lots, most)[:most]))

    def starts(self) -> Array:
        """Which rows begin a sequence."""
        return np.diff(self.about["sequence"], prepend=-1) != 0


@dataclass(frozen=True)
class Columns(Stored):
    names: Sequence[str]
    categories: Sequence[Sequence[str] | None]  # commonest first; one more number stands for all the others

    @classmethod
    def of(cls, rows: pl.DataFrame) -> Self:
        def commonest(cells: pl.Series) -> list[str]:
            counts = _plain(cells).drop_nulls().alias("value").value_counts()
            return counts.sort("count", "value", descending=[True, False])["value"].head(MOST_LEVELS - 1).to_list()

        return cls(rows.columns, [None if cells.dtype.is_numeric() else commonest(cells) for cells in rows])

    @property
    def numeric(self) -> dict[str, bool]:
        return {name: known is None for name, known in zip(self.names, self.categories, strict=True)}

    def encode(self, rows: pl.DataFrame) -> Data:
        def encoded(cells: pl.Expr, known: Sequence[str] | None) -> pl.Expr:
            if known is None:
                return cells.cast(pl.Float64, strict=False).clip(-LARGEST, LARGEST).cast(pl.Float32)
            text, numbers = _plain(cells), {name: number for number, name in enumerate(known)}
            return pl.when(cells.is_not_null()).then(
                text.replace_strict(numbers, default=len(known), return_dtype=pl.Float32)
            )

        columns = [
            encoded(pl.nth(rows.get_column_index(name)), known).alias(str(at))
            for at, (name, known) in enumerate(zip(self.names, self.categories, strict=True))
        ]
        levels = np.array([0 if known is None else len(known) + 1 for known in self.categories])
        return Data.unlabelled(rows.select(columns).to_numpy(order="c", writable=True), levels)


def _plain(cells: Cells) -> Cells:
    return cells.cast(pl.String).str.to_lowercase()


def binned(data: Data, most: int) -> tuple[Array, list[Array]]:
    """Each value's bin, with `most` for a missing one; and each column's bins, by their highest values."""
    codes, tops = np.empty(data.values.shape, np.uint16), []
    for index, column in enumerate(data.values.T):
        top = np.arange(data.levels[index], dtype=np.float32) if data.levels[index] else knots(column, most)
        codes[:, index] = bins_of(column, top, most)
        tops.append(top)
    return codes, tops


def bins_of(column: Array, tops: Array, missing: int) -> Array:
    return np.where(np.isnan(column), missing, np.searchsorted(tops[:-1], column).clip(max=missing - 1))


def knots(column: Array, most: int) -> Array:
    """A column's distinct values or, if there are too many, some that are spread by rank and some by value."""
    known = np.sort(column[~np.isnan(column)])
    distinct = np.unique(known)
    if len(distinct) <= most:
        return distinct if len(distinct) else np.zeros(1, np.float32)
    return np.union1d(*(each[np.linspace(0, len(each) - 1, most // 2).astype(int)] for each in (known, distinct)))
