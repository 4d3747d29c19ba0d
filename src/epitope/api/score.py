"""A verdict for every row of a table, or every flow of some traffic."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from epitope.designs.trained import UNKNOWN, TrainedDesign, load_model
from epitope.detect.baseline import Baseline
from epitope.detect.conditions import BOUNDS, Subject
from epitope.detect.signature_index import SignatureIndex
from epitope.detect.signatures import Signature, Standing
from epitope.errors import EpitopeError
from epitope.files import replacing
from epitope.flows.files import TIME_FORMAT, spreadsheet_safe
from epitope.incidents.terms import Stage
from epitope.settings import Settings
from epitope.sources.inputs import Paths, Progress
from epitope.sources.tables.families import NORMAL
from epitope.sources.tables.flow_rows import looks_across_flows, rows_for
from epitope.sources.tables.rows import Reading, Rows
from epitope.sources.threads import ahead

if TYPE_CHECKING:
    from epitope.api.state import State

col = pl.col
SIGNATURE_SCORE = 1e6  # above any model's
ENDS = ("start", "src_ip", "src_port", "dest_ip", "dest_port", "proto")
NOTHING: dict[str, Any] = {"score": 0.0, "attack": False, "family": pl.lit(NORMAL), "because": pl.lit(None, pl.String)}


def _by_signatures(rows: pl.DataFrame, signatures: list[Signature]) -> pl.DataFrame:
    numbers = np.full(len(rows), len(signatures))
    found, which = SignatureIndex(signatures).matches(rows)
    for number in (number for number, each in enumerate(signatures) if each.window):
        kept = (which != number) | rows.select(signatures[number].matches()).to_series().to_numpy()[found]
        found, which = found[kept], which[kept]
    numbers[found[::-1]] = which[::-1]
    verdicts = [(SIGNATURE_SCORE, True, each.describes, each.id) for each in signatures] + [(None, False, NORMAL, None)]
    return pl.DataFrame(verdicts, list(NOTHING), orient="row", infer_schema_length=None)[numbers]


def _by_baseline(flows: pl.DataFrame, baseline: Baseline) -> pl.DataFrame:
    parts = baseline.departures(flows)
    because = pl.Series(parts.columns).gather(parts.to_numpy().argmax(1))
    attack = col("score") > 0
    return pl.DataFrame({"score": parts.sum_horizontal().cast(pl.Float64) - baseline.threshold}).with_columns(
        attack=attack,
        family=pl.when(attack).then(pl.lit(UNKNOWN)).otherwise(pl.lit(NORMAL)),
        because=pl.when(attack).then(because),
    )


class Scorer:
    """The first stage that raises an alarm names it. A row's score is the furthest that it passes any threshold."""

    def __init__(self, source: Rows, model: Baseline | TrainedDesign | None, state: "State | None") -> None:
        self._source, self._subject = source, "flows" if source.is_traffic else "table"
        every = state.signatures() if state else []
        self._signatures = [
            each for each in every if each.standing == Standing.ACTIVE and each.subject == self._subject
        ]
        self._given, self._stages = model, list[tuple[Stage, Baseline | TrainedDesign]]()
        if isinstance(model, Baseline) and not source.is_traffic:
            raise EpitopeError(f"{source}: a table, and the model is a baseline for traffic")
        own = state.models(source.is_traffic) if state else []
        for each in [model, *own] if model else own:
            stage = Stage.MODEL if isinstance(each, TrainedDesign) and each.detector.supervised else Stage.BASELINE
            if stage not in dict(self._stages):
                self._stages.append((stage, each))
        self._stages.sort(key=lambda pair: pair[0] != Stage.MODEL)
        self._designs = [each for _, each in self._stages if isinstance(each, TrainedDesign)]
        self._used = False

    def frames(self, settings: Settings) -> Iterator[pl.DataFrame]:
        parts: Iterator[pl.DataFrame]
        is_whole = any(each.needs or looks_across_flows(each.layout) for each in self._designs)
        if self._source.is_traffic:
            batches = self._source.as_traffic().batches(settings.flows, flows_only=True)
            parts = (batch.flows for batch in batches if len(batch.flows))
            is_whole |= any(each.window for each in self._signatures)
        else:
            numeric = {test.feature: test.test in BOUNDS for each in self._signatures for test in each.conditions}
            numeric |= {name: kind for each in self._designs[::-1] for name, kind in each.columns.numeric.items()}
            is_whole = any(each.needs for each in self._designs)
            parts = (rows for rows in self._source.frames(Reading(with_context=is_whole, numeric=numeric)) if len(rows))
        if is_whole and (held := list(parts)):
            parts = iter([pl.concat(held, how="diagonal_relaxed")])
        yield from map(self._scored, ahead(parts, 1))
        if not self._used:
            self._source.account.warn(
                f"{self._source}: no model, baseline or active signature applies; all scores are 0"
            )

    def _verdicts(self, rows: pl.DataFrame) -> Iterator[tuple[Stage, pl.DataFrame]]:
        subject: Subject = "flows" if self._source.is_traffic else "table"
        if signatures := [each for each in self._signatures if each.fits(rows, subject)]:
            yield Stage.LEARNED, _by_signatures(rows.with_columns(col(pl.Null).cast(pl.String)), signatures)
        for stage, model in self._stages:
            if isinstance(model, Baseline):
                if model is self._given or rows.select(model.familiar().any()).item():
                    yield stage, _by_baseline(rows, model)
                continue
            own = rows_for(rows, model.layout) if self._source.is_traffic else rows
            if model is self._given or not model.lacking(own):
                if (warning := model.blindness(own)) and not self._source.account.warnings.count(warning):
                    self._source.account.warn(warning)
                yield stage, model.judge(own, self._source).with_columns(col("score") - model.threshold)

    def _scored(self, rows: pl.DataFrame) -> pl.DataFrame:
        result = None
        for stage, verdicts in self._verdicts(rows):
            verdicts = verdicts.with_columns(stage=pl.when("attack").then(pl.lit(str(stage))))
            if result is not None:
                later = verdicts["attack"] & ~result["attack"]
                verdicts = pl.DataFrame(
                    [verdicts[name].zip_with(later, result[name]) for name in result.columns]
                ).with_columns(score=pl.max_horizontal(result["score"], verdicts["score"]))
            result, self._used = verdicts, True
        if result is None:
            result = rows.select(pl.first()).with_columns(**NOTHING, stage=pl.lit(None, pl.String))
        result = result.select(col("score").fill_null(0), col("attack").cast(pl.Int8), "family", "stage", "because")
        return result.hstack(rows.select(ENDS)) if self._source.is_traffic else result


def score(
    inputs: Paths,
    out: str | Path,
    *,
    model: str | Path | None = None,
    state: "State | None" = None,
    progress: Progress | None = None,
) -> tuple[int, int]:
    """Write a CSV file. Returns the numbers of rows and of alarms."""
    source, rows, alarms = Rows(inputs, progress), 0, 0
    source.protect(out)
    if model and Path(model).resolve() == Path(out).resolve():
        raise EpitopeError(f"{out}: that is the model; choose another name for the output")
    given: Baseline | TrainedDesign | None = load_model(model, TrainedDesign, Baseline) if model else None  # type: ignore[assignment]
    with replacing(Path(out)) as file:
        for scored in Scorer(source, given, state).frames(state.settings() if state else Settings()):
            spreadsheet_safe(scored).write_csv(file, include_header=not rows, datetime_format=TIME_FORMAT)
            rows, alarms = rows + len(scored), alarms + int(scored["attack"].sum())
        if not rows:
            raise EpitopeError(f"{source}: there are no rows")
    return rows, alarms
