"""Training a design again with the flows that people have judged."""

import polars as pl

from epitope.designs.columns import Choice
from epitope.designs.design import Design
from epitope.designs.trained import TrainedDesign
from epitope.designs.training import train
from epitope.errors import EpitopeError
from epitope.models.base import Run
from epitope.sources.tables.families import NORMAL
from epitope.sources.tables.flow_rows import looks_across_flows, rows_for
from epitope.sources.tables.layouts import LAYOUTS

col = pl.col
MOST_KEPT = 40_000
JUDGES = 6  # one row in so many


def with_judges(rows: pl.DataFrame) -> pl.DataFrame:
    """Equal rows fall on the same side."""
    return rows.with_columns(_judges=rows.select(pl.exclude("^_.*$")).hash_rows() % JUDGES == 0)


def kept_of(rows: pl.DataFrame, model: TrainedDesign) -> pl.DataFrame:
    """A sample in which rare families stay whole."""
    own = rows.select(*model.columns.names, "^_.*$")
    return own.bottom_k(MOST_KEPT, by=pl.int_range(pl.len()).shuffle(0).over("_label") / pl.len().over("_label").sqrt())


def _errors(model: TrainedDesign, rows: pl.DataFrame) -> float:
    """The mean of the shares missed of each family, and of the normal rows flagged."""
    wrong = model.judge(rows, explain=False)["attack"] == (rows["_label"] == NORMAL)
    rates = rows.select("_label", wrong=wrong).group_by("_label").agg(col("wrong").mean())
    return float(rates.group_by(col("_label") == NORMAL).agg(col("wrong").mean())["wrong"].sum() / 2)


def retrained(
    old: TrainedDesign, kept: pl.DataFrame, judged: dict[str, pl.DataFrame], verdicts: list[str], forced: bool
) -> tuple[TrainedDesign, str]:
    """From flows by family. The old model is returned unless the new one validates no worse; then, what happened."""
    if looks_across_flows(old.layout):
        return old, "the model was left alone, since a sample of flows cannot give its counts over time"
    new = [rows_for(flows, old.layout).with_columns(_label=pl.lit(family)) for family, flows in judged.items()]
    if any(name not in each.columns for each in new for name in old.columns.names):
        return old, "the model was left alone, since traffic lacks its columns"
    added = (with_judges(each.select(*old.columns.names, "^_.*$")) for each in new)
    rows = pl.concat([kept, *added], how="diagonal_relaxed")
    training, judges = rows.filter(~col("_judges")), rows.filter("_judges")
    try:
        design, run = Design.of(old.title, old.design), Run(old.provenance["seed"], old.false_alarms)
        model = train(
            training,
            LAYOUTS[old.layout],
            design,
            Choice(keep=old.columns.names),
            run,
            old.provenance | {"verdicts": verdicts},
        )
        before, now = _errors(old, judges), _errors(model, judges)
    except EpitopeError as error:
        return old, f"the model was left alone: {error}"
    figures = f"its errors on {len(judges):,} held-out rows are {now:.2%}, against {before:.2%}"
    return (
        (model, f"the model was trained again: {figures}")
        if now <= before or forced
        else (old, f"a new model was refused: {figures}")
    )
