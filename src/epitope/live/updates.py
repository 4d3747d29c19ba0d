"""Noticing that settings, rules, lists, signatures or models have changed, and loading them aside."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from epitope.api.evidence import defences_for, indicators_for, rules_for
from epitope.api.knowledge import knowledge_for
from epitope.api.state import SETTINGS_FILE, State
from epitope.detect.signatures import Service, Signature, Standing
from epitope.engine import Knowledge
from epitope.errors import EpitopeError
from epitope.live.announcer import Audience
from epitope.settings import Notify, Settings, load_settings
from epitope.store import normal, signatures, suppressions
from epitope.store.database import reading
from epitope.store.rows import learned_content

if TYPE_CHECKING:
    from epitope.rules.compiled import RuleSet

log = logging.getLogger(__name__)
SERVING = (Standing.ACTIVE, Standing.SHADOW)


@dataclass(frozen=True)
class Given:
    """What is given beside the state's own. Each file is read again when it changes."""

    config: Path | None = None
    home_net: tuple[str, ...] | None = None
    rules: Sequence[Path] = ()
    indicators: Sequence[Path] = ()
    defences: Sequence[Path] = ()
    model: Path | None = None


@dataclass(frozen=True)
class Loaded:
    settings: Settings = Settings()  # noqa: RUF009 (it is frozen)
    knowledge: Knowledge = Knowledge()  # noqa: RUF009
    rules: "RuleSet | None" = None
    audience: Audience = Audience(Notify())  # noqa: RUF009
    has_pool: bool = False  # the state has learned what is normal


def _stamps(paths: Iterable[Path | None]) -> list[tuple[Path, int, int]]:
    stamps = []
    for path in filter(None, paths):
        with suppress(OSError):
            for file in sorted(path.rglob("[!.]*")) if path.is_dir() else [path]:
                stamps.append((file, (status := file.stat()).st_mtime_ns, status.st_size))
    return stamps


def _without_service(signature: Signature) -> Signature:
    return replace(signature, service=Service(), note="")


class Updates:
    """`current` is replaced whole, so another thread may read it at any time."""

    def __init__(self, state: State, given: Given) -> None:
        self._state, self._given = state, given
        self._stamps: dict[str, object] = {}
        self._changes, self._model_hashes = -1, list[bytes]()
        self.current, self.reloads = Loaded(), 0
        self.faults: dict[str, str] = {}  # by part: why its earlier version is still in use
        self._load(is_first=True)

    def check(self, everything: bool = False) -> None:
        """What cannot be loaded is reported once, and the version before it stays in force."""
        if everything:
            self._stamps, self._changes = {}, -1
        self._load(is_first=False)

    def _load(self, is_first: bool) -> None:
        loaded, given, folder = self.current, self._given, self._state.folder

        def refresh(part: str, stamp: object, load: Callable[[], Loaded]) -> Loaded:
            if part in self._stamps and self._stamps[part] == stamp:
                return loaded
            self._stamps[part] = stamp
            try:
                new = load()
            except EpitopeError as error:
                if is_first:
                    raise
                self.faults = self.faults | {part: str(error)}
                log.warning("%s; the earlier %s stay in force", error, part)
                return loaded
            self.faults = {name: fault for name, fault in self.faults.items() if name != part}
            return new

        def knowing(**parts: object) -> Loaded:
            return replace(loaded, knowledge=replace(loaded.knowledge, **parts))  # type: ignore[arg-type]

        def with_settings() -> Loaded:
            settings = load_settings(given.config) if given.config else self._state.settings()
            settings = replace(settings, home_net=given.home_net or settings.home_net)
            if not is_first and settings.flows != loaded.settings.flows:
                log.warning("the settings of the flow table take effect at the next start")
            return replace(loaded, settings=settings, audience=Audience(settings.notify))

        def with_models() -> Loaded:
            known = knowledge_for(self._state, log.warning, given.model, None)
            return knowing(baseline=known.baseline, model=known.model)

        loaded = refresh("settings", _stamps([given.config or folder / SETTINGS_FILE]), with_settings)
        loaded = refresh(
            "rules",
            (_stamps([folder / "rules", *given.rules]), loaded.settings.home_net, loaded.settings.rule_variables),
            lambda: replace(loaded, rules=rules_for(given.rules, self._state, loaded.settings, log.warning)),
        )
        loaded = refresh(
            "indicators",
            _stamps([folder / "indicators", *given.indicators]),
            lambda: knowing(indicators=indicators_for(given.indicators, self._state, log.warning)),
        )
        loaded = refresh(
            "defences",
            _stamps([folder / "defences", *given.defences]),
            lambda: knowing(defences=defences_for(given.defences, self._state)),
        )
        try:
            changes = self._state.changes()
            with reading(folder) as db:
                in_force, serving = suppressions.in_force(db), loaded.knowledge.signatures  # these expire unwritten
                if changes != self._changes:
                    serving = [_without_service(each) for each in signatures.every(db) if each.standing in SERVING]
                    contents = [learned_content(db, name) for name in (normal.BASELINE, "model")]
                    self._model_hashes = [hashlib.sha256(each).digest() if each else b"" for each in contents]
                    self._changes = changes
            decided = serving, [each.id for each in in_force]
            loaded = refresh("signatures", decided, lambda: knowing(signatures=serving, suppressions=in_force))
            loaded = refresh("models", (self._model_hashes, _stamps([given.model])), with_models)
            if loaded.has_pool != bool(self._model_hashes[0]):
                loaded = replace(loaded, has_pool=not loaded.has_pool)
        finally:
            self.reloads += not is_first and loaded is not self.current
            self.current = loaded
