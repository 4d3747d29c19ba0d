"""Every part by its name, and learners from the tables of a design."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from epitope.models import (  # noqa: F401 (each adds its parts and models as it is imported)
    bayes,
    clusters,
    conv_ae,
    dense,
    ensembles,
    forests,
    hmm,
    lstm,
    neighbours,
    novelty,
    sampling,
    search,
    selection,
)
from epitope.models.base import Learner
from epitope.models.c50 import learner  # noqa: F401
from epitope.wording import listed

MOST_CANDIDATES = 1000


def build(table: Any, where: str) -> Learner:
    """Raises `ValueError`, naming the place and the cause."""
    from pydantic import TypeAdapter, ValidationError

    part = table.get("part") if isinstance(table, Mapping) else None
    if not isinstance(part, str) or part not in Learner.parts:
        raise ValueError(f"{where}: `part` must be one of {listed(sorted(Learner.parts), most=len(Learner.parts))}")
    settings = {name: _setting(value, f"{where}.{name}") for name, value in table.items() if name != "part"}
    try:
        return TypeAdapter(Learner.parts[part]).validate_python(settings)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"{part} has no such setting" if fault["type"] == "unexpected_keyword_argument" else fault["msg"]
        raise ValueError(
            f"{'.'.join(map(str, (where, *fault['loc'])))}: {cause.removeprefix('Value error, ')}"
        ) from None


def _setting(value: Any, where: str) -> Any:
    if isinstance(value, Mapping):
        return build(value, where)
    if isinstance(value, list) and any(isinstance(each, Mapping) for each in value):
        return [build(table, f"{where}.{at}") for at, each in enumerate(value) for table in _grid(each, where)]
    return value


def _grid(table: Any, where: str) -> Iterator[Any]:
    """In a list of parts, one with a `grid` stands for every combination of its values."""
    grid = table.get("grid", {}) if isinstance(table, Mapping) else None
    if not isinstance(grid, Mapping) or not all(isinstance(each, list) for each in grid.values()):
        raise ValueError(f"{where}: each entry must be a table, and its `grid` a table of lists")
    for count, values in enumerate(product(*grid.values())):
        if count == MOST_CANDIDATES:
            raise ValueError(f"{where}: a grid can have at most {MOST_CANDIDATES:,} points")
        yield {name: value for name, value in table.items() if name != "grid"} | dict(zip(grid, values, strict=True))
