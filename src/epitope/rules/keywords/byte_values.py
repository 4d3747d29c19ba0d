"""Numbers read out of a buffer: `byte_test`, `byte_jump`, `byte_extract` and `byte_math`."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from epitope.rules.keywords.comparisons import SIGNS
from epitope.rules.matching import Amount, Check, Move, Scope
from epitope.rules.model import Rule
from epitope.rules.syntax import RuleError, allow_only, arguments, integer, labelled, negation

WORD = (1 << 64) - 1
READING = ("relative", "big", "little", "endian", "string", "hex", "dec", "oct", "bitmask")
BASES = {"hex": 16, "dec": 10, "oct": 8}
DIGITS = {16: rb"(?:0[xX])?[0-9a-fA-F]+", 10: rb"[0-9]+", 8: rb"[0-7]+", 0: rb"0[xX][0-9a-fA-F]+|0[0-7]*|[0-9]+"}
NUMERALS = {base: re.compile(rb"\s*\+?(%b)" % digits) for base, digits in DIGITS.items()}
LONGEST_NUMERAL = 23
Operator = Callable[[int, int], int]
COMPARISONS: dict[str, Operator] = {
    **SIGNS,
    "=": operator.eq,
    "": operator.eq,
    "&": operator.and_,
    "^": operator.xor,
}
ARITHMETIC: dict[str, Operator] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "<<": lambda left, right: left << min(right, 64),
    ">>": operator.rshift,
}


@dataclass(frozen=True)
class Reading:
    size: Amount
    offset: Amount
    relative: bool
    order: Literal["big", "little"]
    base: int | None  # of a number written as text; 0 if its prefix says
    mask: int

    @classmethod
    def of(cls, rule: Rule, size: str, offset: str, options: dict[str, str], *others: str) -> "Reading":
        allow_only(options, *READING, *others)
        words = {*options, options.get("string"), options.get("endian")}
        if "dce" in words:
            raise RuleError("dce is not supported")
        base = next((BASES[name] for name in BASES if name in words), 0) if "string" in words else None
        count = rule.amount(size)
        if isinstance(count, int) and not 0 <= count <= (8 if base is None else LONGEST_NUMERAL):
            raise RuleError(f"{count} bytes cannot be read as a number")
        order: Literal["big", "little"] = "little" if "little" in words else "big"
        return cls(count, rule.amount(offset), "relative" in words, order, base, integer(options.get("bitmask", "0")))

    def read(self, data: bytes, at: int, scope: Scope) -> tuple[int, int]:
        """The number and the position after it, which is -1 if there is none."""
        start, size = (at if self.relative else 0) + scope.value(self.offset), scope.value(self.size)
        if start < 0 or start + size > len(data) or size > (8 if self.base is None else LONGEST_NUMERAL):
            return 0, -1
        if self.base is None:
            value, end = int.from_bytes(data[start : start + size], self.order), start + size
        elif found := NUMERALS[self.base].match(data, start, start + (size or LONGEST_NUMERAL)):
            base = self.base or (16 if b"x" in found[1].lower() else 8 if found[1].startswith(b"0") else 10)
            value, end = int(found[1], base), found.end()
        else:
            return 0, -1 if size else start
        return (value & self.mask) // (self.mask & -self.mask) if self.mask else value, end


def _split(value: str, positional: int) -> tuple[list[str], dict[str, str]]:
    parts = arguments(value)
    if len(parts) < positional:
        raise RuleError(f"it takes at least {positional} arguments")
    return parts[:positional], labelled(parts[positional:])


def _byte_test(rule: Rule, value: str) -> None:
    (size, sign, operand, offset), options = _split(value, 4)
    negated, sign = negation(sign)
    if sign not in COMPARISONS:
        raise RuleError(f"{sign} is not an operator")
    reading, compare = Reading.of(rule, size, offset, options), COMPARISONS[sign]
    wanted = int(operand, 8) if re.fullmatch("0[0-7]+", operand) else rule.amount(operand)

    def passes(data: bytes, at: int, scope: Scope) -> bool:
        number, end = reading.read(data, at, scope)
        return end >= 0 and bool(compare(number, scope.value(wanted))) != negated

    rule.add(Check(passes, reading.relative))


def _byte_jump(rule: Rule, value: str) -> None:
    (size, offset), options = _split(value, 2)
    reading = Reading.of(
        rule, size, offset, options, "multiplier", "post_offset", "align", "from_beginning", "from_end"
    )
    multiplier, further = integer(options.get("multiplier", "1")), integer(options.get("post_offset", "0"))
    unit = 4 if "align" in options else 1

    def position(data: bytes, at: int, scope: Scope) -> int:
        number, end = reading.read(data, at, scope)
        origin = 0 if "from_beginning" in options else len(data) if "from_end" in options else end
        to = max(origin + -(-number * multiplier // unit) * unit + further, 0)
        return to if end >= 0 and to <= len(data) else -1

    rule.add(Move(position, reading.relative))


def _store(rule: Rule, name: str, reading: Reading, result: Callable[[int, Scope], int]) -> None:
    def position(data: bytes, at: int, scope: Scope) -> int:
        number, end = reading.read(data, at, scope)
        try:
            scope.values[name] = result(number, scope) & WORD
        except ZeroDivisionError:
            return -1
        return end

    rule.extracted.add(name)
    rule.add(Move(position, reading.relative))


def _byte_extract(rule: Rule, value: str) -> None:
    (size, offset, name), options = _split(value, 3)
    reading = Reading.of(rule, size, offset, options, "multiplier", "align")
    multiplier, unit = integer(options.get("multiplier", "1")), max(integer(options.get("align", "1")), 1)
    _store(rule, name, reading, lambda number, scope: -(-number * multiplier // unit) * unit)


def _byte_math(rule: Rule, value: str) -> None:
    options, needed = _split(value, 0)[1], ("bytes", "offset", "oper", "rvalue", "result")
    if not all(options.get(name) for name in needed) or options["oper"] not in ARITHMETIC:
        raise RuleError(f"it needs {', '.join(needed)}, with one of the operators {' '.join(ARITHMETIC)}")
    reading = Reading.of(rule, options["bytes"], options["offset"], options | {"bitmask": "0"}, *needed)
    calculate, operand = ARITHMETIC[options["oper"]], rule.amount(options["rvalue"])
    mask = integer(options.get("bitmask", "0")) or WORD

    def result(number: int, scope: Scope) -> int:
        return (calculate(number, scope.value(operand) & WORD) & mask) // (mask & -mask)

    _store(rule, options["result"], reading, result)


KEYWORDS: dict[str, Callable[[Rule, str], None]] = {
    "byte_test": _byte_test,
    "byte_jump": _byte_jump,
    "byte_extract": _byte_extract,
    "byte_math": _byte_math,
}
