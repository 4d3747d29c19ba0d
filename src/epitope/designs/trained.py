"""A trained design: what a model file holds, and how it judges rows."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from epitope.designs.analyser import Analysed, is_undecided
from epitope.errors import EpitopeError
from epitope.files import naming_errors
from epitope.models import parts as _parts  # noqa: F401 (it defines every kind of model)
from epitope.models import storage
from epitope.models.base import Model, Typical
from epitope.models.data import Array, Columns, Data
from epitope.models.ensembles import Alternatives
from epitope.models.storage import Stored
from epitope.sources.tables.families import ATTACK, NORMAL
from epitope.sources.tables.names import bare
from epitope.wording import listed

col = pl.col
UNKNOWN = "unknown"
MOST_REASONS = 3
LEAST_PART = 0.15  # of the first reason's


def with_context(data: Data, rows: pl.DataFrame) -> tuple[Data, Array | None]:
    """The data with what else is known of each row; by host and time if the rows have those, and then its order."""
    known = [name for name in ("_transport", "_service") if name in rows.columns]
    about = {name[1:]: rows[name].fill_null("").to_numpy() for name in known}
    if "_time" in rows.columns and rows["_time"].count() > len(rows) / 2:
        about["time"] = rows["_time"].dt.epoch("us").fill_null(0).to_numpy() / 1e6
        if "_host" in rows.columns:
            about["sequence"] = rows["_host"].fill_null("").rank("dense").to_numpy().astype(np.int64)
    data = replace(data, about={**data.about, **about})
    if "sequence" not in about:
        return data, None
    # A row's place in a file may give its label away, so rows of one moment are ordered by their content.
    content = pl.DataFrame(data.values).hash_rows().to_numpy()
    order = np.lexsort((content, about["time"], about["sequence"]))
    return data.rows(order), order


@dataclass(frozen=True)
class TrainedDesign(Stored):
    noun = "one from `train` or `learn`"

    title: str
    design: dict[str, Any]
    layout: str
    columns: Columns
    detector: Model
    threshold: float
    false_alarms: float
    namer: Model | None
    families: list[str]  # the namer's classes
    typical: Typical
    needs: list[str]  # what it must know of each row besides its columns
    provenance: dict[str, Any]

    def lacking(self, rows: pl.DataFrame) -> list[str]:
        present = {bare(name) for name in rows.columns if not name.startswith("_")}
        return [name for name in self.columns.names if bare(name) not in present]

    def blindness(self, rows: pl.DataFrame) -> str | None:
        """A warning, if many columns that training rows mostly had are empty in all of these."""
        usual = {
            bare(name) for name, share in zip(self.columns.names, self.provenance["filled"], strict=True) if share > 0.9
        }
        empty = [cells.name for cells in rows if bare(cells.name) in usual and not cells.count()]
        if len(rows) and len(empty) > len(usual) / 5:
            return f"the input has no values for the model's {listed(empty)}, so its verdicts are unreliable"
        return None

    def encode(self, rows: pl.DataFrame, source: object = "the input") -> tuple[Data, Array | None]:
        spelled = {bare(name): name for name in rows.columns if not name.startswith("_")}
        if lacking := self.lacking(rows):
            raise EpitopeError(f"{source}: it lacks the model's columns {listed(lacking)}")
        data = self.columns.encode(rows.select(col(spelled[bare(name)]).alias(name) for name in self.columns.names))
        data, order = with_context(data, rows) if self.needs else (data, None)
        if lacking := [need for need in self.needs if need not in data.about]:
            words = {"sequence": "source address and time", "transport": "protocol", "service": "service or port"}
            raise EpitopeError(f"{source}: the model needs each row's {words[lacking[0]]}")
        return data, order

    def judge(self, rows: pl.DataFrame, source: object = "the input", explain: bool = True) -> pl.DataFrame:
        """For each row: `score`, `attack`, `family`, and `because`, which names the columns that drove an alarm."""
        data, order = self.encode(rows, source)
        deciders, by = [self.detector], np.zeros(len(data), int)
        if isinstance(self.detector, Alternatives):
            margins = self.detector.margins(data)
            deciders, scores = self.detector.members, self.detector.joined(margins)
            by = np.where(margins[0] > self.threshold, 0, margins.argmax(0))
        else:
            scores = self.detector.score(data)
        attack = scores > self.threshold
        names = [*self.families, UNKNOWN]
        family = np.where(is_undecided(scores) & isinstance(self.detector, Analysed), len(names) - 1, 0)
        because = pl.repeat(None, len(data), dtype=pl.String, eager=True)
        for number, decider in enumerate(deciders):
            if len(own := np.flatnonzero(attack & (by == number))):
                alarms = data.rows(own)
                named = self._name(alarms) if decider.supervised else np.zeros(len(own), int)
                family[own] = np.where(named, named, len(names) - 1)
                if explain:
                    because = because.scatter(own, self._reasons(decider.drivers(alarms, self.typical), alarms))
        judged = pl.DataFrame({"score": scores, "attack": attack, "family": pl.Series(names).gather(family)})
        judged = judged.with_columns(because=because)
        return judged if order is None else judged[np.argsort(order)]

    def _name(self, alarms: Data) -> Array:
        """0 for an attack of no known family."""
        if self.namer:
            return self.namer.chances(replace(alarms, classes=len(self.families))).argmax(1)
        return np.full(len(alarms), len(self.families) == 2, int)

    def _reasons(self, added: Array, alarms: Data) -> pl.Series:
        unexplained = ~(added > 0).any(1)  # no one column would have changed the verdict
        added[unexplained] = self.typical.oddness(alarms.values[unexplained]) + 2
        names, rows, columns = pl.Series(self.columns.names), np.arange(len(added)), {}
        least = LEAST_PART * added[rows, added.argmax(1)]
        for place in range(MOST_REASONS):
            top = added.argmax(1)
            columns[str(place)] = names.gather(top).set(pl.Series(added[rows, top] < least), None)
            added[rows, top] = -np.inf
        return pl.DataFrame(columns).select(pl.concat_str(pl.all(), separator=", ", ignore_nulls=True)).to_series()


def families_of(labels: pl.Series) -> list[str]:
    return [NORMAL, *(sorted(set(labels.unique()) - {NORMAL}) or [ATTACK])]


def load_model(path: str | Path, *wanted: type[storage.Kind]) -> storage.Kind:
    with naming_errors(path):
        return storage.from_bytes(Path(path).read_bytes(), path, *wanted)
