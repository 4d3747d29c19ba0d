"""Opening inputs: files, folders and standard input, compressed or not, recognised by content."""

import bz2
import io
import lzma
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from isal import igzip, isal_zlib

from epitope.errors import EpitopeError
from epitope.files import naming_errors

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Paths = str | Path | Sequence[str | Path]
STANDARD_INPUT = Path("-")
Progress = Callable[[int, int | None], None]  # bytes done, and their total if it is known
HEAD_BYTES = 1 << 16
DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": igzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"BZh": bz2.open,
}
DAMAGE: Any = (EOFError, lzma.LZMAError, zstd.ZstdError, igzip.BadGzipFile, isal_zlib.error)


@dataclass(frozen=True)
class Input:
    path: Path
    in_folder: bool = False

    def __str__(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else str(self.path)

    @property
    def can_reopen(self) -> bool:
        return self.path != STANDARD_INPUT and self.path.is_file()


class Stream(io.RawIOBase):
    """A stream whose first bytes can be seen without consuming them. Damaged compression ends it, and is noted."""

    def __init__(self, file: io.BufferedIOBase, advance: Callable[[int], None] | None = None) -> None:
        self._file, self._unread = file, b""
        self._advance = advance
        self.damage: str | None = None
        head = bytearray(HEAD_BYTES)
        self.head = self._unread = bytes(head[: self.readinto(head)])

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        """Fills the buffer, unless the stream ends."""
        space = memoryview(buffer)
        size = min(len(self._unread), len(space))
        space[:size], self._unread = self._unread[:size], self._unread[size:]
        try:
            while size < len(space) and not self.damage and (got := self._file.readinto1(space[size:])):
                size += got
                if self._advance:
                    self._advance(got)
        except DAMAGE as error:
            self.damage = "it ends early" if isinstance(error, EOFError) else str(error)
        return size


class Opener:
    """Opens inputs and reports progress. A pipe is opened only once, and waits between `head` and `reading`."""

    def __init__(self, warn: Callable[[str], None], progress: Progress | None) -> None:
        self._warn, self._progress = warn, progress
        self._waiting: dict[Input, tuple[ExitStack, Stream]] = {}
        self._done = 0
        self._total: int | None = None

    def head(self, source: Input) -> bytes:
        stack, content = self._waiting.get(source) or self._open(source)
        if source.can_reopen:
            stack.close()
        else:
            self._waiting[source] = stack, content
        if not content.head:
            cause = f"cannot be decompressed: {content.damage}" if content.damage else "the file is empty"
            raise EpitopeError(f"{source}: {cause}")
        return content.head

    def expect(self, inputs: Sequence[Input]) -> None:
        self._done = 0
        self._total = None if self._waiting else sum(source.path.stat().st_size for source in inputs)

    @contextmanager
    def reading(self, source: Input) -> Iterator[Stream]:
        stack, content = self._waiting.pop(source) if source in self._waiting else self._open(source)
        with naming_errors(source), stack:
            yield content
        if content.damage:
            self._warn(f"{source}: cannot be decompressed to its end ({content.damage}); the start was kept")

    def _open(self, source: Input) -> tuple[ExitStack, Stream]:
        with naming_errors(source), ExitStack() as stack:
            file = sys.stdin.buffer if source.path == STANDARD_INPUT else stack.enter_context(source.path.open("rb"))
            content = raw = Stream(cast(io.BufferedIOBase, file), self._advance)
            for magic, decompress in DECOMPRESSORS.items():
                if raw.head.startswith(magic):
                    content = Stream(stack.enter_context(decompress(raw)))
            return stack.pop_all(), content

    def _advance(self, count: int) -> None:
        self._done += count
        if self._progress:
            self._progress(self._done, self._total)


def protect(out: object, inputs: Sequence[Input]) -> None:
    """Refuse an output that would take an input's place."""
    if out and Path(str(out)).resolve() in {source.path.resolve() for source in inputs}:
        raise EpitopeError(f"{out}: that is one of the inputs; choose another name for the output")


def expand(paths: Paths) -> list[Input]:
    """Each file once, with folders replaced by the visible files below them."""
    found: dict[Path, Input] = {}
    for path in map(Path, [paths] if isinstance(paths, str | Path) else paths):
        with naming_errors(path):
            if path == STANDARD_INPUT or not path.is_dir():
                found[path if path == STANDARD_INPUT else path.resolve()] = Input(path)
                continue
            below = (each for each in sorted(path.rglob("*")) if each.is_file())
            files = [each for each in below if not any(part.startswith(".") for part in each.relative_to(path).parts)]
        if not files:
            raise EpitopeError(f"{path}: the folder holds no files")
        found = {file.resolve(): Input(file, in_folder=True) for file in files} | found
    return list(found.values())
