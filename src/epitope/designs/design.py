"""A design's TOML file."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any, Self

from epitope.designs import analyser  # noqa: F401 (it adds its part)
from epitope.errors import EpitopeError
from epitope.files import from_toml, read_toml
from epitope.models.base import Learner
from epitope.models.parts import build
from epitope.wording import listed

COMPARED = ("hybrid", "self-healing", "hadm", "vote", "conv-ae", "elm-hmm")
BUILT_IN = (*COMPARED, "baseline")
KEYS = ("about", "detect", "name")


@dataclass(frozen=True)
class Design:
    title: str
    table: dict[str, Any]
    detect: Learner  # tells attacks from normal rows
    name: Learner | None  # tells the families of attacks apart

    @classmethod
    def load(cls, wanted: "str | Path | Self") -> Self:
        """By its name or its file."""
        if not isinstance(wanted, str | Path):
            return wanted
        if wanted in BUILT_IN:
            return cls.of(
                str(wanted), from_toml((resources.files(__package__) / f"files/{wanted}.toml").read_bytes(), wanted)
            )
        if not Path(wanted).exists():
            raise EpitopeError(f"{wanted}: no such design file; the built-in designs are {listed(BUILT_IN, most=9)}")
        return cls.of(str(wanted), read_toml(Path(wanted)))

    @classmethod
    def of(cls, source: str, table: dict[str, Any]) -> Self:
        try:
            if unknown := sorted(set(table) - set(KEYS)):
                raise ValueError(f"{unknown[0]}: unknown setting")
            namer = build(table["name"], "name") if "name" in table else None
            return cls(Path(source).name.removesuffix(".toml"), table, build(table.get("detect"), "detect"), namer)
        except ValueError as error:
            raise EpitopeError(f"{source}: {error}") from None

    @property
    def wants_context(self) -> bool:
        return any(Learner.parts[table["part"]].wants_context for table in _parts(self.table["detect"]))

    def with_setting(self, name: str, value: object) -> Self:
        """The setting is changed in every part of `detect` that has it."""
        table = copy.deepcopy(self.table)
        having = [each for each in _parts(table["detect"]) if name in Learner.parts[each["part"]].__dataclass_fields__]
        if not having:
            raise EpitopeError(f"{self.title}: no part has a setting named {name}")
        for each in having:
            each[name] = value
        return self.of(f"{self.title} {name}={value}", table)


def _parts(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and "part" in value:
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _parts(each)
