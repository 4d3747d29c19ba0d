"""One round of a sensor's talk with its hub. For a state that is not enrolled, nothing more is imported."""

import fcntl
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from epitope.errors import EpitopeError
from epitope.files import naming_errors

if TYPE_CHECKING:
    from epitope.api.state import State

ENROLMENT_FILE = "enrolment.json"
MOST_PUSHES = 20  # in a round, after the first
log = logging.getLogger(__name__)
_troubles: dict[Path, str] = {}


def is_enrolled(state: "State") -> bool:
    return os.path.exists(state.folder / ENROLMENT_FILE)  # noqa: PTH110 (Path.exists can raise)


def exchange(state: "State") -> int:
    """Push the outbox, and take in any new bundle. Returns how many entries are left for later rounds."""
    from epitope.fleet.enrolment import enrolment_of
    from epitope.fleet.link import linked
    from epitope.fleet.pulling import held_version, pull
    from epitope.fleet.pushing import push
    from epitope.store.database import reading

    enrolment, path = enrolment_of(state), state.folder / ENROLMENT_FILE
    with naming_errors(path), path.open("rb") as lock, linked(enrolment) as link:
        fcntl.flock(lock, fcntl.LOCK_EX)  # or a slow round could put an older bundle over a newer one
        receipt, waiting = push(state.folder, link)
        with reading(state.folder) as db:
            is_behind = receipt.bundle != held_version(db)
        try:
            if is_behind:  # before any backlog, so that immunity does not wait for it
                pull(state, link)
        finally:
            for _ in range(MOST_PUSHES):
                if waiting:
                    waiting = push(state.folder, link)[1]
        return waiting


def sync(state: "State") -> None:
    """A round, if the state is enrolled. Trouble is logged once, and the outbox keeps what was not delivered."""
    if not is_enrolled(state):
        return
    try:
        exchange(state)
    except EpitopeError as error:
        if _troubles.get(state.folder) != str(error):
            log.warning("%s", error)
        _troubles[state.folder] = str(error)
    else:
        if _troubles.pop(state.folder, None):
            log.info("the hub is in reach again")
