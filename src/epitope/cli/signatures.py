"""`epitope signatures`."""

import json
from typing import Annotated

import typer

import epitope
from epitope.cli.console import say, show
from epitope.cli.incidents import Reason
from epitope.cli.options import AsJson, StateFolder, id_of

app = typer.Typer(help="The signatures learned from confirmed incidents.", no_args_is_help=True)
SignatureId = Annotated[str, id_of("signature")]


@app.command("list")
def list_all(as_json: AsJson = False, state: StateFolder = None) -> None:
    """List those that are not retired."""
    from epitope.outputs import terminal

    signatures = epitope.State(state).signatures()
    if as_json:
        print(json.dumps([signature.to_json() for signature in signatures], indent=2))
    else:
        show(
            terminal.signature_list(signatures) if signatures else "No signatures yet. `epitope confirm ID` learns one."
        )


@app.command("show")
def show_one(signature_id: SignatureId, state: StateFolder = None) -> None:
    """Show one, with its evidence."""
    from epitope.outputs import terminal

    show(terminal.signature_details(epitope.State(state).signature(signature_id)))


@app.command()
def approve(signature_id: SignatureId, reason: Reason = "", state: StateFolder = None) -> None:
    """Make one active, whatever its validation said."""
    say(f"{epitope.State(state).approve(signature_id, reason).id} is now active.")


@app.command()
def retire(signature_id: SignatureId, reason: Reason = "", state: StateFolder = None) -> None:
    """Stop using one."""
    say(f"Retired {epitope.State(state).retire(signature_id, reason).id}.")


@app.command()
def rollback(signature_id: SignatureId, reason: Reason = "", state: StateFolder = None) -> None:
    """Return one to its previous standing."""
    signature = epitope.State(state).rollback(signature_id, reason)
    say(f"{signature.id} is {signature.standing} again.")
