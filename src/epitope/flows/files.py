"""Writing flows to Parquet, CSV or JSON Lines, a frame at a time."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Full, Queue
from typing import Any, BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from epitope.errors import EpitopeError
from epitope.files import replacing
from epitope.flows.schema import FILE_SCHEMA

Write = Callable[[pl.DataFrame], None]
TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.6f%z"
ROW_GROUP = 1 << 15


def spreadsheet_safe(frame: pl.DataFrame) -> pl.DataFrame:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. A lone dash is no formula."""
    return frame.with_columns(pl.col(pl.String).str.replace(r"^(\s*(?:[=+@]|-(?s:.)))", "'$1"))


@contextmanager
def _csv(file: BinaryIO, schema: pl.Schema) -> Iterator[Write]:
    schema.to_frame().write_csv(file)
    yield lambda flows: spreadsheet_safe(flows).write_csv(file, include_header=False, datetime_format=TIME_FORMAT)


@contextmanager
def _json_lines(file: BinaryIO, schema: pl.Schema) -> Iterator[Write]:
    yield lambda flows: flows.with_columns(pl.col(pl.Datetime).dt.strftime(TIME_FORMAT)).write_ndjson(file)


@contextmanager
def _parquet(file: BinaryIO, schema: pl.Schema) -> Iterator[Write]:
    """Polars pulls frames into Parquet, and we push them, so a queue and a thread stand between."""
    queue: Queue[pl.DataFrame | None] = Queue(2)

    def pull(*_: Any) -> Iterator[pl.DataFrame]:
        while (flows := queue.get()) is not None:
            yield flows

    def push(flows: pl.DataFrame | None) -> None:
        while not sink.done():
            with suppress(Full):
                return queue.put(flows, timeout=0.1)
        sink.result()

    def write() -> None:
        source = register_io_source(pull, schema=schema)
        try:
            source.sink_parquet(file, compression="snappy", statistics=False, row_group_size=ROW_GROUP)
        except pl.exceptions.ComputeError as error:  # which is how it reports a full disk
            raise OSError(str(error).rpartition("IO error: ")[2]) from None

    with ThreadPoolExecutor(1) as thread:
        sink = thread.submit(write)
        try:
            yield push
        finally:
            push(None)
        sink.result()


WRITERS = {".parquet": _parquet, ".csv": _csv, ".jsonl": _json_lines}


@contextmanager
def flow_writer(path: Path, schema: pl.Schema = FILE_SCHEMA) -> Iterator[Write]:
    """Writes the schema's columns of each frame."""
    if path.suffix.lower() not in WRITERS:
        raise EpitopeError(f"{path}: the name of a flow file must end in .parquet, .csv or .jsonl")
    with replacing(path) as file, WRITERS[path.suffix.lower()](file, schema) as write:
        yield lambda flows: write(flows[schema.names()])
