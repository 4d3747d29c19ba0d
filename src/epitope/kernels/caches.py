"""Files in the user's cache folder for what is slow to work out from large texts."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from epitope.kernels.jit import private_cache

WORTH_KEEPING = 100_000  # characters; fewer are read at once
MOST_KEPT = 8


def cache_file(name: str, texts: Sequence[tuple[str, str]], code: Iterable[Path], options: object) -> Path | None:
    """Named by a hash of all that shapes it. The longest unused of its folder make way for it."""
    folder = private_cache(name) if sum(len(text) for _, text in texts) >= WORTH_KEEPING else None
    if not folder:
        return None
    shape = repr((options, [(origin, len(text)) for origin, text in texts]))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(code)))
    for text in (shape, *(text for _, text in texts)):
        digest.update(text.encode(errors="surrogateescape"))
    path = folder / digest.hexdigest()[:32]
    with suppress(OSError):
        if path.exists():
            path.touch()
        for old in sorted(folder.iterdir(), key=lambda each: each.stat().st_mtime)[:-MOST_KEPT]:
            old.unlink()
    return path
