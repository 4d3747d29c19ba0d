"""A column mapping: the file that says which of a table's columns hold which parts of a flow."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from epitope.errors import EpitopeError
from epitope.files import read_toml
from epitope.flows.schema import SIDES
from epitope.wording import listed

FILE_NAME = "columns.toml"
REQUIRED = ("start", "src_ip", "dest_ip", "proto")
AMOUNTS = tuple(f"{name}_{side}" for name in ("pkts", "bytes", "payload") for side in SIDES)
FIELDS = (*REQUIRED, "end", "duration", "src_port", "dest_port", *AMOUNTS, *(f"flags_{side}" for side in SIDES))
SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6}
CHOICES = {"duration_unit": tuple(SECONDS_IN), "bytes": ("frames", "ip")}


@dataclass(frozen=True)
class ColumnMapping:
    columns: dict[str, str]  # our name, and the table's
    time_format: str | None = None
    time_zone: str = "UTC"
    duration_unit: str = "s"
    bytes: str = "frames"


def _all(names: Any) -> str:
    return listed(list(names), most=len(names))


def _checked(content: dict[str, Any]) -> ColumnMapping:
    columns, options = content.pop("columns", None), ("time_format", "time_zone", *CHOICES)
    if not isinstance(columns, dict):
        raise ValueError("it needs a [columns] table")
    for given, known in ((content, options), (columns, FIELDS)):
        for key, value in given.items():
            if key not in known:
                raise ValueError(f"{key} is not one of {_all(known)}")
            if not isinstance(value, str):
                raise ValueError(f"{key} must be text, in quotes")
            if value not in CHOICES.get(key, [value]):
                raise ValueError(f"{key} must be one of {_all(CHOICES[key])}")
    if missing := [name for name in REQUIRED if name not in columns]:
        raise ValueError(f"[columns] lacks {_all(missing)}")
    mapping = ColumnMapping(columns, **content)
    try:
        pl.Series([0], dtype=pl.Datetime).dt.replace_time_zone(mapping.time_zone)
    except pl.exceptions.PolarsError:
        raise ValueError(f"{mapping.time_zone} is not a time zone, such as America/Halifax") from None
    return mapping


def read_mapping(path: Path) -> ColumnMapping:
    try:
        return _checked(read_toml(path))
    except ValueError as error:
        raise EpitopeError(f"{path}: {error}") from None
