"""The commands that show incidents and take verdicts on them."""

import json
from pathlib import Path
from typing import Annotated

import typer

import epitope
from epitope.cli.console import say, show
from epitope.cli.options import AsJson, StateFolder, id_of
from epitope.errors import EpitopeError
from epitope.wording import counted, moment

IncidentId = Annotated[str, id_of("incident")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the audit trail.")]
MOST_SHOWN = 50


def incidents(
    incident_id: Annotated[str | None, id_of("incident")] = None,
    pcap: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Copy the incident's packets to this pcapng file.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="List confirmed, dismissed and suppressed ones too.")
    ] = False,
    as_json: AsJson = False,
    state: StateFolder = None,
) -> None:
    """List the open incidents, or show one."""
    from epitope.outputs import terminal
    from epitope.store.queue import Query, View

    kept, view = epitope.State(state), View.ALL if everything else View.OPEN
    if pcap:
        if not incident_id:
            raise EpitopeError("--pcap needs an incident's id")
        say(f"Wrote {counted(kept.extract(incident_id, pcap), 'packet')} to {pcap}.")
    elif incident_id and as_json:
        print(json.dumps(kept.incident(incident_id).to_json(), indent=2))
    elif incident_id:
        incident = kept.incident(incident_id)
        show(terminal.incident_details(incident))
        say()
        say("Wireshark filter:")
        say(incident.traffic.wireshark())  # on one line, to be copied
    elif as_json:
        print(json.dumps([incident.to_json() for incident in kept.incidents(everything)], indent=2))
    elif found := kept.find(Query(view, limit=MOST_SHOWN)).incidents:
        show(terminal.incident_list(found, MOST_SHOWN))
        if (rest := kept.totals().views[view] - len(found)) > 0:
            say(f"... and {rest:,} more, none of them more severe.")
    else:
        say("No incidents." if everything else "No open incidents.")


def confirm(
    incident_id: IncidentId,
    preview: Annotated[bool, typer.Option("--preview", help="Only show what it would learn.")] = False,
    reason: Reason = "",
    state: StateFolder = None,
) -> None:
    """Say that an incident is real, and learn a signature."""
    from epitope.outputs import terminal

    kept = epitope.State(state)
    if preview:
        signatures = [each.signature for each in kept.preview(incident_id)]
        outcome = "A preview: nothing was stored."
    else:
        signatures, outcome = kept.confirm(incident_id, reason), "Confirmed."
    say(
        outcome
        if signatures
        else f"{outcome} No signature was learned: its flows look ordinary, or are matched or blocked."
    )
    for signature in signatures:
        show("", terminal.signature_details(signature))


def dismiss(incident_id: IncidentId, reason: Reason = "", state: StateFolder = None) -> None:
    """Say that an incident is harmless."""
    retired = epitope.State(state).dismiss(incident_id, reason)
    say("Dismissed. Its flows now count as normal.")
    for signature in retired:
        say(f"Retired {signature.id}.")


def reopen(incident_id: IncidentId, reason: Reason = "", state: StateFolder = None) -> None:
    """Withdraw a verdict, and what was learned from it."""
    changed = epitope.State(state).reopen(incident_id, reason)
    say("Reopened.")
    for signature in changed:
        say(f"{signature.id} is now {signature.standing}.")


def audit(
    subject: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A whole id or an account's name. Default: everything.")
    ] = None,
    most: Annotated[int, typer.Option(min=1, max=10**9, metavar="N", help="Show this many of the latest.")] = 50,
    state: StateFolder = None,
) -> None:
    """Show who changed what, when and why."""
    entries = epitope.State(state).audit(subject, most=most)
    for entry in reversed(entries):
        change = " to ".join(filter(None, (entry.before, entry.after)))
        say(f"{moment(entry.at)}  {entry.who}  {entry.topic} {entry.subject}: {change}  {entry.why}".rstrip())
    if not entries:
        say("No changes.")
