"""Traffic as flows, with no detection."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from epitope.settings import Settings
from epitope.sources.inputs import Paths, Progress
from epitope.sources.source import Source

if TYPE_CHECKING:
    import polars as pl


def read_flows(
    inputs: Paths, *, settings: Settings | None = None, workers: int = 1, progress: Progress | None = None
) -> Iterator["pl.DataFrame"]:
    """Frames of flows, in the order in which they ended."""
    batches = Source(inputs, progress).batches((settings or Settings()).flows, workers, flows_only=True)
    return (batch.flows for batch in batches)


def write_flows(
    inputs: Paths,
    out: str | Path,
    *,
    settings: Settings | None = None,
    workers: int = 1,
    progress: Progress | None = None,
) -> int:
    """Write a Parquet, CSV or JSON Lines file. Returns the number of flows."""
    frames, count = read_flows(inputs, settings=settings, workers=workers, progress=progress), 0
    from epitope.flows.files import flow_writer  # once reading is under way

    with flow_writer(Path(out)) as write:
        for flows in frames:
            write(flows)
            count += len(flows)
    return count
