"""Learning what a host's processes normally do, and scoring traces of their system calls."""

from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import polars as pl

from epitope.api.models import Steps, new_run
from epitope.designs.trained import load_model
from epitope.errors import EpitopeError
from epitope.files import write_file
from epitope.flows.files import spreadsheet_safe
from epitope.host import learning
from epitope.host.model import STATE_FILE, HostModel
from epitope.host.scoring import score_traces
from epitope.host.traces import Traces
from epitope.models import storage
from epitope.sources.account import Account
from epitope.sources.inputs import Input, Opener, Paths, Progress, expand, protect


class Learned(NamedTuple):
    model: HostModel
    account: Account


class Scored(NamedTuple):
    rows: pl.DataFrame  # one for each trace
    account: Account


def state_model(folder: Path) -> HostModel | None:
    """The host model of a state folder, if it has one."""
    return load_model(folder / STATE_FILE, HostModel) if (folder / STATE_FILE).is_file() else None


def learn_host(
    normal: Paths,
    out: str | Path,
    *,
    attack: Paths = (),
    design: str = "ngrams",
    epochs: int | None = None,
    false_alarms: float = 0.01,
    seed: int = 0,
    steps: Steps | None = None,
) -> Learned:
    """Learn from normal traces, and any of known attacks, and write the model file."""
    recipe, run, account = learning.recipe_for(design, epochs), new_run(false_alarms, seed, steps), Account()
    opener, normal_inputs, attack_inputs = Opener(account.warn, None), expand(normal), expand(attack)
    protect(out, [*normal_inputs, *attack_inputs])
    attack_traces = Traces(attack_inputs, opener, account, part="Attack") if attack_inputs else None
    model = learning.learn(Traces(normal_inputs, opener, account, part="Training"), attack_traces, recipe, run)
    model.provenance["epitope"] = version("epitope")
    write_file(Path(out), storage.to_bytes(model))
    return Learned(model, account)


def score_host(
    inputs: Paths, model: str | Path, out: str | Path | None = None, *, progress: Progress | None = None
) -> Scored:
    """A verdict for each trace, also written to `out` as CSV."""
    if not Path(model).exists():
        raise EpitopeError(f"{model}: no such model; make one with `epitope host learn`")
    loaded, account, sources = load_model(model, HostModel), Account(), expand(inputs)
    protect(out, [*sources, Input(Path(model))])
    opener = Opener(account.warn, progress)
    if all(each.can_reopen for each in sources):
        opener.expect(sources)
    rows = score_traces(Traces(sources, opener, account, loaded.architectures), loaded)
    if out:
        write_file(Path(out), spreadsheet_safe(rows).write_csv())
    return Scored(rows, account)
