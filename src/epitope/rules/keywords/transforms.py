"""Changes made to a sticky buffer before it is searched."""

import hashlib
import re
from collections.abc import Callable
from functools import partial
from urllib.parse import unquote_to_bytes

from epitope.rules.keywords.regex import Regex
from epitope.rules.matching import Scope
from epitope.rules.model import Rule, Transform
from epitope.rules.syntax import RuleError, quoted

Apply = Callable[[bytes, Scope], bytes]


def _digest(algorithm: str) -> Apply:
    return lambda data, scope: hashlib.new(algorithm, data, usedforsecurity=False).digest()


PLAIN: dict[str, Apply] = {
    "dotprefix": lambda data, scope: b"." + data,
    "strip_whitespace": lambda data, scope: data.translate(None, b" \t\n\r\v\f"),
    "compress_whitespace": lambda data, scope: re.sub(rb"(\s)\s+", rb"\1", data),
    "to_lowercase": lambda data, scope: data.lower(),
    "to_uppercase": lambda data, scope: data.upper(),
    "url_decode": lambda data, scope: unquote_to_bytes(data.replace(b"+", b" ")),
    "header_lowercase": lambda data, scope: re.sub(rb"(?m)^[^:\n]+", lambda name: name[0].lower(), data),
    "strip_pseudo_headers": lambda data, scope: re.sub(rb"(?m)^:.*\n?", b"", data),
    **{f"to_{algorithm}": _digest(algorithm) for algorithm in ("md5", "sha1", "sha256")},
}


def _pcrexform(value: str) -> Apply:
    regex = Regex(quoted(value))
    if regex.groups != 1:
        raise RuleError("the expression must have exactly one group")
    return lambda data, scope: (found[1] or b"") if (found := regex.find(data, 0, scope)) else data


def _xor(value: str) -> Apply:
    if not re.fullmatch("([0-9a-fA-F]{2})+", quoted(value)):
        raise RuleError("the key must be hexadecimal")
    key = bytes.fromhex(quoted(value))

    def apply(data: bytes, scope: Scope) -> bytes:
        pad = (key * (len(data) // len(key) + 1))[: len(data)]
        return (int.from_bytes(data) ^ int.from_bytes(pad)).to_bytes(len(data))

    return apply


WITH_ARGUMENT = {"pcrexform": _pcrexform, "xor": _xor}


def transform(name: str, value: str) -> Transform:
    return Transform(name + value, PLAIN[name] if name in PLAIN else WITH_ARGUMENT[name](value))


def _add(name: str, rule: Rule, value: str) -> None:
    if not rule.sticky or not any(rule.sticky is section for section in rule.sections):
        raise RuleError("it needs a sticky buffer")
    if rule.sticky.steps:
        raise RuleError("it must directly follow its sticky buffer")
    rule.sticky.transforms.append(transform(name, value))


KEYWORDS: dict[str, Callable[[Rule, str], None]] = {name: partial(_add, name) for name in (*PLAIN, *WITH_ARGUMENT)}
