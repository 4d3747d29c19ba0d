"""Files that grow and rotate. One is known by its first bytes, so renaming or copying it does not read it again."""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from epitope.files import naming_errors

MARK_BYTES = 4096
DORMANT_SECONDS = 600  # a file that was read to its end is closed once it is this old
MOST_DEPARTED = 256


class Position(NamedTuple):
    mark: str  # a hash of the first bytes that were read
    offset: int


def _mark(head: bytes, offset: int) -> str:
    return hashlib.sha256(head[: min(offset, MARK_BYTES)]).hexdigest()[:32]


class Tail:
    """It stays open while it is recent, so that its end is read wherever it is moved to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.position = Position(_mark(b"", 0), 0)
        self.size, self.modified = -1, 0.0
        self.head = b""
        self.seen = 0  # the size at which there was last nothing more to do
        self.reading: Any = None  # what its reader keeps between blocks
        self.is_refused = False
        self.descriptor: int | None = None

    @property
    def has_news(self) -> bool:
        return not self.is_refused and self.size > max(self.seen, self.position.offset)

    def read(self, size: int, offset: int) -> bytes:
        if self.descriptor is None:
            self.descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        return os.pread(self.descriptor, size, offset)

    def advance(self, block: bytes) -> None:
        """The mark is of the bytes that were read, since the file may have been emptied meanwhile."""
        offset = self.position.offset
        if offset < MARK_BYTES:
            self.head = self.head[:offset] + block[: MARK_BYTES - offset]
        self.position = Position(_mark(self.head, offset + len(block)), offset + len(block))

    def close(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
        self.descriptor = self.reading = None


class Tails:
    def __init__(self, paths: Sequence[Path], warn: Callable[[str], None]) -> None:
        for path in paths:
            with naming_errors(path):
                if path.is_dir():
                    next(path.iterdir(), None)
                else:
                    os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        self._paths, self._warn = paths, warn
        self._tails: dict[tuple[int, int], Tail] = {}
        self._earlier: list[Position] = []  # of files that were cut short or have left, and from the last run

    def resume(self, positions: Iterable[Position]) -> None:
        self._earlier = list(positions)

    def positions(self) -> list[Position]:
        return [each for each in (*self._earlier, *(tail.position for tail in self._tails.values())) if each.offset]

    def look(self) -> list[Tail]:
        """Those with bytes to read, oldest first."""
        listed = {(status.st_dev, status.st_ino): (path, status) for path, status in self._files()}
        for key, (path, _) in listed.items():
            self._tails.setdefault(key, Tail(path)).path = path
        for key, tail in list(self._tails.items()):
            if key in listed:
                self._update(tail, listed[key][1])
            elif tail.descriptor is not None:
                self._update(tail, os.fstat(tail.descriptor))
            is_gone = key not in listed and (tail.descriptor is None or not os.fstat(tail.descriptor).st_nlink)
            if not tail.has_news and (is_gone or time.time() - tail.modified > DORMANT_SECONDS):
                tail.close()
            if key not in listed and tail.descriptor is None:
                self._earlier.append(self._tails.pop(key).position)
        held = {tail.position.mark for tail in self._tails.values()}
        self._earlier = [each for each in self._earlier if each.offset and each.mark not in held][-MOST_DEPARTED:]
        return sorted((tail for tail in self._tails.values() if tail.has_news), key=lambda t: (t.modified, t.path))

    def refuse(self, tail: Tail, why: str) -> None:
        tail.is_refused = True
        tail.close()
        self._warn(f"{why}; left out")

    def close(self) -> None:
        for tail in self._tails.values():
            tail.close()

    def _files(self) -> Iterator[tuple[Path, os.stat_result]]:
        for given in self._paths:
            with suppress(OSError):  # it is between two names, and the next look finds it
                for path in sorted(given.glob("[!.]*")) if given.is_dir() else [given]:
                    with suppress(OSError):
                        if stat.S_ISREG((status := path.stat()).st_mode):
                            yield path, status

    def _update(self, tail: Tail, status: os.stat_result) -> None:
        if (status.st_size, status.st_mtime) == (tail.size, tail.modified):
            return
        is_new, has_shrunk = tail.size < 0, status.st_size < tail.size
        tail.is_refused &= not has_shrunk  # one that was emptied may now hold something else
        tail.size, tail.modified = status.st_size, status.st_mtime
        if tail.is_refused:
            return
        try:
            head = tail.read(MARK_BYTES, 0)
        except OSError as error:
            return self.refuse(tail, f"{tail.path}: {error.strerror}")
        (mark, offset), tail.head = tail.position, head
        if has_shrunk or _mark(head, offset) != mark:
            self._earlier.append(tail.position)
            tail.position, tail.seen, tail.reading = Position(_mark(b"", 0), 0), 0, None
        elif not offset:
            marks = {size: _mark(head, size) for size in {min(each.offset, MARK_BYTES) for each in self.positions()}}
            same = [each for each in self.positions() if marks[min(each.offset, MARK_BYTES)] == each.mark]
            tail.position = max(same, key=lambda each: each.offset, default=tail.position)
        if is_new and time.time() - tail.modified > DORMANT_SECONDS:
            tail.close()  # a backlog may hold more files than can be open
