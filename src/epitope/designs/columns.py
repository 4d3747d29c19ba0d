"""Which of a table's columns a model may learn from."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from epitope.errors import EpitopeError
from epitope.sources.tables.layouts import NATIVE, Layout
from epitope.sources.tables.names import bare, tidy
from epitope.wording import listed

LEAST_TO_TELL = 200  # rows
ADDRESS = r"^(\d{1,3}(\.\d{1,3}){3}|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*)$"


@dataclass(frozen=True)
class Choice:
    keep: Collection[str] = ()  # in spite of the defaults
    drop: Collection[str] = ()
    from_packets: bool = False  # only what a feature view can compute


def _identifies(cells: pl.Series) -> bool:
    """Addresses, text that hardly repeats, or row numbers."""
    if cells.dtype == pl.String:
        is_address = cells.head(LEAST_TO_TELL).str.contains(ADDRESS).all() and cells.head(LEAST_TO_TELL).count() > 0
        return is_address or (len(cells) >= LEAST_TO_TELL and cells.n_unique() > 0.9 * len(cells))
    steps = cells.sort().diff().drop_nulls() if cells.dtype.is_numeric() and len(cells) >= LEAST_TO_TELL else None
    return steps is not None and len(steps) + 1 == len(cells) and (steps == 1).sum() > 0.99 * len(steps)


def learnable(rows: pl.DataFrame, layout: Layout, choice: Choice, notes: list[str]) -> pl.DataFrame:
    names = [name for name in rows.columns if not name.startswith("_")]
    keep, drop = ({bare(name) for name in layout.spell(tidy(list(some)))} for some in (choice.keep, choice.drop))
    if unknown := sorted((keep | drop) - set(map(bare, names))):
        raise EpitopeError(f"the input has no column {listed(unknown)}")
    free = [name for name in names if bare(name) not in keep | drop and rows[name].count()]
    reasons = {
        "only identify a row": [name for name in free if layout.identifies(name) or _identifies(rows[name])],
        "give the label away": [name for name in free if name in layout.leaking],
        "packets cannot give": [name for name in free if choice.from_packets and name in layout.beyond_packets],
    }
    if layout is not NATIVE:
        notes += [
            f"Left out columns that {why}: {listed(some, most=12)}. `--keep` keeps them."
            for why, some in reasons.items()
            if some
        ]
    gone = {name for some in reasons.values() for name in some}
    kept = [name for name in names if bare(name) in keep or (name in free and name not in gone)]
    if not kept:
        raise EpitopeError("no column is left to learn from")
    return rows.select(kept)
