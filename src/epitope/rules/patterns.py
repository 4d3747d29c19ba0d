"""Choosing the content that stands for a rule, and seeking many of them at once with Hyperscan."""

from collections.abc import Callable
from typing import Any, Self

import hyperscan

from epitope.rules.keywords.content import Content
from epitope.rules.model import Section

LONGEST_PATTERN = 64
WEAK = 16
_FILLER = frozenset(b"\x00\xff \r\n")


def plain_contents(section: Section) -> list[Content]:
    """The contents that a buffer must hold for a section to match."""
    return [step for step in section.steps if isinstance(step, Content) and not step.negated]


def strength(content: Content) -> int:
    """Roughly, how rarely ordinary traffic holds it."""
    distinct = set(content.pattern)
    repeats = min(len(content.pattern) - len(distinct), 24) if distinct - _FILLER else 0
    return 3 * len(distinct - _FILLER) + len(distinct & _FILLER) + repeats


def _expression(content: Content) -> bytes:
    """Escaped, since the library's own literals end at a zero byte. Only weak patterns are worth anchoring."""
    is_weak = strength(content) < WEAK and len(content.pattern) <= LONGEST_PATTERN
    starts = is_weak and not content.offset and content.depth == len(content.pattern)
    escaped = b"".join(b"\\x%02x" % byte for byte in content.pattern[-LONGEST_PATTERN:])
    return b"^" * starts + escaped + b"\\z" * (is_weak and content.endswith)


class Patterns:
    """Numbered patterns."""

    def __init__(self, database: Any) -> None:
        self._database = database

    @classmethod
    def of(cls, contents: dict[int, Content]) -> Self:
        database = hyperscan.Database(mode=hyperscan.HS_MODE_BLOCK)
        database.compile(
            expressions=list(map(_expression, contents.values())),
            ids=list(contents),
            flags=[hyperscan.HS_FLAG_SINGLEMATCH | hyperscan.HS_FLAG_CASELESS * c.nocase for c in contents.values()],
        )
        return cls(database)

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        try:
            database = hyperscan.loadb(stored, hyperscan.HS_MODE_BLOCK)
        except hyperscan.error as error:
            raise ValueError(error) from None
        return cls(database)

    def to_bytes(self) -> bytes:
        return hyperscan.dumpb(self._database)

    def searcher(self) -> Callable[[bytes], list[int]]:
        """For one thread, since no two may share scratch space. It gives the number of each pattern in some data."""
        scan, scratch = self._database.scan, hyperscan.Scratch(self._database)

        def within(data: bytes) -> list[int]:
            found: list[int] = []
            scan(data, _note, 0, found, scratch)
            return found

        return within


def _note(number: int, start: int, end: int, flags: int, found: list[int]) -> None:
    found.append(number)
