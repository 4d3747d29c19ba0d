"""How long a buffer is: `bsize`, `urilen` and `isdataat`."""

import re
from collections.abc import Callable

from epitope.rules.keywords.comparisons import span_of
from epitope.rules.matching import Check, Scope
from epitope.rules.model import Rule, Section
from epitope.rules.syntax import RuleError, allow_only, arguments, labelled, negation

UNITS = {"k": 10, "m": 20, "g": 30}


def _length(text: str) -> Check:
    span = span_of(re.sub(r"(?i)(\d+)\s*([kmg])i?b", lambda size: str(int(size[1]) << UNITS[size[2].lower()]), text))
    return Check(lambda data, at, scope: span.holds(len(data)))


def _bsize(rule: Rule, value: str) -> None:
    if not rule.sticky:
        raise RuleError("it needs a sticky buffer")
    rule.add(_length(value))


def _urilen(rule: Rule, value: str) -> None:
    size, *form = arguments(value) or [""]
    allow_only(labelled(form), "raw", "norm")
    rule.sections.insert(0, Section("http.uri.raw" if "raw" in form else "http.uri", steps=[_length(size)]))


def _isdataat(rule: Rule, value: str) -> None:
    first, *options = arguments(value) or [""]
    allow_only(labelled(options), "relative", "rawbytes")
    negated, text = negation(first)
    amount, relative = rule.amount(text), "relative" in options
    # A relative 1 is the byte just after the match, so that `!1,relative` means the buffer ends there.
    slack = int(relative)

    def passes(data: bytes, at: int, scope: Scope) -> bool:
        return ((at if relative else 0) + scope.value(amount) < len(data) + slack) != negated

    rule.add(Check(passes, relative, 0 if negated or relative or isinstance(amount, str) else min(amount, 1 << 30)))


KEYWORDS: dict[str, Callable[[Rule, str], None]] = {"bsize": _bsize, "urilen": _urilen, "isdataat": _isdataat}
