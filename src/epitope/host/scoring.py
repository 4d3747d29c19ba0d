"""A verdict for each trace, which is that of its worst stretch."""

import polars as pl

from epitope.errors import EpitopeError
from epitope.host.model import HostModel
from epitope.host.stretches import stretches
from epitope.host.traces import Traces
from epitope.wording import listed

col = pl.col


def _worst(scored: pl.DataFrame) -> pl.DataFrame:
    return scored.sort("score", descending=True, maintain_order=True).unique("trace", keep="first")


def score_traces(traces: Traces, model: HostModel) -> pl.DataFrame:
    """`name`, `calls`, and unless it is empty `score` and `attack`; for an alarm, also `pid`, `program` and `run`."""
    verdicts = pl.DataFrame()
    for batch in stretches(traces):
        worst = _worst(model.score(batch))
        alarms = model.explain(worst.filter("attack")).select("trace", "pid", "program", "run")
        own = worst.select("trace", "score", "attack").join(alarms, "trace", "left")
        verdicts = _worst(pl.concat([verdicts, own], how="diagonal"))
    files = pl.DataFrame([(each.name, each.calls) for each in traces.found], ["name", "calls"], orient="row")
    if verdicts.is_empty():
        raise EpitopeError(f"{listed(files['name'].to_list())}: no system calls to score")
    rows = files.with_row_index("trace").join(verdicts, "trace", "left", maintain_order="left")
    note = pl.when(col("calls") == 0).then(pl.lit("empty trace"))
    return rows.select("name", "score", col("attack").cast(pl.Int8), "calls", "pid", "program", "run", note=note)
