"""Checking a bundle, and taking it in. Every step can be done twice, so the version is noted last."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy import Connection

from epitope.api.signatures import adopt
from epitope.api.state import HUBS_MODEL, State
from epitope.detect.signatures import Signature, Standing
from epitope.errors import EpitopeError
from epitope.fleet.identity import verified
from epitope.fleet.link import Link
from epitope.fleet.messages import LARGEST_BUNDLE, LARGEST_MODEL, Bundle, parsed
from epitope.fleet.signatures import received_signature
from epitope.healing.validate import LEAST_TEST_FLOWS
from epitope.incidents.terms import Status
from epitope.store import incidents
from epitope.store.database import reading, transaction
from epitope.store.outbox import HUB
from epitope.store.rows import count_of, learned_content, put
from epitope.store.tables import counters, learned

HELD_VERSION, HELD_BUNDLE = "bundle held", "bundle"
WITHDRAWN = "the hub withdrew it"
log = logging.getLogger(__name__)


def held_version(db: Connection) -> int:
    return count_of(db, HELD_VERSION)


def forget_bundle(db: Connection) -> None:
    put(db, counters, name=HELD_VERSION, count=0)


def _offered(bundle: Bundle | None) -> Iterator[Signature]:
    for table in bundle.signatures if bundle else ():
        try:
            yield received_signature(table, HUB)
        except EpitopeError as error:  # as from a newer release
            log.warning("in the hub's bundle, %s", error)


def _is_hubs_doing(state: State, subject: str) -> bool:
    return [each.who for each in state.audit(subject, most=1)] == [HUB]


def _follow_verdicts(state: State, bundle: Bundle) -> None:
    with reading(state.folder) as db:
        found = list(incidents.with_ids(db, bundle.verdicts))
    verdicts = {Status.CONFIRMED: state.confirm, Status.DISMISSED: state.dismiss, Status.OPEN: state.reopen}
    for incident in found:
        if (status := bundle.verdicts[incident.id]) != incident.status:
            verdicts[status](incident.id, "decided at the hub")


def _follow_signatures(state: State, bundle: Bundle, earlier: Bundle | None) -> None:
    """Only what has changed at the hub is acted on, so that a decision made here stands."""
    offered, before = {each.id: each for each in _offered(bundle)}, {each.id for each in _offered(earlier)}
    withdrawn = (before - offered.keys()) | (set(bundle.retired) - set(earlier.retired if earlier else ()))
    here = {each.id: each for each in state.signatures(everything=True)}
    for name in sorted(withdrawn & here.keys()):
        state.retire(name, WITHDRAWN)
    untested = []
    for name, signature in offered.items():
        own = here.get(name)
        if own and own.standing == Standing.RETIRED and name not in before and _is_hubs_doing(state, name):
            own = state.set_standing(name, Standing.CANDIDATE, "the hub restored it")
        if not own or name not in before or own.validation.benign_flows < LEAST_TEST_FLOWS:
            untested.append(replace(own, standing=Standing.CANDIDATE) if own else signature)
    if untested:
        adopt(untested, state, "it came from the hub")


def _follow_suppressions(state: State, bundle: Bundle) -> None:
    """This sensor's own are left alone."""
    here, offered = {each.id: each for each in state.suppressions()}, {each.id: each for each in bundle.suppressions}
    for name in here.keys() - offered.keys():
        if _is_hubs_doing(state, name):
            state.unsuppress(name, WITHDRAWN)
    known = {None, *(each.id for each in state.signatures(everything=True))}
    for name, each in offered.items():
        if each.signature in known and (name not in here or (here[name] != each and _is_hubs_doing(state, name))):
            state.suppress(each)


def _fetched_model(link: Link, digest: str) -> bytes:
    from epitope.designs.trained import TrainedDesign
    from epitope.models.storage import from_bytes

    content = link.ask("model", largest=LARGEST_MODEL)
    if hashlib.sha256(content).hexdigest() != digest:
        raise EpitopeError("the hub's model was refused: it is not the one that the bundle names")
    try:
        from_bytes(content, "the hub's model", TrainedDesign)
    except EpitopeError as error:  # fetching it again would not help, and must not hold up later bundles
        log.warning("%s", error)
        return b""
    return content


def pull(state: State, link: Link) -> None:
    with reading(state.folder) as db:
        held, last = held_version(db), learned_content(db, HELD_BUNDLE)
    content = verified(link.ask(f"bundle?since={held}", largest=LARGEST_BUNDLE), link.enrolment.hub_key)
    bundle, earlier = parsed(Bundle, content, "the bundle"), parsed(Bundle, last, "the last bundle") if last else None
    if bundle.version <= held:
        raise EpitopeError(f"a bundle was refused: its version, {bundle.version}, is no newer than {held}")
    if bundle.sensor != link.enrolment.name or bundle.since > held:
        raise EpitopeError("a bundle was refused: it was made for another sensor")
    state = state.acting_as(HUB)
    _follow_verdicts(state, bundle)
    _follow_signatures(state, bundle, earlier)
    _follow_suppressions(state, bundle)
    is_new_model = bundle.model != (earlier and earlier.model)
    model = _fetched_model(link, bundle.model) if is_new_model and bundle.model else b""
    with transaction(state.folder) as db:
        if is_new_model:
            put(db, learned, name=HUBS_MODEL, content=model)
        put(db, learned, name=HELD_BUNDLE, content=content)
        put(db, counters, name=HELD_VERSION, count=bundle.version)
