"""Secrets that cannot be kept as digests."""

from pathlib import Path

from epitope.files import replacing


def write_private(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        Path(file.name).chmod(0o600)
        file.write(content)
