"""Signatures as a text file, in TOML. docs/healing.md describes the format."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

import tomli_w

from epitope.detect.conditions import BOUNDS, WINDOW_FEATURES, Condition, Subject, Test
from epitope.detect.signatures import MOST_CONDITIONS, Signature
from epitope.errors import EpitopeError
from epitope.files import from_toml
from epitope.flows.schema import FLOW_SCHEMA
from epitope.healing.cover import blank
from epitope.healing.vocabulary import FLOWS, Vocabulary, of_calls
from epitope.incidents.terms import Severity
from epitope.wording import listed, printable

FORMAT, VERSION = "epitope-signatures", 1
KEYS = {"describes", "severity", "subject", "least_flows", "techniques", "conditions"}
MOST_VALUES, LONGEST_TEXT = 16, 512


def as_table(signature: Signature) -> dict[str, Any]:
    """What travels: no address, incident or evidence of this network."""
    own = signature.to_json()
    conditions = [[each.feature, each.test, *_values(each)] for each in signature.conditions]
    return {key: own[key] for key in sorted(KEYS)} | {"severity": str(signature.severity), "conditions": conditions}


def _values(condition: Condition) -> tuple[object, ...]:
    return condition.value if isinstance(condition.value, tuple) else (condition.value,)


def to_text(signatures: Sequence[Signature]) -> str:
    return tomli_w.dumps({"format": FORMAT, "version": VERSION, "signature": list(map(as_table, signatures))})


def _condition(parts: Any, vocabulary: Vocabulary) -> Condition:
    if not isinstance(parts, list) or not 3 <= len(parts) <= 2 + MOST_VALUES or not isinstance(parts[0], str):
        raise ValueError(f"a condition is a list of a feature, a test, and 1 to {MOST_VALUES} values")
    feature, test, *values = parts
    if test not in get_args(Test):
        raise ValueError(f"the tests are {listed(get_args(Test), most=9)}, and not {test}")
    is_window = vocabulary.subject == "flows" and feature in WINDOW_FEATURES
    by_size = is_window or vocabulary.features.get(feature, test in BOUNDS)
    if vocabulary.subject != "table" and not is_window and feature not in vocabulary.features:
        raise ValueError(f"there is no feature named {feature}")
    if by_size != (test in BOUNDS) or (is_window and test != "at least"):
        raise ValueError(f"{feature} cannot be tested with '{test}'")
    if by_size:
        if len(values) > 1 or type(values[0]) not in (int, float) or not math.isfinite(float(values[0])):
            raise ValueError(f"{feature} needs one number")
        return Condition(feature, test, float(values[0]))
    is_number = vocabulary.subject == "flows" and feature in FLOW_SCHEMA and FLOW_SCHEMA[feature].is_integer()
    if is_number and (
        test not in ("is", "is not") or not all(type(each) is int and 0 <= each < 2**31 for each in values)
    ):
        raise ValueError(f"{feature} needs 'is' or 'is not', and whole numbers")
    if not is_number and not all(isinstance(each, str) and 0 < len(each) <= LONGEST_TEXT for each in values):
        raise ValueError(f"{feature} needs text of 1 to {LONGEST_TEXT} characters")
    return Condition(feature, test, tuple(sorted(values)))


def from_table(table: Any, origin: str) -> Signature:
    """An untested candidate. Raises `ValueError` with the cause."""
    if not isinstance(table, dict) or set(table) - KEYS or not isinstance(table.get("conditions"), list):
        raise ValueError(f"it needs `conditions`, and can have only {listed(sorted(KEYS), most=9)}")
    subject, least, techniques = table.get("subject", "flows"), table.get("least_flows", 1), table.get("techniques", [])
    if (
        subject not in get_args(Subject)
        or type(least) is not int
        or not 0 < least < 2**31
        or type(techniques) is not list
    ):
        raise ValueError("its subject, least_flows or techniques cannot be read")
    vocabulary = {"flows": FLOWS, "calls": of_calls()}.get(subject, Vocabulary("table", {}))
    conditions = tuple(_condition(each, vocabulary) for each in table["conditions"])
    windows = sum(each.feature in WINDOW_FEATURES for each in conditions)
    if not windows < len(conditions) <= MOST_CONDITIONS or windows > 1:
        raise ValueError(f"it needs 1 to {MOST_CONDITIONS} conditions, and at most one of them on a source's minute")
    if all(map(vocabulary.is_weak, conditions)):
        raise ValueError("it names only a port, a protocol or a common fingerprint, and no act")
    describes = printable(str(table.get("describes", "unknown attack")))[:LONGEST_TEXT]
    like = blank(describes, origin=origin, techniques=[printable(str(each))[:16] for each in techniques[:MOST_VALUES]])
    severity = Severity(table.get("severity", like.severity))
    return replace(like, conditions=conditions, subject=subject, least_flows=least, severity=severity)


def from_text(content: bytes, name: str) -> list[Signature]:
    document = from_toml(content, name)
    version, tables = document.get("version"), document.get("signature", [])
    if document.get("format") != FORMAT or type(version) is not int or not isinstance(tables, list):
        raise EpitopeError(f'{name}: not a signature file, which starts with format = "{FORMAT}" and a version')
    if version > VERSION:
        raise EpitopeError(f"{name}: written by a newer Epitope (format {version}); upgrade to use it")
    signatures = []
    for number, table in enumerate(tables, 1):
        try:
            signatures.append(from_table(table, f"the file {printable(name.rpartition('/')[2])}"))
        except (ValueError, OverflowError) as error:
            raise EpitopeError(f"{name}: signature {number}: {error}") from None
    return signatures
