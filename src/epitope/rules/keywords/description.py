"""Keywords that say what a rule is, and have no part in whether it matches."""

import re
from collections.abc import Callable
from functools import partial

from epitope.rules.model import Rule
from epitope.rules.syntax import RuleError, arguments, integer, quoted, raw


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


def _ignore(rule: Rule, value: str) -> None:
    """It is for a reader, a packet log or Suricata's own optimiser."""


KEYWORDS: dict[str, Callable[[Rule, str], None]] = {
    **{name: partial(_number, name) for name in ("sid", "gid", "rev", "priority")},
    "msg": _msg,
    "classtype": _classtype,
    "target": _target,
    "metadata": _metadata,
    **dict.fromkeys(("reference", "tag", "prefilter"), _ignore),
}
