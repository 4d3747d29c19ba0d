"""`pcre`. A search that runs away stops at a limit, counts as no match, and is counted."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pcre2

from epitope.rules.matching import Match, Scope, Step
from epitope.rules.model import Rule
from epitope.rules.syntax import RuleError, negation, quoted, raw

MATCH_LIMIT, RAISED_LIMIT = 100_000, 10_000_000
INLINE_FLAGS = {"i": "i", "s": "s", "m": "m", "x": "x", "G": "U"}
BUFFER_FLAGS = {
    "U": "http.uri",
    "I": "http.uri.raw",
    "P": "http.request_body",
    "Q": "http.response_body",
    "H": "http.header",
    "D": "http.header.raw",
    "M": "http.method",
    "C": "http.cookie",
    "S": "http.stat_code",
    "Y": "http.stat_msg",
    "V": "http.user_agent",
    "W": "http.host",
    "Z": "http.host.raw",
}
_FORM = re.compile(r"/(.*)/([A-Za-z]*)\s*(?:,\s*(?:flow|pkt):[^/]*)?", re.DOTALL)  # captures only add to a log
_TOKEN = re.compile(r"\\x\{0*([0-9a-fA-F]{1,2})\}|\\x([0-9a-fA-F]{0,2})|\\.|\[\^?\]|[\[\]$]", re.DOTALL)


def _respelled(pattern: str, dollar_only_at_end: bool) -> str:
    """The library reads only two-digit `\\x` escapes, and has no flag for `$`."""
    in_class = False

    def respell(token: re.Match[str]) -> str:
        nonlocal in_class
        if token[0].startswith("\\x"):
            return "\\x" + (token[1] or token[2]).zfill(2)
        in_class = token[0][0] == "[" or (in_class and token[0] != "]")
        return "\\z" if token[0] == "$" and dollar_only_at_end and not in_class else token[0]

    return _TOKEN.sub(respell, pattern)


class Regex:
    def __init__(self, pattern: str, flags: str = "") -> None:
        inline = "".join(INLINE_FLAGS[flag] for flag in INLINE_FLAGS if flag in flags)
        limit = RAISED_LIMIT if "O" in flags else MATCH_LIMIT
        whole = f"(*LIMIT_MATCH={limit})(?{inline})" + _respelled(pattern, "E" in flags and "m" not in flags)
        try:
            self._compiled = pcre2.compile(raw(whole), jit=False)
        except pcre2.LibraryError as error:
            raise RuleError(f"the expression is not valid: {str(error).split(';')[-1].strip()}") from None
        self._find = self._compiled.match if "A" in flags else self._compiled.search
        self.groups: int = self._compiled.groups

    def find(self, data: bytes, start: int, scope: Scope) -> Any:
        """A match; None if there is none; False at a limit."""
        try:
            if not self._compiled.jit:
                self._compiled.jit_compile()
            return self._find(data, start)
        except pcre2.LibraryError:
            scope.regex_limits += 1
            return False


@dataclass
class Search(Step):
    regex: Regex
    negated: bool
    relative: bool

    def __post_init__(self) -> None:
        self.moves = not self.negated

    def before(self, rest: Match, retry: bool) -> Match:
        find, relative, negated = self.regex.find, self.relative, self.negated

        def match(data: bytes, at: int, scope: Scope) -> bool:
            base = at if relative else 0
            subject = data[base:]
            found = find(subject, 0, scope)
            if negated:
                return found is None and rest(data, at, scope)
            while found:
                if rest(data, base + found.end(), scope):
                    return True
                again = found.start() + 1
                found = retry and again < len(subject) and scope.may_retry() and find(subject, again, scope)
            return False

        return match


def _pcre(rule: Rule, value: str) -> None:
    negated, text = negation(value)
    form = _FORM.fullmatch(quoted(text))
    if not form:
        raise RuleError("not of the form /expression/flags")
    pattern, flags = form.groups()
    if unknown := set(flags) - {*INLINE_FLAGS, *BUFFER_FLAGS, *"AEROB"}:
        raise RuleError(f"the flag {min(unknown)} is not supported")
    buffers = [BUFFER_FLAGS[flag] for flag in set(flags) if flag in BUFFER_FLAGS]
    if len(buffers) > 1:
        raise RuleError("its flags name two buffers")
    rule.add(Search(Regex(pattern, flags), negated, "R" in flags), *buffers)


KEYWORDS: dict[str, Callable[[Rule, str], None]] = {"pcre": _pcre}
