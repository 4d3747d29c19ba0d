"""How well scores and verdicts agree with labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from epitope.models.data import Array
from epitope.sources.tables.families import NORMAL

CURVE_POINTS = 120


@dataclass(frozen=True)
class Figures:
    """A figure that the rows cannot give is None."""

    rows: int
    accuracy: float
    precision: float | None
    recall: float | None
    f1: float | None
    mcc: float | None
    false_alarm_rate: float | None
    roc_auc: float | None
    pr_auc: float | None
    detection_at: dict[str, float | None]  # by false-alarm rate
    family_recall: dict[str, float]
    confusion: dict[str, dict[str, int]]  # true family, then the one given
    roc: list[tuple[float, float]]

    @classmethod
    def of(cls, judged: pl.DataFrame) -> Self:
        """From `label`, `score`, `attack` and `family`."""
        from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

        truth, alarm, scores = (judged["label"] != NORMAL).to_numpy(), judged["attack"].to_numpy(), judged["score"]
        tn, fp, fn, tp = map(float, np.bincount(2 * truth + alarm, minlength=4))
        both = 0 < truth.sum() < len(truth)
        rates, detections, _ = roc_curve(truth, scores, drop_intermediate=False) if both else np.zeros((3, 1))
        recalls = judged.filter(truth).group_by("label").agg(pl.col("attack").mean()).sort("label")
        confusion: dict[str, dict[str, int]] = {}
        for label, family, count in judged.group_by("label", "family").len().sort("label", "family").rows():
            confusion.setdefault(label, {})[family] = count
        return cls(
            len(truth),
            (tp + tn) / len(truth),
            _ratio(tp, tp + fp),
            _ratio(tp, tp + fn),
            _ratio(2 * tp, 2 * tp + fp + fn),
            _ratio(tp * tn - fp * fn, ((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)) ** 0.5),
            _ratio(fp, fp + tn),
            float(roc_auc_score(truth, scores)) if both else None,
            float(average_precision_score(truth, scores)) if both else None,
            {f"{100 * rate:g}%": _detection(rates, detections, rate) if both else None for rate in (0.001, 0.01)},
            dict(recalls.rows()),
            confusion,
            [(rate, _detection(rates, detections, rate)) for rate in np.geomspace(1e-4, 1, CURVE_POINTS).tolist()]
            if both
            else [],
        )


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _detection(rates: Array, detections: Array, rate: float) -> float:
    return float(detections[np.searchsorted(rates, rate, "right") - 1])
