"""`epitope suppress`."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

import epitope
from epitope.cli.console import say, show
from epitope.cli.incidents import Reason
from epitope.cli.options import StateFolder, id_of
from epitope.incidents.terms import Kind
from epitope.wording import counted

app = typer.Typer(help="Silence what you expect, such as your own scanner.", no_args_is_help=True)


@app.command()
def add(
    reason: Annotated[str, typer.Option(help="Why this is expected.")],
    kind: Annotated[Kind | None, typer.Option(case_sensitive=False, help="One kind of incident.")] = None,
    network: Annotated[
        str | None,
        typer.Option(
            "--address", "--network", help="An address, network or MAC that holds all actors, or all targets."
        ),
    ] = None,
    domain: Annotated[str | None, typer.Option(help="A domain, with all below it.")] = None,
    signature: Annotated[str | None, typer.Option(metavar="ID", help="One learned signature.")] = None,
    days: Annotated[int | None, typer.Option(min=1, max=36500, help="Expire after this many days.")] = None,
    preview: Annotated[
        bool, typer.Option("--preview", help="Only show the stored incidents that it would silence.")
    ] = False,
    state: StateFolder = None,
) -> None:
    """Silence incidents that match everything given."""
    from epitope.outputs import terminal

    expires = datetime.now(UTC) + timedelta(days=days) if days else None
    matched = epitope.State(state).suppress(
        epitope.Suppression(reason, kind, signature, network, domain, expires), preview
    )
    if preview:
        show(terminal.incident_list(matched, len(matched)))
    say(f"{'It would silence' if preview else 'Added. It silences'} {counted(len(matched), 'stored incident')}.")


@app.command("list")
def list_all(state: StateFolder = None) -> None:
    """List suppressions, with their hits."""
    from epitope.outputs import terminal

    suppressions = epitope.State(state).suppressions()
    show(terminal.suppression_list(suppressions) if suppressions else "No suppressions.")


@app.command()
def remove(
    suppression_id: Annotated[str, id_of("suppression")], reason: Reason = "", state: StateFolder = None
) -> None:
    """Remove a suppression."""
    epitope.State(state).unsuppress(suppression_id, reason)
    say("Removed.")
