"""`epitope signatures`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import epitope
from epitope.cli.console import complain, say, show
from epitope.cli.incidents import Reason
from epitope.cli.options import AsJson, StateFolder, id_of
from epitope.files import write_file

MOST_IN_FULL = 5
Benign = Annotated[
    list[Path] | None, typer.Option(metavar="INPUT", help="Ordinary traffic or rows. Default: the state's benign pool.")
]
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


def _show_new(signatures: "list[epitope.Signature]", otherwise: str) -> None:
    from epitope.outputs import terminal

    if len(signatures) > MOST_IN_FULL:
        show(terminal.signature_list(signatures))
    else:
        show(
            *(part for each in signatures for part in (terminal.signature_details(each), ""))
            if signatures
            else [otherwise]
        )


@app.command()
def learn(
    attack: Annotated[list[Path], typer.Option(metavar="INPUT", help="Traffic or table rows, all of one attack.")],
    benign: Benign = None,
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="What to call the attack.")] = None,
    state: StateFolder = None,
) -> None:
    """Learn signatures from a sample of an attack."""
    learned = epitope.learn_signatures(attack, epitope.State(state), benign, name)
    _show_new(learned, "No signature was learned: the sample looks ordinary, or active signatures match it already.")


@app.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(help="A signature file, or a model with C5.0 rules.")],
    benign: Benign = None,
    preview: Annotated[bool, typer.Option("--preview", help="List what the file holds, and store nothing.")] = False,
    state: StateFolder = None,
) -> None:
    """Add signatures from a file. Each is tested on your benign flows first."""
    from epitope.api.signatures import read_signatures
    from epitope.outputs import terminal

    if preview:
        show(terminal.signature_list(read_signatures(file)))
    else:
        _show_new(epitope.import_signatures(file, epitope.State(state), benign), "The state has them all already.")


@app.command()
def export(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Default: all active ones.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: standard output.")] = None,
    suricata: Annotated[bool, typer.Option("--suricata", help="Write Suricata rules.")] = False,
    beside: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="Your own rules, whose sids must not be taken.")
    ] = None,
    state: StateFolder = None,
) -> None:
    """Write signatures as a file for another Epitope, or as Suricata rules."""
    text, refusals = epitope.export_signatures(epitope.State(state), ids or (), suricata, beside or ())
    for refusal in refusals:
        complain(f"left out {refusal}")
    if out:
        write_file(out, text)
    else:
        print(text, end="")
