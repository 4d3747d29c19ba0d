"""Ways to part labelled rows into training and test rows."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import polars as pl

from epitope.errors import EpitopeError
from epitope.models.search import fold_numbers
from epitope.sources.tables.families import NORMAL

Method = Literal["folds", "time", "family"]
Split = tuple[pl.DataFrame, pl.DataFrame]
TEST_SHARE = 0.3
LEAST_FAMILY = 10  # rows


def splits(rows: pl.DataFrame, method: Method, folds: int, seed: int) -> Iterator[Split]:
    labels = rows["_label"]
    if method == "time":
        if "_time" not in rows.columns or rows["_time"].n_unique() < 3:
            raise EpitopeError("a split by time needs a column of times")
        late = (rows["_time"] > rows["_time"].quantile(1 - TEST_SHARE, "lower")).fill_null(False)
        yield rows.filter(~late), rows.filter(late)
    elif method == "folds":
        numbers = fold_numbers(labels.rank("dense").to_numpy(), folds, seed)
        yield from ((rows.filter(numbers != fold), rows.filter(numbers == fold)) for fold in np.unique(numbers))
    else:
        families = sorted(
            name for name, count in labels.value_counts().rows() if name != NORMAL and count >= LEAST_FAMILY
        )
        if len(families) < 2:
            raise EpitopeError(f"leaving a family out needs two families of {LEAST_FAMILY} rows or more")
        # Each family is tested beside its own share of the normal rows.
        lots = pl.Series(np.random.default_rng(seed).random(len(rows)) / TEST_SHARE * len(families)).floor()
        for number, family in enumerate(families):
            test = (labels == family) | ((labels == NORMAL) & (lots == number))
            yield rows.filter(~test), rows.filter(test)
