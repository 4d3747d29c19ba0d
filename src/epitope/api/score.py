"""A verdict for every row of a table, or every flow of some traffic."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from epitope.designs.trained import TrainedDesign, load_model
from epitope.files import replacing
from epitope.flows.files import spreadsheet_safe
from epitope.sources.inputs import Paths, Progress
from epitope.sources.tables.rows import Reading, Rows

col = pl.col


def _scored(source: Rows, model: TrainedDesign) -> Iterator[pl.DataFrame]:
    reading = Reading(with_context=bool(model.needs), numeric=model.columns.numeric)
    for rows in [source.whole(reading)] if model.needs else source.frames(reading):
        yield model.judge(rows, source).with_columns(stage=pl.when("attack").then(pl.lit("model")))


def score(
    inputs: Paths, out: str | Path, *, model: str | Path | None, state: object = None, progress: Progress | None = None
) -> tuple[int, int]:
    source, rows, alarms = Rows(inputs, progress), 0, 0
    source.protect(out)
    with replacing(Path(out)) as file:
        for judged in _scored(source, load_model(model or "", TrainedDesign)):
            spreadsheet_safe(judged.cast({"attack": pl.Int8})).write_csv(file, include_header=not rows)
            rows, alarms = rows + len(judged), alarms + int(judged["attack"].sum())
    return rows, alarms
