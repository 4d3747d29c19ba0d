"""State that rules leave for each other: `flowbits` and `flowint` on a flow, `xbits` and `hostbits` on hosts."""

import operator
from collections.abc import Callable, Hashable
from functools import partial

from epitope.rules.keywords.comparisons import SIGNS
from epitope.rules.memory import Memory, Subject, tracked
from epitope.rules.model import Rule
from epitope.rules.syntax import RuleError, allow_only, arguments, integer, labelled

TESTS, CHANGES = ("isset", "isnotset"), ("set", "unset", "toggle")
XBITS_TRACKS = {"ip_src": "by_src", "ip_dst": "by_dst", "ip_pair": "by_both"}
XBITS_SECONDS, HOSTBITS_SECONDS = 30, 300
COMPARISONS = {**SIGNS, "==": operator.eq, "!=": operator.ne}
ASSIGNMENTS: dict[str, Callable[[int, int], int]] = {"=": lambda _, new: new, "+": operator.add, "-": operator.sub}


def _alerting(alerts: bool, rule: Rule, value: str) -> None:
    rule.alerts = alerts


def _command(rule: Rule, value: str) -> tuple[str, str, list[str]]:
    command, *rest = arguments(value) or [""]
    if command == "noalert":
        rule.alerts = False
    elif command not in (*TESTS, *CHANGES) or not rest or not rest[0]:
        raise RuleError(f"it takes one of {', '.join((*CHANGES, *TESTS))} and a name, or noalert")
    rule.once_each_way &= command not in TESTS
    return command, rest[0] if rest else "", rest[1:]


def _flowbits(rule: Rule, value: str) -> None:
    command, name, _ = _command(rule, value)
    names, wanted = [each.strip() for each in name.split("|")], command == "isset"

    def change(memory: Memory, subject: Subject) -> None:
        if command == "unset" or (command == "toggle" and name in subject.variables):
            subject.variables.pop(name, None)
        else:
            subject.variables[name] = 1

    if command in TESTS:
        rule.needed_bits = names if wanted else rule.needed_bits
        rule.conditions.append(lambda memory, subject: any((each in subject.variables) == wanted for each in names))
    elif command in CHANGES:
        rule.effects.append(change)


def _host_bit(rule: Rule, command: str, name: str, track: str, seconds: int) -> None:
    def key(subject: Subject) -> Hashable:
        return name, tracked(track, subject)

    def is_set(memory: Memory, subject: Subject) -> bool:
        return memory.host_bits.get(key(subject), (-1, 0))[0] >= subject.micros

    def change(memory: Memory, subject: Subject) -> None:
        if command == "unset" or (command == "toggle" and is_set(memory, subject)):
            memory.host_bits.pop(key(subject), None)
        else:
            memory.host_bits.put(key(subject), subject.micros + seconds * 1_000_000)

    if command in TESTS:
        rule.conditions.append(lambda memory, subject: is_set(memory, subject) == (command == "isset"))
    elif command in CHANGES:
        rule.effects.append(change)


def _xbits(rule: Rule, value: str) -> None:
    command, name, rest = _command(rule, value)
    options = labelled(rest)
    allow_only(options, "track", "expire")
    if command != "noalert":
        if options.get("track") not in XBITS_TRACKS:
            raise RuleError(f"it must track one of {', '.join(XBITS_TRACKS)}")
        seconds = integer(options["expire"]) if "expire" in options else XBITS_SECONDS
        _host_bit(rule, command, name, XBITS_TRACKS[options["track"]], seconds)


def _hostbits(rule: Rule, value: str) -> None:
    command, name, rest = _command(rule, value)
    allow_only(labelled(rest), "src", "dst")
    _host_bit(rule, command, name, "by_dst" if "dst" in rest else "by_src", HOSTBITS_SECONDS)


def _flowint(rule: Rule, value: str) -> None:
    name, sign, operand, *_ = *arguments(value), "", "", ""
    key, other = f"#{name}", f"#{operand}"  # apart from the flow's bits
    number = integer(operand) if operand[:1].isdigit() else None
    rule.once_each_way = False

    def amount(subject: Subject) -> int:
        return subject.variables.get(other, 0) if number is None else number

    def assign(memory: Memory, subject: Subject) -> None:
        subject.variables[key] = ASSIGNMENTS[sign](subject.variables.get(key, 0), amount(subject)) & 0xFFFFFFFF

    def compare(memory: Memory, subject: Subject) -> bool:
        return key in subject.variables and COMPARISONS[sign](subject.variables[key], amount(subject))

    if sign in ("isset", "notset", "isnotset"):
        rule.conditions.append(lambda memory, subject: (key in subject.variables) == (sign == "isset"))
    elif sign in ASSIGNMENTS and operand:
        rule.effects.append(assign)
    elif sign in COMPARISONS and operand:
        rule.conditions.append(compare)
    else:
        raise RuleError("not of the form name, operator, value")


KEYWORDS: dict[str, Callable[[Rule, str], None]] = {
    "flowbits": _flowbits,
    "flowint": _flowint,
    "xbits": _xbits,
    "hostbits": _hostbits,
    "noalert": partial(_alerting, False),
    "alert": partial(_alerting, True),
}
