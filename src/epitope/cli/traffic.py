"""The commands that read traffic."""

from pathlib import Path
from typing import Annotated

import typer

import epitope
from epitope.cli.console import complain, progress_bar, say, show
from epitope.cli.options import Config, HomeNet, Inputs, Netflow, Spark, StateFolder, Workers, command, settings_from
from epitope.errors import EpitopeError
from epitope.incidents.terms import Severity, Stage
from epitope.wording import counted, listed

MOST_SHOWN = 15


def _stages(only: str | None) -> list[Stage]:
    try:
        return [Stage(name.strip().lower()) for name in only.split(",")] if only else list(Stage)
    except ValueError:
        raise EpitopeError(f"--only {only}: the stages are {listed(list(Stage), most=len(Stage))}") from None


def scan(
    inputs: Inputs,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write the report, incidents, EVE alerts and summary here.")
    ] = None,
    flows: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also write the flows: .parquet, .csv or .jsonl.")
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A model from `train` or `learn --out`, in place of the state's."),
    ] = None,
    rules: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", readable=False, help="Suricata rules: a file, folder or archive. Repeatable."),
    ] = None,
    indicators: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", readable=False, help="Listed addresses, domains, JA3 or JA4. Repeatable."),
    ] = None,
    defences: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", readable=False, help="A firewall's or an IPS's rules, to mark what it blocks."),
    ] = None,
    only: Annotated[str | None, typer.Option(metavar="STAGES", help=f"Run only some of: {','.join(Stage)}.")] = None,
    fail_on: Annotated[
        Severity | None, typer.Option(case_sensitive=False, help="Exit with 1 if an incident is this severe.")
    ] = None,
    heal: Annotated[bool, typer.Option("--heal", help="Learn from this traffic, with no person to confirm.")] = False,
    host: Annotated[str | None, typer.Option(metavar="ADDRESS", help="The machine that the traces are of.")] = None,
    home_net: HomeNet = None,
    config: Config = None,
    netflow: Netflow = False,
    workers: Workers = 1,
    spark: Spark = None,
    state: StateFolder = None,
    no_state: Annotated[bool, typer.Option("--no-state", help="Use no state, and leave no trace.")] = False,
) -> None:
    """Find what is wrong in some traffic."""
    stages, kept = _stages(only), None if no_state else epitope.State(state)
    settings = settings_from(config, kept, home_net)
    with progress_bar() as progress:
        result = command("scan", spark)(
            inputs,
            state=kept,
            out=out,
            flows=flows,
            model=model,
            rules=rules or (),
            indicators=indicators or (),
            defences=defences or (),
            only=stages,
            heal=heal,
            host=host,
            settings=settings,
            netflow=netflow,
            workers=workers,
            progress=progress,
        )
    from epitope.outputs import terminal

    for notice in result.summary["notices"]:
        complain(notice)
    show(terminal.incident_list(result.incidents, MOST_SHOWN), terminal.scan_totals(result.summary))
    if out:
        say(f"Report: {out.rstrip('/')}/report.html")
    if result.incidents and kept:
        say("Next: `epitope incidents ID` for details, then `epitope confirm ID` or `epitope dismiss ID`.")
    if fail_on and any(incident.severity.rank >= fail_on.rank for incident in result.incidents):
        raise typer.Exit(1)


def flows(
    inputs: Inputs,
    out: Annotated[str, typer.Option(metavar="FILE", help="A .parquet, .csv or .jsonl file.")],
    features: Annotated[
        str, typer.Option(metavar="native|cic|kdd|unsw", help="Our own columns, or those of a public data set.")
    ] = "native",
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings, in TOML.")] = None,
    netflow: Netflow = False,
    workers: Workers = 1,
    spark: Spark = None,
) -> None:
    """Write one row for each flow."""
    with progress_bar() as progress:
        count = command("write_flows", spark)(
            inputs,
            out,
            features=features.lower(),
            settings=settings_from(config, None),
            netflow=netflow,
            workers=workers,
            progress=progress,
        )
    say(f"Wrote {counted(count, 'flow')} to {out}.")


def learn(
    inputs: Inputs,
    out: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Write the baseline here, and leave the state alone.")
    ] = None,
    afresh: Annotated[bool, typer.Option("--afresh", help="Forget the traffic that the state learned before.")] = False,
    home_net: HomeNet = None,
    config: Config = None,
    netflow: Netflow = False,
    workers: Workers = 1,
    state: StateFolder = None,
) -> None:
    """Learn what is normal from ordinary traffic."""
    kept = epitope.State(state)
    settings = settings_from(config, kept, home_net)
    with progress_bar() as progress:
        learned = epitope.learn(
            inputs, out or kept, afresh=afresh, settings=settings, netflow=netflow, workers=workers, progress=progress
        )
    if not learned.baseline:
        return say(f"Learned a baseline from {counted(learned.flows, 'row')}, into {out or kept.folder}.")
    say(
        f"Read {counted(learned.flows, 'flow')}. The baseline in {out or kept.folder} now rests on "
        f"{learned.baseline.flows:,}."
    )
    if learned.left_out:
        say(f"Left out as suspect: {listed([incident.title for incident in learned.left_out])}.")
