"""Traffic as flows, with no detection."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from epitope.errors import EpitopeError
from epitope.settings import Settings
from epitope.sources.inputs import Paths, Progress
from epitope.sources.source import Source
from epitope.wording import listed

if TYPE_CHECKING:
    import polars as pl


FEATURES = ("native", "cic", "kdd", "unsw")


def _frames(
    source: Source, features: str, settings: Settings | None, workers: int
) -> tuple["pl.Schema", Iterator["pl.DataFrame"]]:
    if features not in FEATURES:
        raise EpitopeError(f"--features {features}: the views are {listed(FEATURES, most=len(FEATURES))}")
    batches = source.batches((settings or Settings()).flows, workers, flows_only=True)
    # Imported once reading is under way.
    if features == "native":
        from epitope.flows.schema import FILE_SCHEMA

        return FILE_SCHEMA, (batch.flows[FILE_SCHEMA.names()] for batch in batches)
    from epitope.sources.tables.flow_rows import VIEWS

    return VIEWS[features].schema, VIEWS[features].rows(batch.flows for batch in batches)


def read_flows(
    inputs: Paths,
    *,
    features: str = "native",
    netflow: bool = False,
    settings: Settings | None = None,
    workers: int = 1,
    progress: Progress | None = None,
) -> Iterator["pl.DataFrame"]:
    """Frames of flows, in the order in which they ended, in our own columns or in those of a public data set."""
    return _frames(Source(inputs, progress, netflow=netflow), features, settings, workers)[1]


def write_flows(
    inputs: Paths,
    out: str | Path,
    *,
    features: str = "native",
    netflow: bool = False,
    settings: Settings | None = None,
    workers: int = 1,
    progress: Progress | None = None,
) -> int:
    """Write a Parquet, CSV or JSON Lines file. Returns the number of flows."""
    source, count = Source(inputs, progress, netflow=netflow), 0
    source.protect(out)
    schema, frames = _frames(source, features, settings, workers)
    from epitope.flows.files import flow_writer  # once reading is under way

    with flow_writer(Path(out), schema) as write:
        for flows in frames:
            write(flows)
            count += len(flows)
    return count
