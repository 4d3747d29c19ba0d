"""The commands that train, apply and compare models."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import epitope
from epitope.cli.console import complain, progress_bar, say, show, step_display
from epitope.cli.options import AsJson, Spark, StateFolder, command
from epitope.errors import EpitopeError
from epitope.wording import counted, listed

Tables = Annotated[
    list[str],
    typer.Argument(metavar="INPUT...", help="Tables in CSV or Parquet, flow logs, or folders of them."),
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
    out: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Write a model file. Without it, the state keeps the model.")
    ] = None,
    design: Annotated[str, typer.Option(metavar="NAME|FILE", help=f"One of {DESIGNS}.")] = "hybrid",
    false_alarms: FalseAlarms = 0.001,
    label: Label = None,
    keep: Keep = "",
    drop: Drop = "",
    from_packets: FromPackets = False,
    seed: Seed = 0,
    spark: Spark = None,
    state: StateFolder = None,
) -> None:
    """Train a model on labelled rows."""
    into = out or epitope.State(state)
    with step_display() as steps:
        model = command("train", spark)(
            inputs,
            into,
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
    size = f"{counted(rows, 'row')} and {counted(columns, 'column')}"
    say(f"Trained {model.title} on {size}, into {out or epitope.State(state).folder}.")
    say(f"Families: {listed(model.families[1:], most=12)}.")
    from epitope.healing.model_rules import quinlans

    for part, seen in quinlans(model.detector, list(range(columns))):
        used = sorted(
            ((share, model.columns.names[at]) for share, at in zip(part.usage, seen, strict=True) if share),
            reverse=True,
        )
        say(f"C5.0's attribute usage: {listed([f'{name} {share:.0%}' for share, name in used], most=10)}.")


def score(
    inputs: Tables,
    out: Annotated[str, typer.Option(metavar="FILE.csv", help="A row for each input row, in order.")],
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="A model from `train` or `learn --out`.")] = None,
    spark: Spark = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="With --spark: score a folder's flow files as they come, into a folder.")
    ] = False,
    state: StateFolder = None,
) -> None:
    """Score each row or flow with the state's signatures and baseline, and a model."""
    if follow:
        if not spark or len(inputs) > 1:
            raise EpitopeError("--follow needs --spark, and one folder as its input")
        command("follow", spark)(inputs[0], out, model=model, state=epitope.State(state), scored=_say_scored)
        return
    with progress_bar() as progress:
        counts = command("score", spark)(inputs, out, model=model, state=epitope.State(state), progress=progress)
    _say_scored(out, *counts)


def _say_scored(out: str | Path, rows: int, alarms: int) -> None:
    say(f"Wrote {counted(rows, 'row')} to {out}, with {counted(alarms, 'alarm')}.")


def _sweep(text: str) -> tuple[str, list[Any]]:
    name, _, values = text.partition("=")
    if not _names(values):
        raise EpitopeError(f"--sweep {text}: give a setting and its values, as in neurons=50,200")
    return name.strip(), [int(each) if each.isdecimal() else each for each in _names(values)]


def _evaluate_healing(inputs: list[str], design: str, out: Path | None, as_json: bool, shared: dict[str, Any]) -> None:
    from epitope.outputs import healing

    with step_display() as steps:
        rounds = epitope.evaluate_healing(inputs, design=design, steps=steps, **shared)
    if as_json:
        print(healing.to_json(rounds))
    else:
        show(*healing.for_terminal(rounds))
    if out:
        healing.write_folder(rounds, out)


def evaluate(
    inputs: Tables,
    test: Annotated[list[Path] | None, typer.Option(metavar="INPUT", help="Test on this, in place of a split.")] = None,
    split: Annotated[Split, typer.Option(help="Cross-validate, test on the latest 30%, or leave each family out.")] = (
        Split.FOLDS
    ),
    folds: Annotated[int, typer.Option(min=2, metavar="N")] = 5,
    design: Annotated[str, typer.Option(metavar="NAMES", help=f"With commas between: {DESIGNS}; or all.")] = "hybrid",
    sweep: Annotated[str | None, typer.Option(metavar="SETTING=A,B", help="Try each value of one setting.")] = None,
    healing: Annotated[bool, typer.Option("--healing", help="Measure the healing loop on held-out families.")] = False,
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

    shared: dict[str, Any] = {"false_alarms": false_alarms, "label": label, "seed": seed}
    shared |= {"keep": _names(keep), "drop": _names(drop)}
    if healing:
        if test or sweep or from_packets or split != Split.FOLDS:
            raise EpitopeError("--healing makes its own split, and takes no --test, --split, --sweep or --from-packets")
        return _evaluate_healing(inputs, design, out, as_json, shared)

    with step_display() as steps:
        result = epitope.evaluate(
            inputs,
            test=test,
            split=split.value,
            folds=folds,
            designs=COMPARED if design == "all" else _names(design),
            sweep=_sweep(sweep) if sweep else None,
            from_packets=from_packets,
            steps=steps,
            **shared,
        )
    if as_json:
        print(json.dumps(result.to_json(), indent=2))
    else:
        show(*evaluation.for_terminal(result))
    if out:
        evaluation.write_folder(result, out)
        complain(f"Page: {out / 'evaluation.html'}")
