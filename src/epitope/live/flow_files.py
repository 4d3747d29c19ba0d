"""The sensor's finished flows, as a Parquet file every minute. Each appears whole, for other programs to follow."""

from collections import deque
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from epitope.files import naming_errors
from epitope.flows.files import flow_writer
from epitope.settings import Watch

FILE_SECONDS = 60
FLOWS_PER_FILE, MOST_WAITING = 50_000, 200_000
NAME, NAMES = "flows-%Y%m%dT%H%M%S.%fZ.parquet", "flows-????????T??????.??????Z.parquet"


class FlowFiles:
    """`add` never waits. `write` and `prune` run on other threads."""

    def __init__(self, folder: Path) -> None:
        with naming_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._waiting = folder, deque[pl.DataFrame]()
        self._added = self._written = self.lost = 0

    @property
    def is_due(self) -> bool:
        return self._added - self._written >= FLOWS_PER_FILE

    def add(self, flows: pl.DataFrame) -> None:
        if self._added - self._written >= MOST_WAITING:
            self.lost += len(flows)
        elif len(flows):
            self._added += len(flows)
            self._waiting.append(flows)

    def write(self) -> None:
        """If it fails, the flows wait for the next try."""
        if parts := list(self._waiting.copy()):
            with flow_writer(self._folder / datetime.now(UTC).strftime(NAME)) as write:
                write(pl.concat(parts, rechunk=True))
            self._written += sum(len(self._waiting.popleft()) for _ in parts)

    def prune(self, settings: Watch) -> None:
        """Only files with its own kind of name are counted or deleted."""
        room = settings.keep_megabytes * 1e6
        since = (datetime.now(UTC) - timedelta(days=settings.keep_days)).strftime(NAME) if settings.keep_days else ""
        with naming_errors(self._folder):
            for path in sorted(self._folder.glob(NAMES), reverse=True):
                room -= path.stat().st_size
                if room < 0 or path.name < since:
                    path.unlink()
