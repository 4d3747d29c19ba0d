"""The commands that train, apply and compare models."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import epitope
from epitope.cli.console import complain, progress_bar, say, show, step_display
from epitope.cli.options import AsJson, StateFolder
from epitope.errors import EpitopeError
from epitope.wording import counted, listed

Tables = Annotated[
    list[Path],
    typer.Argument(metavar="INPUT...", readable=False, help="Tables in CSV or Parquet, flow logs, or folders of them."),
]
FalseAlarms = Annotated[
    float, typer.Option(metavar="RATE", help="The share of normal rows that may raise an alarm: 0.001 is 1 in 1,000.")
]
Label = Annotated[str | None, typer.Option(metavar="COLUMN", help="Default: a known layout's label, else the last.")]
Keep = Annotated[str, typer.Option(metavar="COLUMNS", help="Learn from these, though they identify or leak.")]
Drop = Annotated[str, typer.Option(metavar="COLUMNS", help="Leave these out. Commas part the names.")]
FromPackets = Annotated[
    bool, typer.Option("--from-packets", help="Leave out what packets cannot give, so that the model can scan them.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**30, metavar="N", help="The same seed gives the same model.")]
DESIGNS = "hybrid, self-healing, hadm, vote, conv-ae, elm-hmm, or a TOML file"


class Split(StrEnum):
    FOLDS = "folds"
    TIME = "time"
    FAMILY = "family"


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def train(
    inputs: Tables,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    design: Annotated[str, typer.Option(metavar="NAME|FILE", help=f"One of {DESIGNS}.")] = "hybrid",
    false_alarms: FalseAlarms = 0.001,
    label: Label = None,
    keep: Keep = "",
    drop: Drop = "",
    from_packets: FromPackets = False,
    seed: Seed = 0,
) -> None:
    """Train a model on labelled rows."""
    with step_display() as steps:
        model = epitope.train(
            inputs,
            out,
            design=design,
            false_alarms=false_alarms,
            label=label,
            keep=_names(keep),
            drop=_names(drop),
            from_packets=from_packets,
            seed=seed,
            steps=steps,
        )
    for note in model.provenance["notes"]:
        complain(note)
    rows, columns = sum(model.provenance["rows"].values()), len(model.columns.names)
    say(f"Trained {model.title} on {counted(rows, 'row')} and {counted(columns, 'column')}, and wrote {out}.")
    say(f"Families: {listed(model.families[1:], most=12)}.")


def score(
    inputs: Tables,
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="A row for each input row, in order.")],
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="A model from `train` or `learn --out`.")] = None,
    state: StateFolder = None,
) -> None:
    """Score each row or flow with the state's signatures and baseline, and a model."""
    with progress_bar() as progress:
        rows, alarms = epitope.score(inputs, out, model=model, state=epitope.State(state), progress=progress)
    say(f"Wrote {counted(rows, 'row')} to {out}, with {counted(alarms, 'alarm')}.")


def _sweep(text: str) -> tuple[str, list[Any]]:
    name, _, values = text.partition("=")
    if not _names(values):
        raise EpitopeError(f"--sweep {text}: give a setting and its values, as in neurons=50,200")
    return name.strip(), [int(each) if each.isdecimal() else each for each in _names(values)]


def evaluate(
    inputs: Tables,
    test: Annotated[list[Path] | None, typer.Option(metavar="INPUT", help="Test on this, in place of a split.")] = None,
    split: Annotated[Split, typer.Option(help="Cross-validate, test on the latest 30%, or leave each family out.")] = (
        Split.FOLDS
    ),
    folds: Annotated[int, typer.Option(min=2, metavar="N")] = 5,
    design: Annotated[str, typer.Option(metavar="NAMES", help=f"With commas between: {DESIGNS}; or all.")] = "hybrid",
    sweep: Annotated[str | None, typer.Option(metavar="SETTING=A,B", help="Try each value of one setting.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write evaluation.html and .json here.")] = None,
    as_json: AsJson = False,
    false_alarms: FalseAlarms = 0.001,
    label: Label = None,
    keep: Keep = "",
    drop: Drop = "",
    from_packets: FromPackets = False,
    seed: Seed = 0,
) -> None:
    """Compare designs on labelled rows."""
    from epitope.designs.design import COMPARED
    from epitope.outputs import evaluation

    with step_display() as steps:
        result = epitope.evaluate(
            inputs,
            test=test,
            split=split.value,
            folds=folds,
            designs=COMPARED if design == "all" else _names(design),
            sweep=_sweep(sweep) if sweep else None,
            false_alarms=false_alarms,
            label=label,
            keep=_names(keep),
            drop=_names(drop),
            from_packets=from_packets,
            seed=seed,
            steps=steps,
        )
    if as_json:
        print(json.dumps(result.to_json(), indent=2))
    else:
        show(*evaluation.for_terminal(result))
    if out:
        evaluation.write_folder(result, out)
        complain(f"Page: {out / 'evaluation.html'}")
