"""Training a design on labelled rows, with its threshold set on rows that it never saw."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from epitope.designs.analyser import Analysed
from epitope.designs.columns import Choice, learnable
from epitope.designs.design import Design
from epitope.designs.trained import TrainedDesign, families_of, with_context
from epitope.errors import EpitopeError
from epitope.models.base import Model, Run, Typical, Unfit
from epitope.models.calibration import threshold_for
from epitope.models.data import Array, Columns, Data
from epitope.models.ensembles import held_scores
from epitope.sources.tables.families import NORMAL
from epitope.sources.tables.layouts import Layout
from epitope.wording import listed

LEAST_NORMAL, MOST_FAMILIES = 20, 100
LEAST_HELD, MOST_HELD, HELD_ATTACKS = 0.15, 0.3, 0.1  # shares
ALARMS_WANTED = 40  # among the held-out normal rows, for a steady threshold
STRETCH = 16  # rows of a sequence that are held out together


def _held_out(data: Data, run: Run) -> Array:
    stretch = STRETCH if "sequence" in data.about and len(data) > 200 * STRETCH else 1
    lots, held = np.repeat(run.random.random(len(data) // stretch + 1), stretch)[: len(data)], np.zeros(len(data), bool)
    normal, attacks = np.flatnonzero(data.labels == 0), np.flatnonzero(data.labels)
    share = np.clip(ALARMS_WANTED / run.false_alarms / len(normal), LEAST_HELD, MOST_HELD)
    for rows, count in ((normal, share * len(normal)), (attacks, HELD_ATTACKS * len(attacks))):
        held[rows[np.argsort(lots[rows], kind="stable")[: int(count)]]] = True
    return held


def _needs(model: Model) -> set[str]:
    own = {"transport", "service"} if isinstance(model, Analysed) else set()
    if model.sees_context and not model.inner():
        own.add("sequence")
    return own.union(*map(_needs, model.inner()))


def train(
    rows: pl.DataFrame, layout: Layout, design: Design, choice: Choice, run: Run, provenance: dict[str, Any]
) -> TrainedDesign:
    """`rows` has `_label`. Raises `EpitopeError` without naming the input."""
    labels = rows["_label"]
    families, normal = families_of(labels), int((labels == NORMAL).sum())
    if len(families) > MOST_FAMILIES:
        raise EpitopeError(f"the label column has {len(families):,} values, so it is no label; name one with --label")
    if normal < LEAST_NORMAL:
        raise EpitopeError(
            f"training needs {LEAST_NORMAL} rows labelled normal, benign or 0, and there are {normal}; "
            f"the other labels are {listed(families[1:])}"
        )
    features = learnable(rows, layout, choice, run.notes)
    columns = Columns.of(features)
    numbers = labels.cast(pl.Enum(families)).to_physical().to_numpy().astype(np.int32)
    floods = {"flood": labels.str.contains("dos|flood").to_numpy()}
    named, _ = with_context(
        replace(columns.encode(features), labels=numbers, classes=len(families), about=floods), rows
    )
    data = replace(named, labels=(named.labels > 0).astype(np.int32), classes=2, held=_held_out(named, run))
    try:
        detector = design.detect.fit(data, run)
        namer = design.name.fit(named.rows(named.labels > 0), run) if design.name and len(families) > 2 else None
    except Unfit as error:
        raise EpitopeError(f"the {design.title} design cannot be trained: {error}") from None
    scores = held_scores(detector, data)[data.labels[data.held] == 0]
    if run.false_alarms * (len(scores) + 1) < 1:
        run.notes.append(
            f"With {len(scores):,} normal rows held out, false alarms can be kept to {1 / (len(scores) + 1):.2%}, "
            f"and not to {100 * run.false_alarms:g}%."
        )
    counts = dict(sorted(labels.value_counts().rows()))
    provenance = provenance | {"filled": [round(cells.count() / len(cells), 3) for cells in features]}
    provenance |= {"rows": counts, "held_out": len(scores), "seed": run.seed, "notes": list(run.notes)}
    return TrainedDesign(
        design.title,
        design.table,
        layout.name,
        columns,
        detector,
        threshold_for(scores, run.false_alarms),
        run.false_alarms,
        namer,
        families,
        Typical.of(data.normal().sample(50_000, run.seed)),
        sorted(_needs(detector)),
        provenance,
    )
