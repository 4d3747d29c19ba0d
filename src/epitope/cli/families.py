"""`epitope families`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

import epitope
from epitope.cli.console import say, show
from epitope.cli.options import AsJson, StateFolder

app = typer.Typer(help="The families into which confirmed attacks fall.", no_args_is_help=True)


@app.command("list")
def list_all(as_json: AsJson = False, state: StateFolder = None) -> None:
    """List them, with the features that set each apart."""
    from epitope.outputs.terminal import table

    families = epitope.State(state).families()
    rows = [(each.name, each.standing, len(each.incidents), ", ".join(each.features)) for each in families]
    if as_json:
        print(json.dumps(list(map(asdict, families)), indent=2))
    else:
        show(table(("Family", "Standing", "Incidents", "Set apart by"), rows) if rows else "No confirmed attacks yet.")


@app.command()
def name(
    family: Annotated[str, typer.Argument(help="Its name now, such as 'new attack 1'.")],
    new_name: str,
    state: StateFolder = None,
) -> None:
    """Give one a name, which its signatures take too."""
    say(f"{family} is now {epitope.State(state).name_family(family, new_name).name}.")
