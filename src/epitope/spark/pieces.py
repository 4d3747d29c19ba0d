"""Dividing files among tasks: small ones in runs, and a large capture at the edges of its records."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from epitope.capture.clock import JUMP_SECONDS
from epitope.capture.framing import FILE_STATE, find_frames
from epitope.capture.packets import FRAME, NANOS, Framing
from epitope.capture.reader import BLOCK_BYTES, SMALLEST_RECORD
from epitope.files import naming_errors
from epitope.kernels.jit import Bytes, Records
from epitope.sources.captures import is_capture
from epitope.sources.inputs import Input, Opener, Stream

AROUND = 2  # packets on each side of a cut, which must agree on the time: the clock judges a packet by its neighbours


class Excerpt(NamedTuple):
    header: int  # bytes before the file's first packet
    start: int
    end: int


class Piece(NamedTuple):
    files: Sequence[Path]
    excerpt: Excerpt | None = None  # of its one file

    @property
    def begins_file(self) -> bool:
        return not self.excerpt or self.excerpt.start == self.excerpt.header


def size_of(path: Path) -> int:
    with naming_errors(path):
        return path.stat().st_size


def runs(files: Sequence[Path], most_bytes: int) -> list[list[Path]]:
    """Neighbours together. A file that is too large is alone."""
    found, room = list[list[Path]](), -1
    for file in files:
        if (size := size_of(file)) > room:
            found.append([])
            room = most_bytes
        found[-1].append(file)
        room -= size
    return found


def _edge(state: Records, data: Bytes, frame: Any) -> tuple[int, bytes]:
    """Where a frame's record starts, and all that a reader knows of the file there."""
    state, before = state.copy(), data[: frame["at"] - 1]
    at, _, _ = find_frames(state, before, 0, np.empty(len(before) // SMALLEST_RECORD + 1, FRAME), 0)
    state["last_nanos"] = 0
    return at, b"".join(state[name].tobytes() for name in FILE_STATE.names or ())


def _cuts(file: BinaryIO, most_bytes: int) -> Iterator[int]:
    """The first packet's place, then places from which the file can be read with only the bytes before that."""
    size = min(BLOCK_BYTES, max(most_bytes // 4, 1 << 16))
    state, space, frames = np.zeros(1, FILE_STATE), np.empty(size, np.uint8), np.empty(size // SMALLEST_RECORD, FRAME)
    at, due, known = 0, 0, None
    while True:
        file.seek(at)
        data, before = space[: file.readinto(space.data)], state.copy()  # type: ignore[attr-defined]
        used, count, status = find_frames(state, data, 0, frames, 0)
        if status == Framing.DAMAGED or not used:
            return
        if count and known is None:
            edge, known = _edge(before, data, frames[0])
            due = at + most_bytes
            yield at + edge
        elif at >= due and count >= 2 * AROUND and np.ptp(frames["nanos"][: 2 * AROUND]) < JUMP_SECONDS * NANOS:
            edge, needed = _edge(before, data, frames[AROUND])
            if needed == known:  # pcapng may declare an interface anywhere
                due = at + most_bytes
                yield at + edge
        at += used


def cut(path: Path, most_bytes: int) -> list[Piece]:
    """Records have no marks to search for, so this walks the file. A compressed one stays whole."""
    with naming_errors(path), path.open("rb") as file:
        cuts = list(_cuts(file, most_bytes)) if is_capture(file.read(4)) else []
    spans = zip(cuts, [*cuts[1:], size_of(path)], strict=True) if len(cuts) > 1 else ()
    return [Piece([path], Excerpt(cuts[0], *span)) for span in spans] or [Piece([path])]


class _Joined(io.BufferedIOBase):
    def __init__(self, file: io.BufferedReader, excerpt: Excerpt) -> None:
        self._file, self._excerpt = file, excerpt

    def readinto1(self, buffer: Any) -> int:
        header, start, end = self._excerpt
        if self._file.tell() == header:
            self._file.seek(start)
        left = (header if (at := self._file.tell()) < header else end) - at
        return self._file.readinto(memoryview(buffer)[:left])


class ExcerptOpener(Opener):
    """Reads an excerpt as a capture of its own."""

    def __init__(self, excerpt: Excerpt) -> None:
        super().__init__(lambda warning: None, None)
        self._excerpt = excerpt

    @contextmanager
    def reading(self, source: Input) -> Iterator[Stream]:
        with naming_errors(source), source.path.open("rb") as file:
            yield Stream(_Joined(file, self._excerpt))
