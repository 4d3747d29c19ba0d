"""The parts of a DNS name, by the Public Suffix List."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import polars as pl

MOST_SUFFIX_LABELS = 4


@cache
def _rules() -> pl.Series:
    """The list as its package ships it. The package's own matcher would cost a Python call per name."""
    package = find_spec("publicsuffixlist")
    assert package and package.origin
    rules = pl.read_lines(Path(package.origin).with_name("public_suffix_list.dat").read_bytes()).to_series()
    return rules.filter(rules.str.contains(r"^[^/!].*\."))


def registrable_domain(name: pl.Expr) -> pl.Expr:
    """`www.example.co.uk` gives `example.co.uk`; a name with no parent gives itself."""
    rules, labels = _rules(), name.str.split(".")
    exact, wildcards = rules.implode(), rules.filter(rules.str.starts_with("*.")).str.slice(2).implode()
    tails = {count: labels.list.tail(count).list.join(".") for count in range(1, MOST_SUFFIX_LABELS + 2)}
    domain = tails[2]
    for count in range(2, MOST_SUFFIX_LABELS + 1):
        domain = (
            pl.when(tails[count].is_in(exact) | tails[count - 1].is_in(wildcards))
            .then(tails[count + 1])
            .otherwise(domain)
        )
    return domain


def longest_label(name: pl.Expr) -> pl.Expr:
    return name.str.split(".").list.eval(pl.element().str.len_bytes()).list.max()
