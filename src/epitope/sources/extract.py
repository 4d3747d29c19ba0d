"""Copying chosen packets out of captures."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from epitope.capture.packets import Outcome
from epitope.capture.writer import CaptureWriter
from epitope.files import replacing
from epitope.flows.columns import ends_columns, times
from epitope.sources.source import Source


def extract_packets(inputs: Sequence[Path], wanted: pl.Expr, out: Path) -> int:
    """Write pcapng. A fragment shows no ports, so it is judged by its addresses and time alone."""
    source, count = Source(inputs), 0
    source.protect(out)
    with replacing(out) as file:
        writer = CaptureWriter(file)
        for batch in source.packets():
            packets = batch.packets[
                (batch.packets["outcome"] <= Outcome.AWAITING_FRAGMENTS) & (batch.packets["frame"] >= 0)
            ]
            rows = pl.DataFrame(ends_columns(packets) | {"time": times(packets["micros"]), "frame": packets["frame"]})
            rows = rows.with_columns(is_fragment=pl.Series(packets["outcome"] == Outcome.AWAITING_FRAGMENTS))
            for nanos, at, held, length, link, *_ in batch.frames[rows.filter(wanted)["frame"].to_numpy()].tolist():
                writer.write(nanos, batch.data[at : at + held].tobytes(), length, link)
                count += 1
    return count
