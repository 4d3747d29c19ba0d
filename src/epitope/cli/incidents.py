"""The commands that show incidents and take verdicts on them."""

import json
from pathlib import Path
from typing import Annotated

import typer

import epitope
from epitope.cli.console import say, show
from epitope.cli.options import AsJson, StateFolder, id_of
from epitope.errors import EpitopeError
from epitope.wording import counted

IncidentId = Annotated[str, id_of("incident")]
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

    kept = epitope.State(state)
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
    elif found := kept.incidents(everything):
        show(terminal.incident_list(found, MOST_SHOWN))
    else:
        say("No incidents." if everything else "No open incidents.")


def confirm(incident_id: IncidentId, state: StateFolder = None) -> None:
    """Say that an incident is real, and learn a signature."""
    from epitope.outputs import terminal

    signatures = epitope.State(state).confirm(incident_id)
    say(
        "Confirmed."
        if signatures
        else "Confirmed. No signature was learned: taken one by one, its flows look ordinary."
    )
    for signature in signatures:
        show("", terminal.signature_details(signature))


def dismiss(incident_id: IncidentId, state: StateFolder = None) -> None:
    """Say that an incident is harmless."""
    retired = epitope.State(state).dismiss(incident_id)
    say("Dismissed. Its flows now count as normal.")
    for signature in retired:
        say(f"Retired {signature.id}.")
