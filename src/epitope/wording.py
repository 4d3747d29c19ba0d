"""Numbers and foreign text, as they appear in sentences."""

from collections.abc import Sequence
from datetime import datetime


def printable(text: str) -> str:
    """Text with control characters spelled out, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s" if seconds >= 0.001 else "under 1 ms"


def volume(count: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return counted(round(count), "byte")


def listed(items: Sequence[object], total: int | None = None, most: int = 3) -> str:
    """ "a", "a and b", or "a, b, c and 9 more"."""
    words = [str(item) for item in items[:most]]
    rest = (total or len(items)) - len(words)
    if rest > 0:
        words.append(f"{rest:,} more")
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"
