"""Joining a fleet, and leaving it."""

import base64
import re
from pathlib import Path

from epitope.api.state import State
from epitope.errors import EpitopeError
from epitope.files import naming_errors
from epitope.fleet.identity import FOLDER
from epitope.fleet.link import Enrolment, linked
from epitope.fleet.messages import Invitation, Welcome, parsed
from epitope.fleet.pulling import forget_bundle
from epitope.fleet.pushing import queue_everything
from epitope.fleet.sensor import ENROLMENT_FILE, is_enrolled
from epitope.store import audit, outbox
from epitope.store.audit import Act
from epitope.store.database import transaction
from epitope.store.private import write_private


def enrolment_of(state: State) -> Enrolment:
    if not is_enrolled(state):
        raise EpitopeError(f"{state.folder}: not enrolled with a hub; `epitope fleet enrol` does that")
    with naming_errors(path := state.folder / ENROLMENT_FILE):
        return parsed(Enrolment, path.read_bytes(), str(path))


def _invitation(token: str) -> Invitation:
    try:
        return Invitation.model_validate_json(base64.urlsafe_b64decode("".join(token.split())))
    except ValueError:
        raise EpitopeError("that is not a whole token from `epitope fleet invite`") from None


def enrol(state: State, url: str, token: str, authority: Path | None = None) -> str:
    """Returns the sensor's name. All that the state holds already is queued for the hub."""
    if not re.fullmatch(r"https://[A-Za-z0-9_.:\[\]-]+/?", url):
        raise EpitopeError(f"{url}: a hub's address looks like https://HOST:PORT")
    if is_enrolled(state):
        raise EpitopeError(f"{state.folder}: it is enrolled already; `epitope fleet leave` ends that")
    if (state.folder / FOLDER).exists():
        raise EpitopeError(f"{state.folder}: it is a hub, so it cannot be a sensor of one")
    invitation = _invitation(token)
    state.changes()  # a state that cannot be opened must not use the token up
    invited = Enrolment(
        url=url.rstrip("/"),
        name="",
        key=invitation.secret,
        hub_key=invitation.hub_key,
        pinned=invitation.certificate,
        authority=str(authority.resolve()) if authority and not invitation.certificate else "",
    )
    with linked(invited) as link:
        welcome = parsed(Welcome, link.ask("enrol", b""), "the hub's answer")
    with transaction(state.folder) as db:
        forget_bundle(db)
        queue_everything(db)
        audit.note(db, Act(state.who, f"with {invited.url}"), "sensor", welcome.name, ("", "enrolled"))
    enrolment = invited.model_copy(update=welcome.model_dump())
    write_private(state.folder / ENROLMENT_FILE, enrolment.model_dump_json().encode())
    return welcome.name


def leave(state: State) -> None:
    """What the hub has sent stays."""
    if not is_enrolled(state):
        raise EpitopeError(f"{state.folder}: not enrolled with a hub")
    with naming_errors(path := state.folder / ENROLMENT_FILE):
        path.unlink()
    with transaction(state.folder) as db:
        outbox.reset(db, is_open=False)
        audit.note(db, Act(state.who), "state", "fleet", ("", "left"))
