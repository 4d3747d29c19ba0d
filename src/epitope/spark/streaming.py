"""Scoring flow files as a sensor writes them. Structured Streaming finds them, and remembers which are done."""

import logging
import shutil
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from epitope.errors import EpitopeError
from epitope.files import is_url, naming_errors
from epitope.sources.inputs import Opener, expand
from epitope.sources.logs.formats import recognise
from epitope.spark.cluster import Sizes, connected, fresh_folder
from epitope.spark.pieces import runs
from epitope.spark.scoring import Judges, score_units

if TYPE_CHECKING:
    from epitope.api.state import State

log = logging.getLogger(__name__)
FILES_PER_BATCH, POLL_SECONDS = 1000, 1
FILE_SCHEMA = "path string, modificationTime timestamp, length long, content binary"


def _is_flow_file(path: Path) -> bool:
    """A stray file must not stop the stream."""
    try:
        for source in expand(path):
            recognise(source, Opener(log.warning, None).head(source))
    except EpitopeError as error:
        log.warning("%s; left out", error)
        return False
    return True


def follow(
    master: str,
    folder: str | Path,
    out: str | Path,
    *,
    model: str | Path | None = None,
    state: "State | None" = None,
    scored: Callable[[Path, int, int], None] = lambda file, rows, alarms: None,
    stop: Event | None = None,
    sizes: Sizes | None = None,
) -> None:
    """Write a CSV file in `out` for each batch of new files, and tell `scored`, until `stop` is set.

    Started again with the same `out`, it goes on from where it was.
    """
    if is_url(folder) or is_url(out):
        raise EpitopeError("--follow takes folders that every machine mounts, and not URLs")
    folder, out, faults = Path(folder).resolve(), Path(out).resolve(), list[EpitopeError]()
    if not folder.is_dir():
        raise EpitopeError(f"{folder}: not a folder; --follow takes the one that a sensor writes its flow files in")
    if out.is_relative_to(folder):
        raise EpitopeError(f"{out}: it is inside the folder that is followed; choose another for the output")
    judges = Judges.of(model, state, True)
    unit_bytes = sys.maxsize if judges.look_across_rows(True) else (sizes or Sizes()).piece_bytes
    with naming_errors(out):
        out.mkdir(parents=True, exist_ok=True)

    def score_batch(found: Any, number: int) -> None:
        """A batch that is repeated after a crash has the same number, and replaces its own file."""
        files = sorted(Path(unquote(urlsplit(row.path).path)) for row in found.collect())
        own, file = replace(cluster, scratch=fresh_folder(cluster.scratch)), out / f"scores-{number:08}.csv"
        try:
            rows, alarms = score_units(own, judges, runs(list(filter(_is_flow_file, files)), unit_bytes), file)
        except EpitopeError as error:
            faults.append(error)
            raise
        finally:
            shutil.rmtree(own.scratch, ignore_errors=True)
        if rows:
            scored(file, rows, alarms)

    with connected(master) as cluster:
        reader = cluster.session.readStream.format("binaryFile").schema(FILE_SCHEMA)
        reader = reader.options(recursiveFileLookup=True, maxFilesPerTrigger=FILES_PER_BATCH, ignoreMissingFiles=True)
        writer = reader.load(f"file://{folder}").select("path").writeStream.foreachBatch(score_batch)
        writer = writer.option("checkpointLocation", f"file://{out}/.checkpoint")
        query = writer.trigger(processingTime=f"{POLL_SECONDS} seconds").start()
        try:
            # The wait is Python's, since an interrupt in a call to Java prints a stack trace.
            while not (stop or Event()).wait(POLL_SECONDS) and not query.awaitTermination(0.001):
                pass
        finally:
            query.stop()
            if faults:
                raise faults[0]
