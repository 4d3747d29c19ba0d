"""Traffic as flows, with no detection."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from epitope.settings import Settings
from epitope.sources.inputs import Paths, Progress
from epitope.sources.source import Source

if TYPE_CHECKING:
    import polars as pl


def _frames(source: Source, settings: Settings | None, workers: int) -> Iterator["pl.DataFrame"]:
    return (batch.flows for batch in source.batches((settings or Settings()).flows, workers, flows_only=True))


def read_flows(
    inputs: Paths,
    *,
    netflow: bool = False,
    settings: Settings | None = None,
    workers: int = 1,
    progress: Progress | None = None,
) -> Iterator["pl.DataFrame"]:
    """Frames of flows, in the order in which they ended."""
    return _frames(Source(inputs, progress, netflow=netflow), settings, workers)


def write_flows(
    inputs: Paths,
    out: str | Path,
    *,
    netflow: bool = False,
    settings: Settings | None = None,
    workers: int = 1,
    progress: Progress | None = None,
) -> int:
    """Write a Parquet, CSV or JSON Lines file. Returns the number of flows."""
    source, count = Source(inputs, progress, netflow=netflow), 0
    source.protect(out)
    frames = _frames(source, settings, workers)
    from epitope.flows.files import flow_writer  # once reading is under way

    with flow_writer(Path(out)) as write:
        for flows in frames:
            write(flows)
            count += len(flows)
    return count
