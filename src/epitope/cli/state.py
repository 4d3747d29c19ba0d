"""`epitope state`."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

import epitope
from epitope.cli.accounts import secret
from epitope.cli.console import say
from epitope.cli.options import StateFolder
from epitope.errors import EpitopeError
from epitope.wording import counted

app = typer.Typer(help="Back up, restore, move and trim the state.", no_args_is_help=True)
Backup = Annotated[Path, typer.Argument(metavar="FILE", readable=False, help="The backup.")]


@app.command()
def backup(file: Backup, state: StateFolder = None) -> None:
    """Copy the state to a file. It can be in use."""
    epitope.State(state).backup(file)
    say(f"Wrote {file}.")


@app.command()
def restore(
    file: Backup,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite a state that exists.")] = False,
    state: StateFolder = None,
) -> None:
    """Make the state what it was in a backup."""
    from epitope.store.database import FILE_NAME

    kept = epitope.State(state)
    if os.path.lexists(kept.folder / FILE_NAME) and not replace:
        raise EpitopeError(f"{kept.folder}: it holds a state; --replace overwrites that")
    kept.restore(file)
    say(f"Restored {kept.folder}.")


@app.command()
def move(state: StateFolder = None) -> None:
    """Move the database to PostgreSQL. Its URL is asked for, or read from standard input."""
    from epitope.store.database import FILE_NAME

    kept = epitope.State(state)
    kept.move_to(secret("URL").strip())
    say(f"Moved. {kept.folder / FILE_NAME} is no longer used, and can be deleted.")


@app.command()
def purge(
    host: Annotated[str, typer.Argument(metavar="HOST", help="An IP address.")], state: StateFolder = None
) -> None:
    """Delete one host's incidents and flows, and all uploaded files."""
    say(f"Deleted {counted(epitope.State(state).purge(host), 'incident')}, and the host's flows.")


@app.command()
def prune(
    days: Annotated[int | None, typer.Option(min=1, max=36500, help="Keep what ended this recently.")] = None,
    megabytes: Annotated[int | None, typer.Option(min=1, help="Keep the database's content under this.")] = None,
    state: StateFolder = None,
) -> None:
    """Delete the oldest incidents that are not confirmed."""
    if not days and not megabytes:
        raise EpitopeError("prune needs --days or --megabytes")
    count = epitope.State(state).prune(timedelta(days) if days else None, megabytes and megabytes * 10**6)
    say(f"Deleted {counted(count, 'incident')}.")
