"""`base64_decode`, and the `base64_data` that holds its result."""

from collections.abc import Callable
from dataclasses import dataclass, field

from epitope.rules.decoding import from_base64
from epitope.rules.matching import Match, Scope, Step
from epitope.rules.model import Rule, Section
from epitope.rules.syntax import RuleError, allow_only, arguments, integer, labelled

LONGEST = 65535


@dataclass
class Decode(Step):
    size: int
    offset: int
    relative: bool
    decoded: Section = field(default_factory=lambda: Section("base64_data"))

    def before(self, rest: Match, retry: bool) -> Match:
        inner = self.decoded.match

        def match(data: bytes, at: int, scope: Scope) -> bool:
            start = (at if self.relative else 0) + self.offset
            decoded = from_base64(data[start : start + self.size])
            return bool(decoded) and inner(decoded, 0, scope) and rest(data, at, scope)

        return match


def _decode(rule: Rule, value: str) -> None:
    options = labelled(arguments(value))
    allow_only(options, "bytes", "offset", "relative")
    size, offset = integer(options.get("bytes", "0")) or LONGEST, integer(options.get("offset", "0"))
    rule.add(Decode(size, offset, "relative" in options))


def _data(rule: Rule, value: str) -> None:
    decodes = [step for section in rule.sections for step in section.steps if isinstance(step, Decode)]
    if not decodes:
        raise RuleError("no base64_decode comes before it")
    rule.sticky = decodes[-1].decoded


KEYWORDS: dict[str, Callable[[Rule, str], None]] = {"base64_decode": _decode, "base64_data": _data}
