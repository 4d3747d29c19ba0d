"""What a signature can ask of a row: a flow, a row of a table, or a window of system calls."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Self

import polars as pl

from epitope.flows.features import FEATURES, feature

col = pl.col
Test = Literal["is", "is not", "at least", "at most", "contains", "starts with"]
Subject = Literal["flows", "table", "calls"]
BOUNDS = ("at least", "at most")
WINDOW_SECONDS = 60
# Counted over one source's flows in one minute, of those that meet the signature's other conditions.
WINDOW_FEATURES = {"source_ports": "dest_port", "source_hosts": "dest_ip"}
WORDS = {name: each.words for name, each in FEATURES.items()} | {
    "source_ports": "the number of server ports that its source tries so in a minute",
    "source_hosts": "the number of servers that its source tries so in a minute",
}


@cache
def value_of(name: str, subject: Subject) -> pl.Expr:
    return feature(name) if subject == "flows" else col(name)


@dataclass(frozen=True)
class Condition:
    feature: str
    test: Test
    value: float | tuple[str | int, ...]  # a bound, or the values of which any will do

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(
            stored["feature"], stored["test"], stored["value"] if stored["test"] in BOUNDS else (*stored["value"],)
        )

    def of(self, values: pl.Expr) -> pl.Expr:
        """A missing value meets no condition."""
        if not isinstance(self.value, tuple):
            return (values >= self.value if self.test == "at least" else values <= self.value).fill_null(False)
        if self.test in ("is", "is not"):
            texts = values.cast(pl.String) if isinstance(self.value[0], str) else values
            return (texts.is_in(self.value) == (self.test == "is")).fill_null(False)
        values = values.cast(pl.String)
        tests = (
            values.str.contains(str(text), literal=True)
            if self.test == "contains"
            else values.str.starts_with(str(text))
            for text in self.value
        )
        return pl.any_horizontal(tests).fill_null(False)

    def holds(self, subject: Subject) -> pl.Expr:
        return self.of(value_of(self.feature, subject))

    def __str__(self) -> str:
        words = WORDS.get(self.feature, self.feature)
        if not isinstance(self.value, tuple):
            return f"{words} is {self.test} {self.value:,.10g}"
        values = [str(each).strip() for each in self.value]
        return f"{words} {self.test} {(' nor ' if self.test == 'is not' else ' or ').join(values)}"
