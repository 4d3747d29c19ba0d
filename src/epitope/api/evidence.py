"""Loading what others know: Suricata rules, indicator lists, and the site's other defences.

Each comes from the state's folder of that name, and from the paths given. Nothing is imported for one that is absent.
"""

from collections.abc import Callable
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

import polars as pl

from epitope.detect.indicators import Indicators
from epitope.errors import EpitopeError
from epitope.settings import Settings
from epitope.sources.inputs import Paths
from epitope.wording import counted, listed, printable

if TYPE_CHECKING:
    from epitope.api.state import State
    from epitope.detect.defences.coverage import Defences
    from epitope.rules.compiled import RuleSet

Warn = Callable[[str], None]


def _with_stored(given: Paths, state: "State | None", name: str) -> list[str | Path]:
    stored = [state.folder / name] if state and any((state.folder / name).glob("[!.]*")) else []
    return [*stored, *([given] if isinstance(given, str | Path) else given)]


def rules_for(given: Paths, state: "State | None", settings: Settings, warn: Warn) -> "RuleSet | None":
    if not (paths := _with_stored(given, state, "rules")):
        return None
    from epitope.api.rules import load_rules, require_some

    rules = load_rules(paths, settings)
    require_some(rules, paths)
    if refusals := rules.index.refusals:
        warn(f"{counted(len(refusals), 'rule')} refused (see `epitope rules check`); {refusals[0]}")
    return rules


def indicators_for(given: Paths, state: "State | None", warn: Warn) -> Indicators | None:
    if not (paths := _with_stored(given, state, "indicators")):
        return None
    from epitope.sources.indicator_lists import read_list
    from epitope.sources.texts import read_texts

    lists = []
    for origin, text in read_texts(paths):
        entries = read_list(origin, text)
        if unknown := entries["kind"].null_count():
            example = entries.filter(pl.col("kind").is_null())["value"][0][:60]
            warn(f"{origin}: left out {counted(unknown, 'entry', 'entries')} of no supported kind, such as {example}")
        lists.append(entries.drop_nulls("kind").with_columns(list=pl.lit(printable(PurePath(origin).name))))
    if not sum(map(len, lists)):
        raise EpitopeError(f"{listed(paths)}: no addresses, networks, domains, JA3 or JA4")
    return Indicators(pl.concat(lists, rechunk=True))


def defences_for(given: Paths, state: "State | None") -> "Defences | None":
    if not (paths := _with_stored(given, state, "defences")):
        return None
    from epitope.detect.defences.coverage import Defences
    from epitope.sources.texts import read_texts

    return Defences.read(read_texts(paths, lambda name: not name.endswith((".config", ".map", "LICENSE"))))
