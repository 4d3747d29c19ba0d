"""`epitope fleet`."""

import time
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

import epitope
from epitope.cli.accounts import secret
from epitope.cli.console import say
from epitope.cli.options import StateFolder
from epitope.wording import counted, listed

app = typer.Typer(help="Share incidents and signatures between sensors, through a hub.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(metavar="NAME", help="The sensor's name.")]
RequestId = Annotated[str, typer.Argument(metavar="ID", help="As `fleet requests` prints it.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="For the audit trail.")]


@app.command()
def invite(
    name: Name,
    hours: Annotated[int, typer.Option(min=1, max=720, help="Expire after this many hours.")] = 24,
    state: StateFolder = None,
) -> None:
    """At the hub: print a token that enrols one sensor."""
    from epitope.fleet.hub import Hub

    say(Hub(epitope.State(state)).invite(name, timedelta(hours=hours)))


@app.command("list")
def list_all(state: StateFolder = None) -> None:
    """At the hub: list the sensors."""
    from epitope.fleet.hub import Hub

    for line in [f"{each.standing:10} {each.name}" for each in Hub(epitope.State(state)).sensors()] or ["No sensors."]:
        say(line)


@app.command()
def revoke(name: Name, reason: Reason = "", state: StateFolder = None) -> None:
    """At the hub: end a sensor's key."""
    from epitope.fleet.hub import Hub

    Hub(epitope.State(state)).revoke(name, reason)
    say("Revoked.")


@app.command()
def requests(state: StateFolder = None) -> None:
    """At the hub: list the oldest verdicts and retirements that wait for approval."""
    from epitope.fleet.approvals import waiting

    found = waiting(epitope.State(state))
    for each in found:
        retires = listed(each.retires, most=len(each.retires)) or "nothing"
        say(f"{each.id}  retires {retires}; {each.sensor} asks to {each.verb} the {each.topic} {each.title}")
    if not found:
        say("Nothing is waiting.")


@app.command()
def approve(request: RequestId, reason: Reason = "", state: StateFolder = None) -> None:
    """At the hub: let a request take effect on the whole fleet."""
    from epitope.fleet import approvals

    approvals.approve(epitope.State(state), request, reason)
    say("Approved.")


@app.command()
def reject(request: RequestId, reason: Reason = "", state: StateFolder = None) -> None:
    """At the hub: leave a request to stand on its own sensor alone."""
    from epitope.fleet import approvals

    approvals.reject(epitope.State(state), request, reason)
    say("Rejected.")


@app.command()
def enrol(
    url: Annotated[str, typer.Argument(metavar="URL", help="The hub, as https://HOST:PORT.")],
    authority: Annotated[
        Path | None, typer.Option("--ca", metavar="FILE", help="Who vouches for the hub's --tls-cert, in PEM.")
    ] = None,
    state: StateFolder = None,
) -> None:
    """At a sensor: join a fleet. The token is asked for, or read from standard input."""
    from epitope.fleet import enrolment

    say(f"Enrolled as {enrolment.enrol(epitope.State(state), url, secret('Token'), authority)}.")


@app.command()
def sync(
    every: Annotated[
        float | None, typer.Option(min=0.1, max=86400, metavar="SECONDS", help="Go on, with this long between rounds.")
    ] = None,
    state: StateFolder = None,
) -> None:
    """At a sensor: send the outbox to the hub, and take in its latest bundle."""
    from epitope.fleet import enrolment, sensor

    kept = epitope.State(state)
    enrolment.enrolment_of(kept)
    while every:
        sensor.sync(kept)
        time.sleep(every)
    say(f"Done, with {counted(sensor.exchange(kept), 'entry', 'entries')} left in the outbox.")


@app.command()
def leave(state: StateFolder = None) -> None:
    """At a sensor: forget the hub and the key."""
    from epitope.fleet import enrolment

    enrolment.leave(epitope.State(state))
    say("Left. Revoke this sensor at the hub too.")
