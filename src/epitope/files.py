"""Writing files whole or not at all, reading TOML, and naming the file when either fails."""

import os
import re
import secrets
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from epitope.errors import EpitopeError


def is_url(place: object) -> bool:
    return isinstance(place, str) and bool(re.match(r"[a-z][a-z0-9+.-]+:/", place))


def refuse_url(out: str | Path) -> None:
    """Or it would quietly become a folder here."""
    if is_url(str(out)):
        raise EpitopeError(f"{out}: only --spark writes to a URL")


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
    refuse_url(path)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    with naming_errors(path):
        if path.exists() and not path.is_file():
            raise EpitopeError(f"{path}: exists, and is not a regular file")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                if is_replacing := path.exists():
                    shutil.copymode(path, partial)
                yield file
                if is_replacing:  # or a power cut could leave neither the old content nor the new
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def from_toml(content: bytes, origin: object) -> dict[str, Any]:
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise EpitopeError(f"{origin}: not valid TOML in UTF-8: {error}") from None
    except RecursionError:
        raise EpitopeError(f"{origin}: its lists or tables are nested too deeply") from None


def read_toml(path: Path) -> dict[str, Any]:
    with naming_errors(path):
        return from_toml(path.read_bytes(), path)


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)
