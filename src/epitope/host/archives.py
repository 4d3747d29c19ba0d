"""Traces as they are published: in a zip archive, with normal and attack traces in folders side by side."""

import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any, Literal

from epitope.errors import EpitopeError
from epitope.sources.inputs import Input, Stream

ZIP = b"PK\x03\x04"
DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError)
Part = Literal["Training", "Attack"]
PUBLISHED_PART = re.compile(r"(Training|Validation|Attack)_Data(?:_Master)?[/\\]")


def only(part: Part | None, names: Sequence[str]) -> Callable[[str], bool]:
    """Picks one part's files from a whole ADFA data set, and any file from anything else."""

    def part_of(name: str) -> str | None:
        return next(reversed(PUBLISHED_PART.findall(name)), None)

    is_whole = part and set(map(part_of, names)) >= {"Training", "Attack"}
    return lambda name: not is_whole or part_of(name) == part


@contextmanager
def _unzipping(prefix: str = "") -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise EpitopeError(f"{prefix}cannot be unzipped: {error}") from None


class _Member(io.BufferedIOBase):
    """Damage shows only as a member is read, far from where it was opened."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def readinto1(self, buffer: Any) -> int:
        with _unzipping():
            return self._file.readinto1(buffer)


def members(source: Input, part: Part | None) -> Iterator[tuple[str, Stream]]:
    if not source.can_reopen:
        raise EpitopeError(f"{source}: a zip archive cannot be read from a pipe")
    with _unzipping(f"{source}: "), zipfile.ZipFile(source.path) as archive:
        names = sorted(each.filename for each in archive.infolist() if not each.is_dir())
        for name in filter(only(part, names), names):
            if not any(each.startswith((".", "__MACOSX")) for each in PurePath(name).parts):
                with archive.open(name) as file:
                    try:
                        stream = Stream(_Member(file))
                    except EpitopeError as error:
                        raise EpitopeError(f"{source}/{name}: {error}") from None
                    yield f"{source}/{name}", stream
