"""A model's C5.0 rules as signatures."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from epitope.designs.trained import TrainedDesign
from epitope.detect.conditions import Condition
from epitope.detect.signatures import Signature, Validation
from epitope.flows.schema import FLOW_SCHEMA
from epitope.healing.cover import blank
from epitope.models.base import Model
from epitope.models.c50.learner import Quinlan
from epitope.models.c50.rules import Rule, RuleSet
from epitope.models.selection import Narrowed


def quinlans(model: Model, columns: list[int]) -> Iterator[tuple[Quinlan, list[int]]]:
    """Each C5.0 part, with the numbers of the columns that it sees."""
    if isinstance(model, Quinlan):
        yield model, columns
    for inner in model.inner():
        yield from quinlans(inner, [columns[at] for at in model.columns] if isinstance(model, Narrowed) else columns)


def _spelled(name: str, value: str, model: TrainedDesign) -> str:
    dtype = FLOW_SCHEMA.get(name) if model.layout == "native" else None
    return next((each for each in getattr(dtype, "categories", ()) if each.lower() == value), value)


def _conditions(rule: Rule, columns: list[int], model: TrainedDesign) -> tuple[Condition, ...]:
    found: dict[tuple[str, str], Condition] = {}  # a later test of a column is the narrower
    for test in rule.tests:
        name, known = model.columns.names[columns[test.column]], model.columns.categories[columns[test.column]]
        if known is not None:
            values = sorted(_spelled(name, known[at], model) for at in test.categories if at < len(known))
            found[name, "is"] = Condition(name, "is", tuple(values or ["(any other)"]))
        for words, bound in zip(("at least", "at most"), test.span, strict=False):
            if np.isfinite(bound):
                found[name, words] = Condition(name, words, float(str(np.float32(bound))))  # type: ignore[arg-type]
    return tuple(found.values())


def rules_as_signatures(model: TrainedDesign, origin: str) -> list[Signature]:
    """Untested candidates, from the rules for attacks that were wrong on no training row."""
    like = replace(blank("known attack", origin=origin), subject="flows" if model.layout == "native" else "table")
    signatures = (
        replace(
            like, conditions=_conditions(rule, columns, model), validation=Validation(rule.rows, rule.rows, 0, 0, 0)
        )
        for part, columns in quinlans(model.detector, list(range(len(model.columns.names))))
        if isinstance(part.model, RuleSet)
        for rule in part.model.rules
        if rule.label and not rule.errors
    )
    return sorted({each.id: each for each in signatures}.values(), key=lambda each: -each.validation.attack_hits)
