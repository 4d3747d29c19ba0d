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
HEAD_BYTES = 6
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

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file, self._unread = file, b""
        self.position = 0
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
                self.position += got
        except DAMAGE as error:
            self.damage = "it ends early" if isinstance(error, EOFError) else str(error)
        return size


@contextmanager
def opened(source: Input) -> Iterator[tuple[Stream, Stream]]:
    """The content, and the raw bytes beneath it, whose position shows progress."""
    with naming_errors(source), ExitStack() as stack:
        file = sys.stdin.buffer if source.path == STANDARD_INPUT else stack.enter_context(source.path.open("rb"))
        content = raw = Stream(cast(io.BufferedIOBase, file))
        for magic, decompress in DECOMPRESSORS.items():
            if raw.head.startswith(magic):
                content = Stream(stack.enter_context(decompress(raw)))
        yield content, raw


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
