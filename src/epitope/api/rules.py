"""Loading Suricata rules, and fetching a rule set into a state."""

import hashlib
import http.client
import re
import shutil
import tempfile
import urllib.error
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from epitope.errors import EpitopeError
from epitope.files import naming_errors, replacing
from epitope.rules.cache import compiled
from epitope.rules.compiled import RuleSet
from epitope.rules.tuning import TUNING_FILES, Text
from epitope.settings import PRIVATE_NETWORKS, Settings
from epitope.sources.texts import read_texts
from epitope.wording import listed

if TYPE_CHECKING:
    from epitope.api.state import State

ET_OPEN = "https://rules.emergingthreats.net/open/suricata-7.0.3/emerging.rules.tar.gz"
RULES_FOLDER = "rules"
LARGEST_DOWNLOAD = 256 << 20
PATIENCE_SECONDS = 60


def _variables(settings: Settings) -> dict[str, str]:
    if {"0.0.0.0/0", "::/0"} & set(settings.home_net):
        return {"HOME_NET": "any", "EXTERNAL_NET": "any"} | settings.rule_variables
    is_default = settings.home_net == PRIVATE_NETWORKS  # and so Suricata's own default stands
    return ({} if is_default else {"HOME_NET": f"[{','.join(settings.home_net)}]"}) | settings.rule_variables


def load_rules(paths: Sequence[str | Path], settings: Settings | None = None) -> RuleSet:
    """Files, folders and tar archives of rules, with any of the tuning files among them."""
    texts = [Text(*each) for each in read_texts(paths, lambda name: name.endswith((".rules", *TUNING_FILES)))]
    return compiled(texts, _variables(settings or Settings()))


def require_some(rules: RuleSet, origins: Sequence[object]) -> None:
    if not rules:
        refusals = rules.index.refusals
        raise EpitopeError(f"no rule loads; {refusals[0]}" if refusals else f"{listed(origins)}: no enabled rules")


def _download(url: str, path: Path) -> None:
    if urlsplit(url).scheme not in ("http", "https"):
        raise EpitopeError("the URL must start with https:// or http://")
    with urllib.request.urlopen(url, timeout=PATIENCE_SECONDS) as response:
        content = response.read(LARGEST_DOWNLOAD + 1)
        if len(content) > LARGEST_DOWNLOAD:
            raise EpitopeError(f"over {LARGEST_DOWNLOAD >> 20} MB")
        if response.length:
            raise EpitopeError("the download was cut short")
    path.write_bytes(content)


def update_rules(state: "State", url: str = ET_OPEN) -> tuple[Path, RuleSet]:
    """Fetch a rule set, and keep it for the state's scans if any of it loads. Returns its file, and all their rules."""
    host = re.sub(r"^.*//(.*@)?|[/?#].*$", "", re.sub(r"(//[^/]*).*", r"\1", url))  # a path may hold a licence code
    name = re.sub(r"[^\w.-]", "_", host) + "-" + hashlib.sha256(url.encode()).hexdigest()[:8]
    path, settings = state.folder / RULES_FOLDER / f"{name}.rules", state.settings()
    with naming_errors("temporary file"), tempfile.TemporaryDirectory() as folder:
        fetched = Path(folder) / "download"
        try:
            _download(url, fetched)
            require_some(load_rules([fetched], settings), [fetched])
        except (OSError, ValueError, http.client.HTTPException, EpitopeError) as error:
            cause = getattr(error, "reason", error) if not isinstance(error, urllib.error.HTTPError) else error
            raise EpitopeError(f"{host}: {str(cause).replace(str(fetched), 'the download')}; nothing changed") from None
        with replacing(path) as file, fetched.open("rb") as source:
            shutil.copyfileobj(source, file)
    return path, load_rules([path.parent], settings)
