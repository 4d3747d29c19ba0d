"""Counting in mergeable buckets of record time. Rows may come in any order and any batches: the counts are the same."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from epitope.detect.spill import Spill, detached
from epitope.flows.schema import Batch
from epitope.sources.threads import ahead

col = pl.col
ROWS_AT_ONCE = 150_000
ROWS_IN_MEMORY = 700_000  # in all windows together
PILES = 32
WEIGHT_CELLS = 1 << 21
SLIGHT = 2  # records in a group, as each forged source of a flood has


@dataclass(frozen=True, eq=False)
class Tally:
    """What to count. A row of counts has the keys, `bucket`, `count`, `first`, `last` and the measures."""

    frame: str
    seconds: int
    by: Sequence[str]  # a group is always judged whole
    each: Sequence[str] = ()  # details, kept apart so that they can be counted distinctly
    where: pl.Expr | bool = True
    columns: dict[str, pl.Expr] = field(default_factory=dict)  # computed after `where`
    sums: Sequence[str] = ()
    highest: Sequence[str] = ()
    lowest: Sequence[str] = ()
    # Per group and bucket. Those with the lowest hashes are kept, and the rest are summed in a row with null details.
    most_details: int = 1 << 17
    explode: str | None = None
    weight: str | None = None  # a sum by which a reader can pass over a group's light buckets


class Window:
    """The counts of one tally."""

    def __init__(self, tally: Tally, cleanup: ExitStack, rows_at_once: int = ROWS_AT_ONCE, depth: int = 0) -> None:
        self._depth = depth
        self._weights: pl.Series | None = None  # of what was set aside, by a hash of group and bucket
        self._tally, self._most_rows = tally, rows_at_once
        self._group = [*tally.by, "bucket"]
        self._parts: list[pl.DataFrame] = []
        self._spill = Spill(cleanup)
        self._is_merged, self._merging_pays = False, True
        self._spills = 0
        self.was_capped = False

    def count(self, batch: Batch) -> pl.LazyFrame | None:
        """The query for a batch's counts."""
        tally = self._tally
        if tally.frame not in batch.frames:
            return None
        rows = batch.frames[tally.frame].lazy().filter(tally.where).with_columns(**tally.columns)
        first, last = ("time", "time") if "time" in batch.frames[tally.frame].columns else ("start", "end")
        return (rows.explode(tally.explode) if tally.explode else rows).select(
            *tally.by,
            (col(first).dt.epoch("s") // tally.seconds).alias("bucket"),
            *tally.each,
            pl.lit(1, pl.Int64).alias("count"),
            *(col(name).cast(pl.Int64) for name in tally.sums),
            col(first).alias("first"),
            *tally.lowest,
            col(last).alias("last"),
            *tally.highest,
        )

    def add(self, counts: pl.DataFrame) -> None:
        self._parts.append(counts)
        self._is_merged = False
        rows = self.rows
        if self._merging_pays and rows > max(self._most_rows // 3, 2 * len(self._parts[0])):
            self._merge()
            self._merging_pays = len(self._parts[0]) < 0.6 * rows  # not where each row has its own key, as in a flood

    @property
    def rows(self) -> int:
        return sum(map(len, self._parts))

    def _merge(self) -> None:
        if self._parts and not self._is_merged:
            self._parts, self._is_merged = [self._merged(self._parts)], True

    def read(self, least_weight: float = 0) -> Iterator[pl.DataFrame]:
        """All counts, in frames that each hold whole groups. Buckets lighter than `least_weight` may be left out."""
        if not self._spill:
            self._merge()
            yield from (part for part in self._parts if len(part))
            return
        self.set_aside()
        yield from ahead(self._read_piles(least_weight), 1)

    def _read_piles(self, least_weight: float) -> Iterator[pl.DataFrame]:
        heavy = self._weights >= least_weight if least_weight and self._weights is not None else None
        held: list[pl.DataFrame] = []
        for pile in range(PILES) if heavy is None or heavy.any() else ():
            parts = (part.collect(engine="in-memory") for part in self._spill.get(pile))
            if heavy is not None:
                parts = (part.filter(heavy.gather(self._cells(part))) for part in parts)
            if self._spill.rows(pile) > 3 * self._most_rows and not self._depth:
                yield from self._divided(parts)
                continue
            for part in filter(len, parts):
                held.append(part)
                if sum(map(len, held[1:])) > max(2 * self._most_rows, len(held[0])):
                    held = [self._merged(held)]
            if sum(map(len, held)) > self._most_rows:
                yield self._merged(held)
                held = []
        if held:
            yield self._merged(held)

    def _divided(self, parts: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """A pile too large to hold is piled again."""
        with ExitStack() as cleanup:
            finer = Window(replace(self._tally, weight=None), cleanup, self._most_rows, self._depth + 1)
            for part in parts:
                finer.add(part)
                if finer.rows > 2 * self._most_rows:
                    finer.set_aside()
            yield from finer.read()
            self.was_capped |= finer.was_capped

    def _cells(self, counts: pl.DataFrame) -> pl.Series:
        return counts.select(key_of(self._group) % WEIGHT_CELLS).to_series().cast(pl.UInt32)

    def keep(self, wanted: pl.Expr) -> None:
        """Forget all other counts. Only for a window that was never set aside."""
        self._merge()
        if self._parts and not self._parts[0].select(wanted.all()).item():
            self._parts = [detached(self._parts[0].filter(wanted))]

    def rekey(self, key: pl.Expr) -> None:
        """Give a key new values. Only for a window that was never set aside."""
        self._parts, self._is_merged = [part.with_columns(key) for part in self._parts], False

    def shrink(self, most: int) -> int:
        """If there are more rows than `most`, forget the oldest. Returns their number.

        Slight groups get half the room at most, so that a flood of them cannot push out what is known of the others.
        """
        self._merge()
        if (before := self.rows) > most:
            room, counts = most * 3 // 4, self._parts[0]
            is_slight = counts.select(col("count").sum().over(self._tally.by) <= SLIGHT).to_series()
            slight = counts.filter(is_slight).top_k(room // 2, by="last")
            others = counts.filter(~is_slight).top_k(room - len(slight), by="last")
            self._parts = [detached(pl.concat([slight, others], rechunk=True))]
        return before - self.rows

    def set_aside(self) -> None:
        if self._parts:
            counts, self._parts = pl.concat(self._parts, rechunk=True), []
            piles = counts.select(key_of(self._tally.by) // PILES**self._depth % PILES).to_series().cast(pl.UInt8)
            order, ends = piles.to_numpy().argsort(kind="stable"), np.bincount(piles, minlength=PILES).cumsum()
            rows = {pile: own for pile, own in enumerate(np.split(order, ends)) if len(own)}
            with ThreadPoolExecutor(pl.thread_pool_size()) as threads:
                list(threads.map(lambda pile: self._spill.put(pile, counts[rows[pile]]), rows))
            if weight := self._tally.weight:
                added = pl.Series(np.bincount(self._cells(counts), counts[weight].fill_null(0), WEIGHT_CELLS))
                self._weights = added if self._weights is None else self._weights + added
        self._spills += 1
        self._merging_pays |= self._spills % 8 == 0

    def _merged(self, parts: list[pl.DataFrame]) -> pl.DataFrame:
        tally = self._tally
        measures = col("count", *tally.sums).sum(), col("first", *tally.lowest).min(), col("last", *tally.highest).max()
        counts = pl.concat(parts).lazy().group_by(*self._group, *tally.each).agg(measures).collect(engine="streaming")
        if not tally.each or len(counts) <= tally.most_details:
            return counts
        if counts.group_by(self._group).len()["len"].max() <= tally.most_details:  # type: ignore[operator]
            return counts
        self.was_capped = True
        is_rest = pl.all_horizontal(col(tally.each).is_null())
        place = pl.when(~is_rest).then(pl.struct(tally.each).hash()).rank("ordinal").over(self._group)
        kept = counts.with_columns(kept=place <= tally.most_details)
        return (
            kept.with_columns(pl.when("kept").then(col(tally.each))).group_by(*self._group, *tally.each).agg(measures)
        )


def count_all(windows: Collection[Window], batch: Batch, rows_in_memory: int = ROWS_IN_MEMORY) -> None:
    queries = {window: query for window in windows if (query := window.count(batch)) is not None}
    for window, counts in zip(queries, pl.collect_all(queries.values(), engine="in-memory"), strict=True):
        window.add(counts)
    while sum(window.rows for window in windows) > rows_in_memory:
        max(windows, key=lambda window: window.rows).set_aside()


def key_of(names: Sequence[str]) -> pl.Expr:
    """One number for some columns, which is far quicker to group and sort by."""
    return pl.struct(names).hash()


def with_episodes(counts: pl.DataFrame, by: Sequence[str], apart: int = 1) -> pl.DataFrame:
    """Number each run of buckets that are at most `apart` from the next, so that one activity is judged as one."""
    begins = (col("bucket").diff() > apart) | (col("episode") != col("episode").shift())
    ordered = counts.with_columns(episode=key_of(by)).sort("episode", "bucket")
    return ordered.with_columns(episode=begins.fill_null(True).cum_sum())


def having(counts: pl.DataFrame, by: Sequence[str], condition: pl.Expr) -> pl.DataFrame:
    """The rows of the groups that meet a condition: a cheap first cut, before any sorting."""
    keys = counts.select(_key=key_of(by)).to_series()
    wanted = counts.with_columns(keys).group_by("_key").agg(wanted=condition).filter("wanted")
    return counts.filter(keys.is_in(wanted["_key"].implode()))


def busiest(counts: pl.DataFrame, key: str, weight: str = "count") -> list[Any]:
    """In Python, since a query's fixed cost is that of thousands of rows, and most findings have a few dozen."""
    totals: dict[Any, int] = {}
    for value, amount in zip(counts[key].to_list(), counts[weight].to_list(), strict=True):
        totals[value] = totals.get(value, 0) + (amount or 0)
    totals.pop(None, None)
    return sorted(sorted(totals), key=totals.__getitem__, reverse=True)
