"""What rules remember between matches. Every table has a cap, past which the longest unused entry goes."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Protocol

MOST_ENTRIES = 200_000


class Subject(Protocol):
    """What a rule is tried on."""

    @property
    def variables(self) -> dict[str, int]:
        """The flow's bits and integers."""

    @property
    def ends(self) -> tuple[int, int, int, int]:
        """The sender's address and port, then the receiver's."""

    @property
    def micros(self) -> int: ...

    @property
    def flow_id(self) -> int: ...


class Table(OrderedDict[Hashable, tuple[int, int]]):
    """A time and a count for each key."""

    def __init__(self, most: int = MOST_ENTRIES) -> None:
        super().__init__()
        self.most, self.evicted = most, 0

    def put(self, key: Hashable, micros: int, count: int = 0) -> None:
        self[key] = micros, count
        self.move_to_end(key)
        if len(self) > self.most:
            self.popitem(last=False)
            self.evicted += 1


class Memory:
    def __init__(self) -> None:
        self.host_bits, self.thresholds = Table(), Table()


def tracked(track: str, subject: Subject) -> Hashable:
    """What a count or a bit belongs to."""
    src, _, dest, _ = subject.ends
    if track == "by_flow":
        return subject.flow_id
    return {"by_src": src, "by_dst": dest, "by_both": (min(src, dest), max(src, dest)), "by_rule": None}[track]
