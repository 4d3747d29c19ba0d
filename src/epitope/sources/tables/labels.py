"""Finding the labels of a table or a log."""

from collections.abc import Sequence

import polars as pl

from epitope.errors import EpitopeError
from epitope.sources.tables.families import ATTACK, NORMAL, families
from epitope.sources.tables.layouts import LABELS, OTHER, Layout, first_of
from epitope.sources.tables.names import bare, tidy
from epitope.wording import listed

col = pl.col


def label_column(names: Sequence[str], layout: Layout, named: str | None) -> str:
    if named:
        found = first_of([bare(layout.spell(tidy([named]))[0])], names)
        if not found:
            raise EpitopeError(f"it has no column {named}; its last ones are {listed(names[-3:])}")
        return found
    found = None if layout is OTHER else first_of(LABELS, names)
    if not found and names[-1] in layout.columns:
        raise EpitopeError("it has no label column")
    return found or names[-1]


def labels_in(rows: pl.DataFrame, column: str, layout: Layout) -> pl.Series:
    """UNSW-NB15 leaves a benign row's family empty, and some copies number the families."""
    labels = families(rows[column], layout.families)
    if column != "label" and "label" in rows.columns and layout is not OTHER:
        verdicts = families(rows["label"], {})
        verdicts = verdicts.set(~verdicts.is_in([NORMAL, ATTACK]).fill_null(True), None)  # as in a row of totals
        return verdicts.zip_with(verdicts.eq_missing(NORMAL) | labels.is_null(), labels)
    return labels


def log_labels(rows: pl.DataFrame) -> pl.Series | None:
    """IoT-23 gives a verdict and a family, in TSV parted from the column before by spaces alone."""
    if "label" not in rows.columns:
        return None
    if "detailed-label" not in rows.columns:
        return families(rows["label"], {})
    verdict, family = (
        pl.coalesce(name, col("tunnel_parents").str.extract(r"\s(\S+)\s+(\S+)$", group))
        for group, name in enumerate(("label", "detailed-label"), 1)
    )
    return families(rows.select(pl.when(family != "-").then(family).otherwise(verdict)).to_series(), {})
