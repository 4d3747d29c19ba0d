"""Small text files read whole, however they were saved: compressed, in a tar archive, in UTF-16, with any line ends."""

import codecs
import io
import tarfile
from collections.abc import Callable, Iterator
from pathlib import PurePath

from epitope.errors import EpitopeError
from epitope.sources.inputs import Input, Opener, Paths, expand

LARGEST = 1 << 30
COMPRESSED = (".gz", ".xz", ".zst", ".bz2")
TAR_MAGIC = slice(257, 262)


def _refuse(fault: str) -> None:
    """Half a list would silently miss what the other half names."""
    raise EpitopeError(fault.removesuffix("; the start was kept"))


def _decoded(content: bytes, origin: str) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16", errors="replace")
    else:
        text = content.decode("utf-8-sig", errors="surrogateescape")
    if "\0" in text[:4096]:
        raise EpitopeError(f"{origin}: not a text file")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _members(content: bytes, origin: str, wanted: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
    try:
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
            for member in archive:
                is_plain = member.isreg() and not member.issparse() and not PurePath(member.name).name.startswith(".")
                if is_plain and wanted(member.name) and (file := archive.extractfile(member)):
                    yield f"{origin}/{member.name}", _decoded(file.read(), f"{origin}/{member.name}")
    except tarfile.TarError as error:
        raise EpitopeError(f"{origin}: the archive is damaged: {error}") from None


def _content(source: Input) -> bytes:
    with Opener(_refuse, None).reading(source) as stream:
        whole = io.BytesIO()
        while block := stream.read(1 << 22):
            if whole.write(block) and whole.tell() > LARGEST:
                raise EpitopeError(f"{source}: over {LARGEST >> 30} GB")
        return whole.getvalue()


def read_texts(paths: Paths, wanted: Callable[[str], bool] = bool) -> list[tuple[str, str]]:
    """Each file's name and text, those from archives first. In folders and archives, only `wanted` names are read."""
    packed: list[tuple[str, str]] = []
    loose = []
    for source in expand(paths):
        name = source.path.stem if source.path.suffix in COMPRESSED else source.path.name
        if source.in_folder and not wanted(name) and not name.endswith((".tar", ".tgz")):
            continue
        content = _content(source)
        if content[TAR_MAGIC] == b"ustar":
            packed += _members(content, str(source), wanted)
        else:
            loose.append((str(source), _decoded(content, str(source))))
    return packed + loose
