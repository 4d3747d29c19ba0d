"""Indicator lists as plain values: text, hosts files, CSV, STIX 2.1 bundles and MISP JSON."""

import csv
import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from epitope.errors import EpitopeError
from epitope.flows.addresses import network_spans

col = pl.col
SEPARATORS = ",\t;|"
SAMPLED_ROWS = 200
DOMAIN = r"^(?:[a-z0-9_][a-z0-9_-]*\.)+[a-z][a-z0-9-]+$"
FINGERPRINT = r"^(?:[0-9a-f]{32}|[tqd][0-9a-z]{2}[di][0-9]{4}[0-9a-z]{2}_[0-9a-f]{12}_[0-9a-f]{12})$"
VALUE_HEADING = re.compile(
    r"(?i)^(indicator|ioc|ioc_value|value|(de?st_?)?ip(_?address)?|domain|host(name)?|ja[34]\w*)$"
)
_STIX_TEST = re.compile(
    r"(?:(?:ipv[46]-addr|domain-name|url):value|network-traffic:dst_ref\.value|[\w-]*ja[34][\w-]*:[\w.]+)"
    r"\s*(?:=|ISSUBSET)\s*'([^']*)'"
)
_STIX_TYPE_TEST = re.compile(r"network-traffic:dst_ref\.type\s*=\s*'[^']*'\s+AND\b")
MISP_TYPES = ("ip-src", "ip-dst", "domain", "hostname", "url", "ja3-fingerprint-md5", "ja4-fingerprint")


def _stix_values(indicator: dict[str, Any]) -> list[str]:
    """One that needs several things at once is given whole, and so is counted as not understood."""
    pattern = _STIX_TYPE_TEST.sub("", str(indicator.get("pattern")))
    if indicator.get("revoked"):
        return []
    return (not re.search(r"\b(AND|FOLLOWEDBY|NOT)\b", pattern) and _STIX_TEST.findall(pattern)) or [pattern]


def _json_values(node: Any) -> Iterator[str]:
    if isinstance(node, list):
        for each in node:
            yield from [each] if isinstance(each, str) else _json_values(each)
    elif isinstance(node, dict) and node.get("type") == "indicator":
        yield from _stix_values(node)
    elif isinstance(node, dict) and "value" in node and ("to_ids" in node or "category" in node):
        if node.get("to_ids", True) not in (False, "0") and not node.get("deleted"):
            parts = zip(str(node.get("type")).split("|"), str(node["value"]).split("|"), strict=False)
            yield from [value for kind, value in parts if kind in (*MISP_TYPES, "ip")] or [f"({node.get('type')})"]
    elif isinstance(node, dict):
        for name in ("objects", "response", "Event", "Attribute", "Object"):
            yield from _json_values(node.get(name))


def _tidied(values: pl.Series) -> pl.Series:
    """Without defanging, wildcards, ports, or the scheme of a URL that names a whole site."""
    values = values.str.strip_chars(" \t\"'").str.to_lowercase()
    odd = values.str.contains(r"[\[(*:]|^\.|\.$").arg_true()
    fixed = (
        values.gather(odd)
        .str.replace_many(["[.]", "(.)", "[:]"], [".", ".", ":"])
        .str.replace(r"^h[tx]{2}ps?://([^/]*)/?$", "$1")
        .str.replace(r"^(?:([^:]+)|\[(.*)\]):\d+$", "$1$2")
        .str.strip_chars("*.")
    )
    return values.scatter(odd, fixed) if len(odd) else values


def _classified(values: pl.Series) -> pl.DataFrame:
    rows = _tidied(values).to_frame("value").filter(col("value") != "")
    kind = (
        pl.when(col("first").is_not_null())
        .then(pl.lit("address"))
        .when(col("value").str.contains(DOMAIN))
        .then(pl.lit("domain"))
        .when(col("value").str.contains(FINGERPRINT))
        .then(pl.lit("fingerprint"))
    )
    return rows.hstack(network_spans(rows["value"])).with_columns(kind=kind)


def _known(values: list[str]) -> int:
    return _classified(pl.Series(values, dtype=pl.String))["kind"].count()


def _from_table(lines: pl.Series, separator: str) -> pl.Series:
    """The columns headed as indicators; or else the first that mostly holds them."""
    lines = lines[lines.str.contains(separator, literal=True).arg_max() :]  # past any title
    sample = list(csv.reader(lines.head(SAMPLED_ROWS), delimiter=separator, skipinitialspace=True))
    counts = [_known([row[at] for row in sample if at < len(row)]) for at in range(len(sample[0]))]
    headed = [at for at, name in enumerate(sample[0]) if VALUE_HEADING.match(name.strip()) and counts[at]]
    chosen = headed or [next(at for at, count in enumerate(counts) if 2 * count >= max(counts))]
    has_heading = not _known([sample[0][at] for at in chosen])
    cell = rf'(?: *"(?:[^"]|"")*" *|[^{separator}]*)'
    return pl.concat(lines[has_heading:].str.extract(rf"^(?:{cell}[{separator}]){{{at}}}({cell})") for at in chosen)


def _from_lines(text: str) -> pl.Series:
    lines = pl.read_lines(b"\n" + text.encode(errors="replace")).to_series().str.strip_chars(" ")
    lines = lines.filter(~lines.str.contains(r"^\s*(?:[#;!]|//|$)"))
    sample = lines.head(SAMPLED_ROWS).str.replace(r"\s[#;].*", "").to_list()
    for separator in SEPARATORS:
        rows = sum(separator in line and not line.startswith(("0.0.0.0", "127.0.0.1")) for line in sample)
        if 2 * rows > len(sample):
            return _from_table(lines, separator)
    wordy = lines.str.contains(r"[\s#;,]").arg_true()
    # A hosts file points each name at nowhere.
    first_word = r"^\s*(?:(?:0\.0\.0\.0|127\.0\.0\.1|255\.255\.255\.255|::1?)\s+)?([^\s#;,]*)"
    return lines.scatter(wordy, lines.gather(wordy).str.extract(first_word)) if len(wordy) else lines


def read_list(origin: str, text: str) -> pl.DataFrame:
    """`value`, its `kind` (null if it is not understood), and for addresses the `first` and `last`."""
    try:
        is_json = re.match(r'\s*(\{|\[\s*[{"\]])', text)
        values = pl.Series(list(_json_values(json.loads(text))), dtype=pl.String) if is_json else _from_lines(text)
    except RecursionError:
        raise EpitopeError(f"{origin}: its JSON is nested too deeply") from None
    except (ValueError, csv.Error) as error:
        raise EpitopeError(f"{origin}: cannot be read as an indicator list: {error}") from None
    return _classified(values)
