"""A rule file as statements, and a statement as a header and options."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_OPTION = re.compile(r"\s*([^\s:;]+)\s*(?::((?:[^;\\]+|\\.)*+))?(?:;|$)", re.DOTALL)
_SID = re.compile(r"[(;]\s*sid\s*:\s*(\d+)")
_NUMBER = re.compile(r"[+-]?(0[xX][0-9a-fA-F]{1,16}|[0-9]{1,20})")


class RuleError(ValueError):
    """Why a rule is refused."""


class Statement(NamedTuple):
    origin: str
    line: int
    text: str
    enabled: bool = True

    @property
    def sid(self) -> int | None:
        found = _SID.search(self.text)
        return int(found[1]) if found else None


def statements(text: str, origin: str) -> Iterator[Statement]:
    """Every line that says something, with continued lines joined. A rule behind `#` comes too, as not enabled."""
    start, held = 0, ""
    for number, line in enumerate([*text.split("\n"), ""], 1):
        start, line = start if held else number, line.strip() if not held else line.rstrip()
        if line.endswith("\\") and (held or not line.startswith("#")):
            held += line[:-1]
            continue
        line, held = held + line, ""
        bare = line.lstrip("# \t")
        if bare and (bare == line or (bare.startswith(("alert ", "drop ", "pass ", "reject")) and bare.endswith(")"))):
            yield Statement(origin, start, bare, bare == line)


def split_outside_brackets(text: str, separators: str) -> list[str]:
    parts, depth, start = [], 0, 0
    for mark in re.finditer(r"[\[\]]" if "[" not in text else rf"[\[\]{separators}]", text):
        depth += (mark[0] == "[") - (mark[0] == "]")
        if not depth and mark[0] != "]":
            parts.append(text[start : mark.start()])
            start = mark.end()
    if depth:
        raise RuleError(f"brackets do not pair in {text[:60]}")
    parts = [*parts, text[start:]] if "[" in text else re.split(f"[{separators}]", text)
    return [part.strip() for part in parts if part.strip()]


def split_rule(text: str) -> tuple[list[str], list[tuple[str, str]]]:
    """The header's seven words, and each option's name and value."""
    header, _, body = text.partition("(")
    words = split_outside_brackets(header, r"\s")
    body = body.rstrip().rstrip(";").rstrip()
    if len(words) != 7 or not body.endswith(")"):
        raise RuleError("not of the form: action protocol address port -> address port (options)")
    body, options, at = body[:-1].strip(), [], 0
    while at < len(body):
        found = _OPTION.match(body, at)
        if not found:
            raise RuleError(f"cannot read the options at {body[at : at + 30].strip()}")
        options.append((found[1].lower(), (found[2] or "").strip()))
        at = found.end()
    return words, options


def negation(value: str) -> tuple[bool, str]:
    return value.startswith("!"), value.removeprefix("!").strip()


def quoted(value: str) -> str:
    if len(value) < 2 or value[0] != '"' or value[-1] != '"':
        raise RuleError("the value must be in double quotes")
    return value[1:-1]


def arguments(value: str) -> list[str]:
    return [part.strip() for part in value.strip('"').split(",")] if value else []


def labelled(parts: list[str]) -> dict[str, str]:
    """Arguments such as `count 5` and `relative`, by their first word."""
    return {words[0].lower(): " ".join(words[1:]) for part in parts if (words := part.split())}


def allow_only(given: dict[str, str], *names: str) -> None:
    if unknown := [name for name in given if name not in names]:
        raise RuleError(f"{unknown[0]} is not supported here")


def integer(text: str) -> int:
    text = text.strip(' \t"')
    if not _NUMBER.fullmatch(text):
        raise RuleError(f"{text[:30] or 'an empty value'} is not a number")
    return int(text, 16 if "x" in text.lower() else 10)


def raw(text: str) -> bytes:
    """The bytes that the file held, whatever their encoding."""
    return text.encode(errors="surrogateescape")
