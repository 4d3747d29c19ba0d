"""The conditions on one buffer, chained into one function. A later condition that fails makes an earlier one retry."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

MOST_RETRIES = 3000  # for one rule on one buffer
Amount = int | str  # a number, or the name of one that the rule extracts


class Scope:
    """What conditions share while a rule is tried, and the limits that they have hit."""

    __slots__ = ("_lowered", "_original", "regex_limits", "retries", "retry_limits", "values")

    def __init__(self) -> None:
        self.values: dict[str, int] = {}
        self.retries = self.retry_limits = self.regex_limits = 0
        self._original = self._lowered = b""

    def lowered(self, data: bytes) -> bytes:
        if data is not self._original:
            self._original, self._lowered = data, data.lower()
        return self._lowered

    def value(self, amount: Amount) -> int:
        return self.values.get(amount, 0) if isinstance(amount, str) else amount

    def may_retry(self) -> bool:
        self.retries += 1
        self.retry_limits += self.retries == MOST_RETRIES
        return self.retries < MOST_RETRIES


Match = Callable[[bytes, int, Scope], bool]  # given the position after the previous match


class Step:
    relative = False  # it starts from the previous match
    moves = False  # it becomes the previous match
    least_size = 0  # of a buffer that it can match

    def before(self, rest: Match, retry: bool) -> Match:
        """This condition, then the rest. `retry` says whether another position could change the rest's answer."""
        raise NotImplementedError


@dataclass
class Check(Step):
    """A condition that leaves the position alone."""

    passes: Match
    relative: bool = False
    least_size: int = 0

    def before(self, rest: Match, retry: bool) -> Match:
        passes = self.passes
        return passes if rest is _matched else lambda data, at, scope: passes(data, at, scope) and rest(data, at, scope)


@dataclass
class Move(Step):
    """A condition with one outcome: a new position, or -1."""

    position: Callable[[bytes, int, Scope], int]
    relative: bool
    moves = True

    def before(self, rest: Match, retry: bool) -> Match:
        position = self.position
        return lambda data, at, scope: (to := position(data, at, scope)) >= 0 and rest(data, to, scope)


def _matched(data: bytes, at: int, scope: Scope) -> bool:
    return True


def chained(steps: Sequence[Step]) -> Match:
    match: Match = _matched
    retry = False
    for step in reversed(steps):
        match = step.before(match, retry)
        retry = step.relative or (retry and not step.moves)
    return match
