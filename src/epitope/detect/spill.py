"""Frames set aside in temporary files, so that memory stays flat however long the input is."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

import polars as pl

from epitope.files import naming_errors


def detached(frame: pl.DataFrame) -> pl.DataFrame:
    """A copy that holds only its own text. A few rows cut from a frame keep all that frame's text alive."""
    return frame.with_columns(pl.col(pl.String) + "")


class Spill:
    """Numbered piles of frames in one nameless file, which even a killed process cannot leave behind."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._file: IO[bytes] | None = None
        self._piles: dict[int, list[tuple[int, int]]] = defaultdict(list)

    def __bool__(self) -> bool:
        return bool(self._piles)

    def put(self, pile: int, frame: pl.DataFrame) -> None:
        with naming_errors(f"temporary file in {tempfile.gettempdir()}"):
            self._file = self._file or self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            at = self._file.seek(0, os.SEEK_END)
            self._piles[pile].append((at, self._file.write(frame.write_ipc(None, compression="lz4").getbuffer())))

    def get(self, pile: int) -> Iterator[pl.LazyFrame]:
        """Lazy, so that only the columns asked for are decompressed."""
        for at, size in self._piles.get(pile, ()):
            assert self._file
            self._file.seek(at)
            yield pl.scan_ipc(self._file.read(size))
