"""Compiled rule sets in the user's cache folder, as arrays and JSON under a hash of all that shaped them."""

import hashlib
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
from epitope.kernels.jit import private_cache
from epitope.rules.compiled import Group, Index, Refusal, RuleSet, Search
from epitope.rules.patterns import Patterns
from epitope.rules.screen.runner import Plan
from epitope.rules.screen.sieve import Sieve
from epitope.rules.syntax import raw
from epitope.rules.tuning import Text

MOST_KEPT = 8
WORTH_KEEPING = 100_000  # characters of rules; fewer compile at once

log = logging.getLogger(__name__)


def _key(texts: Sequence[Text], variables: Mapping[str, str]) -> str:
    package = Path(__file__).parent
    code = [path.read_bytes() for path in [*sorted(package.rglob("*.py")), package.parent / "protocols/session.py"]]
    shape = repr(
        (version("hyperscan"), sorted(variables.items()), [(each.origin, len(each.content)) for each in texts])
    )
    return hashlib.sha256(b"".join([*code, shape.encode(), *(raw(each.content) for each in texts)])).hexdigest()[:32]


def _save(index: Index, path: Path) -> None:
    arrays: dict[str, Any] = index.plan.sieve._asdict()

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
    outline = json.dumps(vars(index) | {"groups": groups, "plan": index.plan[1:]})
    with replacing(path) as file:
        np.savez(file, outline=np.frombuffer(outline.encode(), np.uint8), **arrays)


def _load(path: Path) -> Index:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:

        def patterns(name: str) -> Patterns:
            return Patterns.from_bytes(arrays[name].tobytes())

        outline = json.loads(arrays["outline"].tobytes())
        groups = {
            tuple(occasion): Group(always, [Search(key, example, patterns(name)) for key, example, name in searches])
            for occasion, always, searches in outline["groups"]
        }
        plan = Plan(Sieve(*(arrays[each] for each in Sieve._fields)), *outline["plan"])
    refusals = [Refusal(*each) for each in outline["refusals"]]
    return Index(**outline | {"groups": groups, "plan": plan, "refusals": refusals})


def compiled(texts: Sequence[Text], variables: Mapping[str, str]) -> RuleSet:
    """A cache that is damaged, or cannot be written, only costs time."""
    folder = private_cache("rules") if sum(len(each.content) for each in texts) >= WORTH_KEEPING else None
    if not folder:
        return RuleSet(texts, variables)
    path = folder / f"{_key(texts, variables)}.npz"
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        index = _load(path)
        path.touch()
        return RuleSet(texts, variables, index)
    log.info("Compiling the rules. Later runs will reuse the result.")
    rules = RuleSet(texts, variables)
    with suppress(EpitopeError, OSError):
        _save(rules.index, path)
        for old in sorted(folder.glob("*.npz"), key=lambda each: each.stat().st_mtime)[:-MOST_KEPT]:
            old.unlink()
    return rules
