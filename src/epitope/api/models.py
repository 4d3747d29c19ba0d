"""Training designs on labelled rows, and comparing them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import polars as pl

from epitope.designs import evaluation, splits, training
from epitope.designs.columns import Choice
from epitope.designs.design import Design
from epitope.designs.trained import TrainedDesign
from epitope.errors import EpitopeError
from epitope.files import write_file
from epitope.models import storage
from epitope.models.base import Run
from epitope.sources.inputs import Paths
from epitope.sources.tables.layouts import OTHER
from epitope.sources.tables.rows import Reading, Rows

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
    out: str | Path,
    *,
    design: str | Path = "hybrid",
    false_alarms: float = FALSE_ALARMS,
    label: str | None = None,
    keep: Collection[str] = (),
    drop: Collection[str] = (),
    from_packets: bool = False,
    seed: int = 0,
    steps: Steps | None = None,
) -> TrainedDesign:
    """Train a design, and write its model file. The result's `provenance["notes"]` says what was chosen or left out."""
    chosen, run, source = Design.load(design), new_run(false_alarms, seed, steps), Rows(inputs)
    source.protect(out)
    rows = _labelled(source, label, [chosen])
    with naming(source):
        choice = Choice(keep, drop, from_packets)
        model = training.train(rows, source.layout or OTHER, chosen, choice, run, provenance(source))
    write_file(Path(out), storage.to_bytes(model))
    return model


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
