"""Placing a confirmed attack in a known family, or finding what sets it apart as a new one."""

from dataclasses import replace

import numpy as np
import polars as pl

from epitope.healing.candidates import features_of
from epitope.healing.vocabulary import FLOWS
from epitope.models.base import Run, without_warnings
from epitope.models.clusters import Hierarchy
from epitope.models.data import Columns, Data
from epitope.models.genetic import evolved_columns

MOST_NORMAL, MOST_FEATURES = 1000, 4
TRAITS = [name for name, by_size in FLOWS.features.items() if by_size] + ["proto", "app_proto", "flags_toserver"]


def _data(groups: list[pl.DataFrame]) -> Data:
    rows = pl.concat(features_of(each, FLOWS).select(TRAITS) for each in groups)
    labels = np.repeat(np.arange(len(groups)), [len(each) for each in groups])
    return replace(Columns.of(rows).encode(rows), labels=labels, classes=len(groups))


def family_among(known: dict[str, pl.DataFrame], attack: pl.DataFrame, benign: pl.DataFrame) -> str | None:
    """The family into whose clusters most of the flows fall."""
    if not known or attack.is_empty():
        return None
    data = _data([benign.head(MOST_NORMAL), *known.values(), attack])
    new = data.labels > len(known)
    chosen = Hierarchy().fit(replace(data, held=new), Run()).chances(data.rows(new)).argmax(1)
    commonest = int(np.bincount(chosen).argmax())
    return list(known)[commonest - 1] if commonest and (chosen == commonest).mean() > 0.5 else None


def distinctive(attack: pl.DataFrame, others: list[pl.DataFrame]) -> list[str]:
    """The features that tell an attack from other flows."""
    others = [each.head(MOST_NORMAL) for each in others if len(each)]
    if not others or len(attack) < 2:
        return []
    with without_warnings():
        columns = evolved_columns(_data([pl.concat(others), attack]), MOST_FEATURES, Run().random)
    return [TRAITS[each] for each in columns]
