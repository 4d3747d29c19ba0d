"""Keywords that say what a rule is and needs, and have no part in whether it matches."""

import re
from collections.abc import Callable
from functools import partial

from epitope.rules.keywords.comparisons import SIGNS
from epitope.rules.model import Rule
from epitope.rules.syntax import RuleError, arguments, integer, quoted, raw

DIALECT = (7, 0, 10)  # the version of Suricata whose rules these are


def _readable(text: str) -> str:
    return raw(text).decode(errors="replace")


def _number(name: str, rule: Rule, value: str) -> None:
    if not 0 <= integer(value) < 1 << 32:
        raise RuleError(f"{value} is out of range")
    setattr(rule, name, integer(value))


def _msg(rule: Rule, value: str) -> None:
    rule.msg = _readable(re.sub(r'\\([:;\\"])', r"\1", quoted(value)))


def _classtype(rule: Rule, value: str) -> None:
    rule.classtype = value.lower()


def _target(rule: Rule, value: str) -> None:
    if value not in ("src_ip", "dest_ip"):
        raise RuleError("it must be src_ip or dest_ip")
    rule.target = value


def _metadata(rule: Rule, value: str) -> None:
    for name, _, text in (pair.partition(" ") for pair in arguments(_readable(value))):
        if text:
            rule.metadata.setdefault(name, []).append(text.strip())


def _requires(rule: Rule, value: str) -> None:
    for need in arguments(value):
        choices = (each.split() for each in re.sub(r"([<>]=?)", r" \1 ", need.removeprefix("version")).split("|"))
        if not need.startswith("version") or not any(map(_fits_version, choices)):
            raise RuleError(f"{need} is not met")


def _fits_version(words: list[str]) -> bool:
    """`words` are signs and versions in turn."""
    wanted = ((*map(integer, version.split(".")), 0, 0)[:3] for version in words[1::2])
    return all(sign in SIGNS and SIGNS[sign](DIALECT, each) for sign, each in zip(words[::2], wanted, strict=False))


def _ignore(rule: Rule, value: str) -> None:
    """It is for a reader, a packet log or Suricata's own optimiser."""


KEYWORDS: dict[str, Callable[[Rule, str], None]] = {
    **{name: partial(_number, name) for name in ("sid", "gid", "rev", "priority")},
    "msg": _msg,
    "classtype": _classtype,
    "requires": _requires,
    "target": _target,
    "metadata": _metadata,
    **dict.fromkeys(("reference", "tag", "prefilter"), _ignore),
}
