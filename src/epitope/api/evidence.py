"""Loading what others know: Suricata rules, indicator lists, and the site's other defences.

Each comes from the state's folder of that name, and from the paths given. The rule engine is imported only if needed.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

import polars as pl

from epitope.detect import indicators
from epitope.errors import EpitopeError
from epitope.files import replacing
from epitope.flows import addresses
from epitope.kernels.caches import cache_file
from epitope.outputs.eve import OWN_SIDS
from epitope.settings import Settings
from epitope.sources import indicator_lists
from epitope.sources.inputs import Paths
from epitope.wording import counted, listed, printable

if TYPE_CHECKING:
    from epitope.api.state import State
    from epitope.detect.defences.coverage import Defences
    from epitope.rules.compiled import RuleSet

Warn = Callable[[str], None]


def with_stored(given: Paths, state: "State | None", name: str) -> list[str | Path]:
    stored = [state.folder / name] if state and any((state.folder / name).glob("[!.]*")) else []
    return [*stored, *([given] if isinstance(given, str | Path) else given)]


def rules_for(given: Paths, state: "State | None", settings: Settings, warn: Warn) -> "RuleSet | None":
    if not (paths := with_stored(given, state, "rules")):
        return None
    from epitope.api.rules import load_rules, require_some

    rules = load_rules(paths, settings)
    require_some(rules, paths)
    if refusals := rules.index.refusals:
        warn(f"{counted(len(refusals), 'rule')} refused (see `epitope rules check`); {refusals[0]}")
    if clashes := [sid for sid in rules.index.sids if sid in OWN_SIDS]:
        warn(f"eve.json gives incidents the sid {listed(clashes)}, which a rule has too; renumber the rule")
    return rules


def _read_lists(texts: list[tuple[str, str]]) -> tuple[pl.DataFrame, list[str]]:
    """Their lookup table, and warnings."""
    lists, warnings = [], []
    for origin, text in texts:
        entries = indicator_lists.read_list(origin, text)
        if unknown := entries["kind"].null_count():
            example = entries.filter(pl.col("kind").is_null())["value"][0][:60]
            warnings.append(
                f"{origin}: left out {counted(unknown, 'entry', 'entries')} of no known kind, such as {example}"
            )
        lists.append(entries.drop_nulls("kind").with_columns(list=pl.lit(printable(PurePath(origin).name))))
    if not sum(map(len, lists)):
        raise EpitopeError(f"{listed([origin for origin, _ in texts])}: no addresses, networks, domains, JA3 or JA4")
    return indicators.lookup_table(pl.concat(lists)), warnings


def _cached_lists(texts: list[tuple[str, str]]) -> tuple[pl.DataFrame, list[str]]:
    code = [Path(str(module.__file__)) for module in (addresses, indicator_lists, indicators)]
    path = cache_file("indicators", texts, code, pl.__version__)
    if not path:
        return _read_lists(texts)
    with suppress(OSError, ValueError, pl.exceptions.PolarsError), path.open("rb") as file:
        warnings = json.loads(file.readline())
        return pl.read_ipc(file.read()), warnings
    table, warnings = _read_lists(texts)
    with suppress(EpitopeError), replacing(path) as file:
        file.writelines((json.dumps(warnings).encode(), b"\n", table.write_ipc(None, compression="lz4").getbuffer()))
    return table, warnings


def indicators_for(given: Paths, state: "State | None", warn: Warn) -> indicators.Indicators | None:
    if not (paths := with_stored(given, state, "indicators")):
        return None
    from epitope.sources.texts import read_texts

    texts = read_texts(paths)
    if not texts:
        raise EpitopeError(f"{listed(paths)}: holds no lists")
    table, warnings = _cached_lists(texts)
    for warning in warnings:
        warn(warning)
    return indicators.Indicators(table)


def defences_for(given: Paths, state: "State | None") -> "Defences | None":
    if not (paths := with_stored(given, state, "defences")):
        return None
    from epitope.detect.defences.coverage import Defences
    from epitope.sources.texts import read_texts

    return Defences.read(read_texts(paths, lambda name: not name.endswith((".config", ".map", "LICENSE"))))
