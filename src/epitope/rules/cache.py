"""Compiled rule sets in the user's cache folder, as arrays and JSON."""

import json
import logging
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from epitope.errors import EpitopeError
from epitope.files import replacing
from epitope.kernels.caches import cache_file
from epitope.kernels.jit import Records, record
from epitope.rules.compiled import Group, Index, Refusal, RuleSet, Search
from epitope.rules.patterns import Patterns
from epitope.rules.screen.runner import Plan
from epitope.rules.screen.sieve import Sieve
from epitope.rules.tuning import Text

log = logging.getLogger(__name__)


def _save(index: Index, path: Path) -> None:
    arrays: dict[str, Any] = {
        f"{name}{at}": array
        for at, sieve in enumerate((index.plan.sieve, index.plan.http_sieve))
        for name, array in sieve._asdict().items()
    }

    def stored(content: bytes) -> str:
        name = f"bytes{len(arrays)}"
        arrays[name] = np.frombuffer(content, np.uint8)
        return name

    groups = [
        (
            occasion,
            group.always,
            [(each.key, each.example, stored(each.patterns.to_bytes())) for each in group.searches],
        )
        for occasion, group in index.groups.items()
    ]
    outline = json.dumps(vars(index) | {"groups": groups, "plan": index.plan[2:]})
    with replacing(path) as file:
        np.savez(file, outline=np.frombuffer(outline.encode(), np.uint8), **arrays)


def _aligned(array: Records) -> Records:
    """Loaded records lack the mark that they are aligned, for which a kernel would be compiled anew."""
    fields = array.dtype.fields
    return array.view(record(**{name: field[0] for name, field in fields.items()})) if fields else array


def _load(path: Path) -> Index:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:

        def patterns(name: str) -> Patterns:
            return Patterns.from_bytes(arrays[name].tobytes())

        outline = json.loads(arrays["outline"].tobytes())
        groups = {
            tuple(occasion): Group(always, [Search(key, example, patterns(name)) for key, example, name in searches])
            for occasion, always, searches in outline["groups"]
        }
        sieve, http_sieve = (Sieve(*(_aligned(arrays[f"{name}{at}"]) for name in Sieve._fields)) for at in range(2))
        plan = Plan(sieve, http_sieve, *outline["plan"])
    refusals = [Refusal(*each) for each in outline["refusals"]]
    return Index(**outline | {"groups": groups, "plan": plan, "refusals": refusals})


def compiled(texts: Sequence[Text], variables: Mapping[str, str]) -> RuleSet:
    """A cache that is damaged, or cannot be written, only costs time."""
    package = Path(__file__).parent
    code = [*package.rglob("*.py"), package.parent / "protocols/session.py"]
    path = cache_file("rules", texts, code, (version("hyperscan"), sorted(variables.items())))
    if not path:
        return RuleSet(texts, variables)
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return RuleSet(texts, variables, _load(path))
    log.info("Compiling the rules. Later runs will reuse the result.")
    rules = RuleSet(texts, variables)
    with suppress(EpitopeError):
        _save(rules.index, path)
    return rules
