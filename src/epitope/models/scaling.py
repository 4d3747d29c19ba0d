"""Columns brought to one scale, for models that add them up or measure distances."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, Self

import numpy as np

from epitope.models.data import Array, Data, knots
from epitope.models.storage import Stored

Scale = Literal["log", "rank"]
KNOTS = 128
MOST_INDICATED = 24  # categories of a column; the rest share one indicator
LEAST_SPREAD = 0.3
_DEVIATE = np.vectorize(NormalDist().inv_cdf, otypes=[float])


@dataclass(frozen=True)
class Scaling(Stored):
    """Numbers go through a logarithm or, with `knots`, through their ranks. Categories and gaps become indicators."""

    numeric: Array
    units: Array
    knots: Sequence[Array]  # for each numeric column: values, and their normal deviates
    centre: Array
    spread: Array
    indicated: Array  # the column of each indicator
    ranges: Array  # the lowest and highest category of each; NaN stands for a missing value

    @classmethod
    def of(cls, data: Data, scale: Scale = "log") -> Self:
        numeric = np.flatnonzero(data.levels == 0)
        values = data.values[:, numeric]
        units = np.nan_to_num(np.nanmedian(np.where(values == 0, np.nan, np.abs(values)), 0), nan=1).clip(1e-9)
        ranked = [_ranks(column) for column in values.T] if scale == "rank" else []
        logs = np.arcsinh(values / units.astype(np.float64))
        centre, spread = np.nan_to_num(np.nanmean(logs, 0)), np.nan_to_num(np.nanstd(logs, 0)).clip(LEAST_SPREAD)
        indicators: list[tuple[float, ...]] = [
            (column, level, level if level + 1 < min(levels, MOST_INDICATED) else levels)
            for column, levels in enumerate(data.levels)
            for level in range(min(levels, MOST_INDICATED))
        ]
        # Columns that are always missing together need one indicator.
        gaps = {np.packbits(gap).tobytes(): at for at, gap in enumerate(np.isnan(data.values).T) if gap.any()}
        indicators += [(column, np.nan, np.nan) for column in gaps.values()]
        table = np.array(indicators, np.float32).reshape(-1, 3)
        return cls(numeric, units, ranked, centre, spread, table[:, 0].astype(int), table[:, 1:])

    @property
    def sources(self) -> Array:
        """The column that each output comes from."""
        return np.concatenate([self.numeric, self.indicated])

    def apply(self, values: Array) -> Array:
        columns = np.ascontiguousarray(values.T)
        scaled = np.empty((len(self.sources), len(values)), np.float32)
        numbers, marks = scaled[: len(self.numeric)], columns[self.indicated]
        for place, (points, deviates) in enumerate(self.knots):
            numbers[place] = np.interp(columns[self.numeric[place]], points, deviates)
        if not self.knots:
            logs = np.arcsinh(columns[self.numeric] / self.units[:, None].astype(np.float64))
            numbers[:] = (logs - self.centre[:, None]) / self.spread[:, None]
        numbers[np.isnan(numbers)] = 0
        low, high = self.ranges[:, :1], self.ranges[:, 1:]
        scaled[len(self.numeric) :] = ((marks >= low) & (marks <= high)) | (np.isnan(marks) & np.isnan(low))
        return scaled.T

    def by_column(self, parts: Array, width: int) -> Array:
        """Sums over the outputs that come from each column."""
        return parts @ (self.sources[:, None] == np.arange(width)).astype(np.float32)


def _ranks(column: Array) -> Array:
    known, points = np.sort(column[~np.isnan(column)]), knots(column, KNOTS)
    # A value just beside a common one ranks past all of its rows, and so is far from it.
    common = points[np.searchsorted(known, points, "right") - np.searchsorted(known, points) > len(known) / KNOTS]
    beside = np.concatenate([np.nextafter(common, np.float32(side)) for side in (-np.inf, np.inf)])
    points = np.union1d(points, beside[np.isfinite(beside)]).astype(np.float64)
    shares = (np.searchsorted(known, points) + np.searchsorted(known, points, "right") + 1) / (2 * len(known) + 2)
    edge, reach = -_DEVIATE(1 / (2 * len(known) + 2)), (np.abs(points[[0, -1]]) / 4 + 1e-9)[:, None] * [1, 4000]
    points = np.concatenate([points[0] - reach[0, ::-1], points, points[-1] + reach[1]])
    return np.stack([points, np.concatenate([[-2 * edge, -edge], _DEVIATE(shares), [edge, 2 * edge]])])
