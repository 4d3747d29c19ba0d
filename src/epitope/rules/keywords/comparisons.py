"""The one way that keywords compare a number: `5`, `!5`, `>=5`, `1<>9` or `1-9`."""

import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from epitope.rules.syntax import RuleError, integer

LARGEST = (1 << 63) - 1
SIGNS: dict[str, Callable[[Any, Any], Any]] = {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge}
_SIGNED = re.compile(r"(!=|<=|>=|[!<>=]|)\s*(.*)", re.DOTALL)


class Span(NamedTuple):
    low: int
    high: int
    negated: bool = False

    def holds(self, value: int) -> bool:
        return (self.low <= value <= self.high) != self.negated


def span_of(text: str, number: Callable[[str], int] = integer) -> Span:
    """A range leaves out its ends."""
    text = text.strip(' \t"')
    low, between, high = text.partition("<>" if "<>" in text or number is not integer else "-")
    sign, value = ("", low) if between else _SIGNED.findall(text)[0]
    first, last = number(value), number(high if between else value)
    if not 0 <= first <= last < LARGEST:
        raise RuleError(f"{text} is out of range")
    if between:
        return Span(first + 1, last - 1)
    spans = {"<": (0, first - 1), "<=": (0, first), ">": (first + 1, LARGEST), ">=": (first, LARGEST)}
    return Span(*spans.get(sign, (first, first)), sign.startswith("!"))
