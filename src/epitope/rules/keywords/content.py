"""`content` and its modifiers."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from epitope.rules.matching import Amount, Match, Scope, Step
from epitope.rules.model import Rule
from epitope.rules.syntax import RuleError, negation, quoted, raw


@dataclass
class Content(Step):
    pattern: bytes
    negated: bool
    nocase: bool = False
    offset: Amount | None = None
    depth: Amount | None = None
    distance: Amount | None = None
    within: Amount | None = None
    endswith: bool = False
    fast: bool = False

    def __post_init__(self) -> None:
        self.moves = not self.negated

    def anchor(self) -> None:
        """For the first in a buffer, a relative place is a fixed one, which is quicker to rule out."""
        if self.relative and isinstance(start := self.distance or 0, int) and start >= 0:
            self.offset, self.depth, self.distance, self.within, self.relative = start, self.within, None, None, False

    def before(self, rest: Match, retry: bool) -> Match:
        pattern, size = self.pattern.lower() if self.nocase else self.pattern, len(self.pattern)
        relative, nocase, negated, endswith = self.relative, self.nocase, self.negated, self.endswith
        skip, span = (self.distance or 0, self.within) if relative else (self.offset or 0, self.depth)

        def anywhere(data: bytes, at: int, scope: Scope) -> bool:
            found = (scope.lowered(data) if nocase else data).find(pattern)
            return (found < 0) == negated and rest(data, at if negated else found + size, scope)

        def match(data: bytes, at: int, scope: Scope) -> bool:
            start = (at if relative else 0) + (scope.value(skip) if skip else 0)
            end = len(data) if span is None else max(start + scope.value(span), 0)
            start = max(start, len(data) - size if endswith else 0, 0)
            haystack = scope.lowered(data) if nocase else data
            found = haystack.find(pattern, start, end)
            if negated:
                return found < 0 and rest(data, at, scope)
            while found >= 0:
                if rest(data, found + size, scope):
                    return True
                found = haystack.find(pattern, found + 1, end) if retry and scope.may_retry() else -1
            return False

        return match if relative or skip or span is not None or endswith or retry else anywhere


def pattern_of(text: str) -> bytes:
    parts = text.split("|")
    if len(parts) % 2 == 0:
        raise RuleError("a | is not closed")
    pattern = b""
    for index, part in enumerate(parts):
        try:
            pattern += bytes.fromhex(re.sub(r"[\s,]", "", part)) if index % 2 else _unescaped(part)
        except ValueError as error:
            raise error if isinstance(error, RuleError) else RuleError(f"|{part}| is not hexadecimal") from None
    if not pattern:
        raise RuleError("the pattern is empty")
    return pattern


def _unescaped(text: str) -> bytes:
    if "\\" not in text and '"' not in text:
        return raw(text)
    if re.search(r'["\\]', re.sub(r'\\[:;\\"]', "", text)):
        raise RuleError('only " ; : and \\ can be escaped, and " and \\ must be')
    return raw(re.sub(r"\\(.)", r"\1", text))


def add_content(rule: Rule, value: str, buffer: str | None = None) -> None:
    negated, text = negation(value)
    rule.add(Content(pattern_of(quoted(text)), negated), buffer)


def latest_content(rule: Rule) -> Content:
    for section in [rule.sticky] if rule.sticky else reversed(rule.sections):
        for step in reversed(section.steps):
            if isinstance(step, Content):
                return step
    raise RuleError("no content comes before it")


def _mark(name: str, rule: Rule, value: str) -> None:
    setattr(latest_content(rule), name, True)


def _place(name: str, rule: Rule, value: str) -> None:
    content, amount, relative = latest_content(rule), rule.amount(value), name in ("distance", "within")
    others = (content.offset, content.depth) if relative else (content.distance, content.within)
    if getattr(content, name) is not None:
        raise RuleError("it is given twice for one content")
    if others != (None, None):
        raise RuleError("one content cannot have both a relative and an absolute position")
    if name in ("depth", "within") and isinstance(amount, int) and amount < len(content.pattern):
        raise RuleError("it is smaller than the content")
    if name == "offset" and isinstance(amount, int) and amount < 0:
        raise RuleError("it cannot be negative")
    setattr(content, name, amount)
    content.relative = relative


def _startswith(rule: Rule, value: str) -> None:
    _place("depth", rule, str(len(latest_content(rule).pattern)))


def _rawbytes(rule: Rule, value: str) -> None:
    """Payloads are always raw."""
    latest_content(rule)


KEYWORDS: dict[str, Callable[[Rule, str], None]] = {
    "content": add_content,
    "uricontent": partial(add_content, buffer="http.uri"),
    "startswith": _startswith,
    "rawbytes": _rawbytes,
    "fast_pattern": partial(_mark, "fast"),
    **{name: partial(_mark, name) for name in ("nocase", "endswith")},
    **{name: partial(_place, name) for name in ("offset", "depth", "distance", "within")},
}
