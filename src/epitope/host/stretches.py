"""Interleaved calls as stretches, which are what a model scores: the calls of one process, or a part of a long one."""

from collections.abc import Iterator

import polars as pl

from epitope.host.calls import count_oddity
from epitope.host.traces import Traces

col = pl.col
STRETCH = 4096  # calls; a process's last stretch takes up a remainder of under half as many
MOST_WAITING = 400_000  # calls of processes that may go on
LIFE = ("trace", "process", "life")


def _marked(calls: pl.DataFrame) -> pl.DataFrame:
    """A process that exits is over, and the next with its number is another."""
    exits = (col("call") == "exit_group") & col("process").is_not_null()
    calls = calls.with_row_index("row").with_columns(exits=exits)
    calls = calls.with_columns(life=(col("exits").cum_sum() - col("exits")).over("trace", "process"))
    calls = calls.with_columns(
        size=pl.len().over(LIFE).cast(pl.Int64),
        place=pl.int_range(pl.len()).over(LIFE),
        latest=col("row").max().over(LIFE),
        over=col("exits").any().over(LIFE) | (col("trace") < col("trace").max()),
    )
    last = ((col("size") - STRETCH // 2) // STRETCH).clip(0)
    return calls.with_columns(
        stretch=(col("place") // STRETCH).clip(upper_bound=last), ready=col("over") | (col("place") // STRETCH < last)
    )


def _gathered(calls: pl.DataFrame) -> pl.DataFrame:
    stretches = calls.group_by(*LIFE, "stretch", maintain_order=True).agg(
        col("host", "program").last(), col("pid").max(), calls="call", start=col("time").min(), end=col("time").max()
    )
    return stretches.drop("process", "life", "stretch")


def stretches(traces: Traces) -> Iterator[pl.DataFrame]:
    """Rows of `trace`, `host`, `pid`, `program`, `start`, `end`, and `calls`, a list of names."""
    waiting = None
    for batch in traces.batches():
        calls = _marked(batch if waiting is None else pl.concat([waiting, batch]))
        unready = calls.filter(~col("ready"))
        if len(unready) > MOST_WAITING:
            idle = ~col("ready") & (col("latest") <= unready["latest"].sort()[-MOST_WAITING - 1])
            count_oddity(traces.account, "idle_processes_closed", calls.filter(idle)["latest"].n_unique())
            calls = calls.with_columns(ready=col("ready") | idle)
        waiting = calls.filter(~col("ready")).select(batch.columns)
        if len(waiting) < len(calls):
            yield _gathered(calls.filter("ready"))
    if waiting is not None and len(waiting):
        yield _gathered(_marked(waiting))
