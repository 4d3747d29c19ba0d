"""What the parsers have in common."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from epitope.protocols.fingerprints import HelloReader

Buffers = dict[str, Sequence[bytes]]
Occasion = tuple[str, int, int]  # a protocol, a side and a phase
Message = tuple[Occasion, Buffers]  # a late phase has the early one's buffers too


class Tools:
    """Shared by one inspector's parsers."""

    def __init__(self, wanted: Collection[str]) -> None:
        self.wanted = wanted  # the buffers that some rule names
        self.limits: Counter[str] = Counter()

    @cached_property
    def hellos(self) -> HelloReader:
        return HelloReader()


class Parser:
    def __init__(self, tools: Tools) -> None:
        self.tools = tools
        self.rest = [b"", b""]  # each side's unfinished message
        self.successor: Parser | None = None  # takes over the flow, as after STARTTLS

    @property
    def held(self) -> int:
        return len(self.rest[0]) + len(self.rest[1])

    def feed(self, side: int, data: bytes) -> Iterable[Message]:
        raise NotImplementedError

    def datagram(self, side: int, data: bytes) -> Iterable[Message]:
        return ()

    def interrupt(self, side: int) -> Iterable[Message]:
        """At a hole or the end: give what there is, and start afresh."""
        self.rest[side] = b""
        return ()


def fingerprint(name: str, text: bytes) -> Buffers:
    """A text and its MD5, under the names that JA3 and HASSH give them."""
    digest = hashlib.md5(text, usedforsecurity=False).hexdigest().encode()
    return {name if name.startswith("ssh") else f"{name}.hash": (digest,), f"{name}.string": (text,)}
