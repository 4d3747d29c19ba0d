"""`epitope host`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import epitope
from epitope.cli.console import complain, progress_bar, say, step_display
from epitope.cli.models import Seed
from epitope.cli.options import StateFolder
from epitope.files import naming_errors
from epitope.wording import counted, listed

if TYPE_CHECKING:
    from epitope.sources.account import Account

app = typer.Typer(no_args_is_help=True, help="Find attacks in the system calls of a host's processes.")
TRACES = "strace output, auditd logs or ADFA traces: files, folders, zip archives, or - for standard input."
MOST_SHOWN = 10


def _state_model(state: Path | None) -> Path:
    from epitope.host.model import STATE_FILE

    folder = epitope.State(state).folder
    with naming_errors(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / STATE_FILE


def _report(account: "Account") -> None:
    if account.skipped:
        complain(f"skipped: {', '.join(f'{why} ({count:,})' for why, count in account.skipped.most_common())}")
    if account.limits:
        complain(", ".join(f"{name.replace('_', ' ')}: {count:,}" for name, count in account.limits.items()))


@app.command()
def learn(
    normal: Annotated[list[Path], typer.Argument(metavar="NORMAL...", readable=False, help=TRACES)],
    out: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="The model file to write. Default: the state's own.")
    ] = None,
    attack: Annotated[
        list[Path] | None, typer.Option(metavar="INPUT", help="Traces of known attacks. It can be repeated.")
    ] = None,
    design: Annotated[
        Literal["ngrams", "lstm"], typer.Option(help="lstm is the self-healing paper's: two layers of 200.")
    ] = "ngrams",
    epochs: Annotated[int | None, typer.Option(min=1, metavar="N", help="For lstm. Default: 50.")] = None,
    false_alarms: Annotated[
        float, typer.Option(metavar="RATE", help="The share of normal processes that may raise an alarm.")
    ] = 0.01,
    seed: Seed = 0,
    state: StateFolder = None,
) -> None:
    """Learn what processes normally do."""
    from epitope.api.host import learn_host

    out = out or _state_model(state)
    with step_display() as steps:
        model, account = learn_host(
            normal,
            out,
            attack=attack or (),
            design=design,
            epochs=epochs,
            false_alarms=false_alarms,
            seed=seed,
            steps=steps,
        )
    facts = model.provenance
    _report(account)
    for note in facts["notes"]:
        complain(note)
    traces = [counted(facts[f"{kind}_traces"], f"{kind} trace") for kind in ("normal", "attack")[: 1 + bool(attack)]]
    say(f"Learned {counted(facts['calls'], 'call')} from {listed(traces)}, and wrote {out}.")
    if model.vocabulary.programs:
        say(f"Programs: {listed(model.vocabulary.programs, most=12)}.")


@app.command()
def score(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", readable=False, help=TRACES)],
    out: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="A row for each trace, in order.")] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A model from `host learn`. Default: the state's own.")
    ] = None,
    state: StateFolder = None,
) -> None:
    """Score each trace, and show the calls that surprised the model."""
    from epitope.api.host import score_host

    with progress_bar() as progress:
        rows, account = score_host(inputs, model or _state_model(state), out, progress=progress)
    _report(account)
    alarms = rows.filter(attack=1).sort("score", descending=True, maintain_order=True)
    for alarm in alarms.head(MOST_SHOWN).iter_rows(named=True):
        process = "".join(f", {word} {alarm[word]}" for word in ("pid", "program") if alarm[word])
        say(f"{alarm['score']:.2f}  {alarm['name']}{process}: {alarm['run']}")
    written = f", and wrote {out}" if out else ""
    say(f"Scored {counted(rows['score'].count(), 'trace')}, with {counted(len(alarms), 'alarm')}{written}.")
