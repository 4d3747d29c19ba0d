"""Writing files whole or not at all, and naming the file when the system refuses."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from epitope.errors import EpitopeError


@contextmanager
def naming_errors(path: object) -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise EpitopeError(f"{path}: a file is in the way of a folder") from None
    except OSError as error:
        raise EpitopeError(f"{path}: {error.strerror or error}") from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block succeeds."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    with naming_errors(path):
        if path.exists() and not path.is_file():
            raise EpitopeError(f"{path}: exists, and is not a regular file")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                yield file
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)
