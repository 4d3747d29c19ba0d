"""Training designs on labelled rows, and comparing them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from epitope.designs import evaluation, splits, training
from epitope.designs.columns import Choice
from epitope.designs.design import Design
from epitope.designs.trained import TrainedDesign
from epitope.errors import EpitopeError
from epitope.files import write_file
from epitope.healing.retrain import kept_of, with_judges
from epitope.models import storage
from epitope.models.base import Run
from epitope.sources.inputs import Paths
from epitope.sources.tables.families import NORMAL
from epitope.sources.tables.layouts import OTHER
from epitope.sources.tables.rows import Reading, Rows

if TYPE_CHECKING:
    from epitope.api.state import State
    from epitope.healing.simulation import Round

FALSE_ALARMS = 0.001
Steps = Callable[[str], None]


@contextmanager
def naming(source: object) -> Iterator[None]:
    try:
        yield
    except EpitopeError as error:
        raise EpitopeError(f"{source}: {error}") from None


def new_run(false_alarms: float, seed: int, steps: Steps | None) -> Run:
    if not 0 < false_alarms < 1:
        raise EpitopeError(f"--false-alarms {false_alarms:g}: give a share between 0 and 1, such as 0.01 for 1%")
    return Run(seed, false_alarms, steps or (lambda step: None))


def provenance(source: Rows) -> dict[str, object]:
    return {"epitope": version("epitope"), "inputs": [each.path.name for each in source.inputs[:100]]}


def _labelled(source: Rows, label: str | None, designs: Sequence[Design], timed: bool = False) -> pl.DataFrame:
    with_context = timed or any(design.wants_context for design in designs)
    return source.whole(Reading(labelled=True, label=label, with_context=with_context))


def train(
    inputs: Paths,
    into: "State | str | Path",
    *,
    design: str | Path | Design = "hybrid",
    false_alarms: float = FALSE_ALARMS,
    label: str | None = None,
    keep: Collection[str] = (),
    drop: Collection[str] = (),
    from_packets: bool = False,
    seed: int = 0,
    steps: Steps | None = None,
) -> TrainedDesign:
    """Train a design into a file or a state. Its `provenance["notes"]` say what was chosen or left out."""
    chosen, run, source = Design.load(design), new_run(false_alarms, seed, steps), Rows(inputs)
    source.protect(into if isinstance(into, str | Path) else None)
    rows = with_judges(_labelled(source, label, [chosen]))
    # A state keeps some rows back, to judge by whether training again is an improvement.
    used = rows if isinstance(into, str | Path) else rows.filter(~pl.col("_judges"))
    with naming(source):
        choice = Choice(keep, drop, from_packets)
        model = training.train(used, source.layout or OTHER, chosen, choice, run, provenance(source))
    if isinstance(into, str | Path):
        write_file(Path(into), storage.to_bytes(model))
    else:
        into.save_model(model, kept_of(rows, model))
    return model


def learn_table(source: Rows, into: "State | str | Path") -> TrainedDesign:
    """A baseline for a table, all of whose rows are taken to be normal."""
    rows = source.whole(Reading()).with_columns(_label=pl.lit(NORMAL))
    with naming(source):
        design, run = Design.load("baseline"), Run(false_alarms=FALSE_ALARMS)
        model = training.train(rows, source.layout or OTHER, design, Choice(), run, provenance(source))
    if isinstance(into, str | Path):
        write_file(Path(into), storage.to_bytes(model))
    else:
        into.save_model(model)
    return model


def evaluate_healing(
    inputs: Paths,
    *,
    design: str | Path = "hybrid",
    false_alarms: float = FALSE_ALARMS,
    label: str | None = None,
    keep: Collection[str] = (),
    drop: Collection[str] = (),
    seed: int = 0,
    steps: Steps | None = None,
) -> "list[Round]":
    """Hold each common family out of training in turn, and stream it through the healing loop."""
    from epitope.healing.simulation import simulate

    chosen, run, source = Design.load(design), new_run(false_alarms, seed, steps), Rows(inputs)
    rows = _labelled(source, label, [chosen])
    with naming(source):
        return simulate(rows, source.layout or OTHER, chosen, Choice(keep, drop), run)


def evaluate(
    inputs: Paths,
    *,
    test: Paths | None = None,
    split: splits.Method = "folds",
    folds: int = 5,
    designs: Sequence[str | Path] = ("hybrid",),
    sweep: tuple[str, Sequence[object]] | None = None,
    false_alarms: float = FALSE_ALARMS,
    label: str | None = None,
    keep: Collection[str] = (),
    drop: Collection[str] = (),
    from_packets: bool = False,
    seed: int = 0,
    steps: Steps | None = None,
) -> evaluation.Evaluation:
    """Train on `inputs` and test on `test`; without that, split `inputs`."""
    chosen, run, source = [Design.load(each) for each in designs], new_run(false_alarms, seed, steps), Rows(inputs)
    if sweep:
        chosen = [design.with_setting(sweep[0], value) for design in chosen for value in sweep[1]]
    if len({design.title for design in chosen}) < len(chosen):
        raise EpitopeError("two of the designs have the same name")
    rows = _labelled(source, label, chosen, split == "time")
    methods = {
        "folds": f"{folds}-fold cross-validation",
        "time": "a split by time",
        "family": "leaving each family out",
    }
    parts = [(rows, _labelled(Rows(test), label, chosen))] if test else splits.splits(rows, split, folds, seed)
    with naming(source):
        choice, method = Choice(keep, drop, from_packets), "a separate test set" if test else methods[split]
        return evaluation.evaluate(chosen, parts, source.layout or OTHER, choice, run, method)
