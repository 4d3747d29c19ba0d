"""Counting in mergeable buckets of record time. Rows may come in any order and any batches: the counts are the same."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import polars as pl

from epitope.detect.spill import Spill, detached
from epitope.flows.schema import Batch

col = pl.col
ROWS_AT_ONCE = 150_000
ROWS_IN_MEMORY = 1_000_000  # in all windows together
PILES = 32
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


class Window:
    """The counts of one tally."""

    def __init__(self, tally: Tally, cleanup: ExitStack, rows_at_once: int = ROWS_AT_ONCE) -> None:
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
            self._merging_pays = len(self._parts[0]) < 0.9 * rows  # not where each row has its own key, as in a flood

    @property
    def rows(self) -> int:
        return sum(map(len, self._parts))

    def _merge(self) -> None:
        if self._parts and not self._is_merged:
            self._parts, self._is_merged = [self._merged(self._parts)], True

    def read(self) -> Iterator[pl.DataFrame]:
        """All counts, in frames that each hold whole groups."""
        if not self._spill:
            self._merge()
            yield from (part for part in self._parts if len(part))
            return
        self.set_aside()
        held: list[pl.DataFrame] = []
        for pile in range(PILES):
            for part in self._spill.get(pile):
                held.append(part.collect(engine="in-memory"))
                if sum(map(len, held[1:])) > max(self._most_rows, len(held[0])):
                    held = [self._merged(held)]
            if held and (pile == PILES - 1 or sum(map(len, held)) > self._most_rows):
                yield self._merged(held)
                held = []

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
            piled = pl.concat(self._parts).with_columns(pile=pl.struct(self._tally.by).hash() % PILES)
            for (pile,), part in piled.partition_by("pile", as_dict=True, include_key=False).items():
                self._spill.put(pile, part)
        self._parts = []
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


def with_episodes(counts: pl.DataFrame, by: Sequence[str], apart: int = 1) -> pl.DataFrame:
    """Number each run of buckets that are at most `apart` from the next, so that one activity is judged as one."""
    begins = pl.any_horizontal(col("bucket").diff() > apart, *(col(key).ne_missing(col(key).shift()) for key in by))
    return counts.sort(*by, "bucket").with_columns(episode=begins.fill_null(True).cum_sum())


def having(counts: pl.DataFrame, by: Sequence[str], condition: pl.Expr) -> pl.DataFrame:
    """The rows of the groups that meet a condition: a cheap first cut, before any sorting."""
    wanted = counts.group_by(by).agg(wanted=condition).filter("wanted")
    return counts.join(wanted, list(by), "semi", nulls_equal=True)


def busiest(counts: pl.DataFrame, key: str, weight: str = "count") -> list:  # type: ignore[type-arg]
    totals = counts.drop_nulls(key).group_by(key).agg(col(weight).sum())
    return totals.sort(weight, key, descending=[True, False])[key].to_list()
