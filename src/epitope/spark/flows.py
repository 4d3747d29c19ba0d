"""Traffic as a folder of Parquet files, partitioned by the day on which each flow started."""

import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import polars as pl

from epitope.api.flows import FEATURES
from epitope.errors import EpitopeError
from epitope.files import naming_errors
from epitope.flows.files import flow_writer
from epitope.flows.schema import FILE_SCHEMA, Batch
from epitope.settings import Settings
from epitope.sources.inputs import Paths, Progress
from epitope.sources.source import Source
from epitope.sources.tables.flow_rows import VIEWS, looks_across_flows
from epitope.sources.tables.views.view import View
from epitope.spark.cluster import Sizes, connected, refuse_standard_input
from epitope.spark.shares import Reading, consume_shares
from epitope.spark.urls import taking_urls
from epitope.wording import listed

FLOWS_PER_FILE = 1 << 19


class Parts:
    """One attempt's files. They are hidden until the driver hears that the attempt succeeded."""

    def __init__(self, folder: Path, share: int, view: View | None = None) -> None:
        self._folder, self._share, self._view, self._attempt = folder, share, view, secrets.token_hex(4)
        self.files: dict[Path, int] = {}  # with their numbers of flows

    def passing(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """The same batches, whose flows are written on the way."""
        held: list[pl.DataFrame] = []
        for batch in batches:
            held += [batch.flows] if len(batch.flows) else []
            if sum(map(len, held)) >= FLOWS_PER_FILE:
                self._write(pl.concat(held))
                held = []
            yield batch
        if held:
            self._write(pl.concat(held))

    def _write(self, flows: pl.DataFrame) -> None:
        days = flows.with_columns(day=pl.col("start").dt.date()).partition_by("day", as_dict=True, include_key=False)
        for (day,), own in days.items():
            path = self._folder / f"day={day}/.{self._attempt}.part-{self._share:05}-{len(self.files):05}.parquet"
            with naming_errors(self._folder):
                path.parent.mkdir(exist_ok=True)
            with flow_writer(path, self._view.schema if self._view else FILE_SCHEMA) as write:
                write(next(self._view.rows([own])) if self._view else own)
            self.files[path] = len(own)


@contextmanager
def publishing(out: Path) -> Iterator[tuple[Path, dict[Path, int]]]:
    """A folder for `Parts`, and the files to keep of them. It becomes `out` only if the block succeeds."""
    if out.suffix.lower() in (".csv", ".jsonl"):
        raise EpitopeError(f"{out}: Spark writes flows as a folder of Parquet files; give a folder's name")
    out, kept = out.resolve(), dict[Path, int]()
    staging = out.with_name(f".{out.name}.{secrets.token_hex(4)}.partial")
    with naming_errors(out):
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise EpitopeError(f"{out}: it exists; Spark writes flows to a new or empty folder")
        staging.mkdir(parents=True)
    try:
        yield staging, kept
        with naming_errors(out):
            for path in kept:
                path.rename(path.with_name(path.name.split(".", 2)[2]))
            for abandoned in list(staging.glob("*/.*")):
                abandoned.unlink(missing_ok=True)
            staging.rename(out)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _view(features: str) -> View | None:
    if features not in FEATURES:
        raise EpitopeError(f"--features {features}: the views are {listed(FEATURES, most=len(FEATURES))}")
    if looks_across_flows(features):
        raise EpitopeError(f"--features {features} counts across flows, which Spark divides; run it without --spark")
    return VIEWS.get(features)


def _write(folder: Path, view: View | None, share: int, batches: Iterable[Batch]) -> dict[Path, int]:
    parts = Parts(folder, share, view)
    for _ in parts.passing(batches):
        pass
    return parts.files


@taking_urls("out")
def write_flows(
    master: str,
    inputs: Paths,
    out: str | Path,
    *,
    features: str = "native",
    netflow: bool = False,
    settings: Settings | None = None,
    workers: int = 1,
    progress: Progress | None = None,
    sizes: Sizes | None = None,
) -> int:
    """Write a folder of Parquet files. Returns the number of flows."""
    refuse_standard_input(inputs)
    view = _view(features)
    source, reading = Source(inputs, netflow=netflow), Reading(settings or Settings(), workers, netflow, True)
    with publishing(Path(out)) as (folder, kept), connected(master) as cluster:
        for files in consume_shares(
            cluster, source, reading, sizes or Sizes(), partial(_write, folder, view), progress
        ):
            kept |= files
    return sum(kept.values())
