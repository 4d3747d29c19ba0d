"""Frames set aside in temporary files, so that memory stays flat however long the input is."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from threading import Lock
from typing import IO, NamedTuple

import polars as pl

from epitope.files import naming_errors

MANY_EMPTY = 8


def detached(frame: pl.DataFrame) -> pl.DataFrame:
    """A copy that holds only its own text. A few rows cut from a frame keep all that frame's text alive."""
    return frame.with_columns(pl.col(pl.String) + "")


class _Stored(NamedTuple):
    at: int
    size: int
    rows: int
    schema: pl.Schema | None  # if columns were left out


class Spill:
    """Numbered piles of frames in one nameless file, which even a killed process cannot leave behind."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup, self._lock = cleanup, Lock()
        self._file: IO[bytes] | None = None
        self._piles: dict[int, list[_Stored]] = defaultdict(list)

    def __bool__(self) -> bool:
        return bool(self._piles)

    def rows(self, pile: int) -> int:
        return sum(each.rows for each in self._piles.get(pile, ()))

    def put(self, pile: int, frame: pl.DataFrame) -> None:
        """Columns of nulls, as most of a log's flows have, would cost as much to write as any."""
        empty = [name for name, nulls in frame.null_count().row(0, named=True).items() if nulls == len(frame)]
        is_sparse = MANY_EMPTY <= len(empty) < frame.width
        content = (frame.drop(empty) if is_sparse else frame).write_ipc(None, compression="lz4").getbuffer()
        with self._lock, naming_errors(f"temporary file in {tempfile.gettempdir()}"):
            self._file = self._file or self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            at = self._file.seek(0, os.SEEK_END)
            size = self._file.write(content)
        self._piles[pile].append(_Stored(at, size, len(frame), frame.schema if is_sparse else None))

    def get(self, pile: int) -> Iterator[pl.LazyFrame]:
        """Lazy, so that only the columns asked for are decompressed."""
        for at, size, _, schema in self._piles.get(pile, ()):
            assert self._file
            with self._lock:
                self._file.seek(at)
                frame = pl.scan_ipc(self._file.read(size))
            yield frame if schema is None else frame.match_to_schema(schema, missing_columns="insert")
