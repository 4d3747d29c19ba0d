"""`epitope accounts`."""

import sys
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import epitope
from epitope.cli.console import say
from epitope.cli.options import StateFolder

if TYPE_CHECKING:
    from epitope.api.accounts import Accounts

app = typer.Typer(help="Who may use the console.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(metavar="NAME", help="The account's name.")]


def _accounts(state: Path | None) -> "Accounts":
    from epitope.api.accounts import Accounts

    return Accounts(epitope.State(state))


def _password() -> str:
    return secret("Password", twice=True)


def secret(noun: str, twice: bool = False) -> str:
    """Never an argument, which other users could read in the list of processes."""
    if sys.stdin.isatty():
        return typer.prompt(noun, hide_input=True, confirmation_prompt=twice, err=True)
    return sys.stdin.readline().rstrip("\r\n")


@app.command()
def add(
    name: Name,
    role: Annotated[Literal["viewer", "analyst"], typer.Option(help="Only an analyst can change anything.")] = "viewer",
    state: StateFolder = None,
) -> None:
    """Add one. Its password is asked for, or read from standard input."""
    from epitope.store.accounts import Role

    _accounts(state).add(name, Role(role), _password())
    say(f"Added the {role} {name}.")


@app.command("list")
def list_all(state: StateFolder = None) -> None:
    """List them, with their roles."""
    for line in [f"{each.role:8} {each.name}" for each in _accounts(state).every()] or ["No accounts."]:
        say(line)


@app.command()
def password(name: Name, state: StateFolder = None) -> None:
    """Set a new password. This ends its logins and revokes its tokens."""
    _accounts(state).set_password(name, _password())
    say("Changed.")


@app.command()
def token(
    name: Name,
    days: Annotated[int, typer.Option(min=1, max=3650, help="Expire after this many days.")] = 90,
    state: StateFolder = None,
) -> None:
    """Print a new token for the JSON API, with the account's role."""
    say(_accounts(state).new_token(name, timedelta(days=days), "new API token"))


@app.command()
def remove(name: Name, state: StateFolder = None) -> None:
    """Remove one. Its acts stay in the audit trail."""
    _accounts(state).remove(name)
    say("Removed.")
