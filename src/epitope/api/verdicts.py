"""What a verdict on an incident teaches, and what withdrawing it takes back."""

from dataclasses import replace

from sqlalchemy import Connection

from epitope.api.lessons import lesson_of, retrain
from epitope.detect.signatures import Signature, Standing
from epitope.errors import EpitopeError
from epitope.healing.cover import LEAST_NEW
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Status
from epitope.store import families, incidents, normal, queue, signatures
from epitope.store.audit import Act

DISMISSAL = "was dismissed"


def _raised(incident: Incident, signature: Signature) -> bool:
    return incident.kind == Kind.LEARNED and signature.id in incident.signatures


def _retire(db: Connection, doomed: list[Signature], act: Act) -> list[Signature]:
    return [signatures.move(db, each, Standing.RETIRED, act) for each in doomed if each.standing != Standing.RETIRED]


def _learned_from(db: Connection, incident: Incident) -> list[Signature]:
    return [each for each in signatures.every(db) if each.learned_from == incident.id]


def _deserves_restoring(db: Connection, signature: Signature) -> bool:
    """A dismissal retired it, no dismissal of its incidents still stands, and its own source is still confirmed."""
    if signature.standing != Standing.RETIRED or not signature.note.endswith(DISMISSAL):
        return False
    if queue.find(db, queue.Query(queue.View.DISMISSED, signature.id, kind=Kind.LEARNED, limit=1)).incidents:
        return False
    return all(source.status == Status.CONFIRMED for source in incidents.with_ids(db, [signature.learned_from]))


def _decide(db: Connection, incident: Incident, status: Status, act: Act) -> list[Signature]:
    """Returns the signatures restored, if this withdraws a dismissal."""
    earlier = incident.status
    incidents.set_status(db, incident, status, act)
    normal.follow_verdict(db, incident, earlier)
    if status != Status.CONFIRMED:
        families.leave(db, incident.id)
        retrain(db, Act(act.who, f"incident {incident.id} is {status}"))
    if earlier != Status.DISMISSED or status == Status.DISMISSED:
        return []
    withdrawal = Act(act.who, f"the dismissal of incident {incident.id} was withdrawn")
    return [
        signatures.roll_back(db, each, withdrawal)
        for each in signatures.every(db)
        if _raised(incident, each) and _deserves_restoring(db, each)
    ]


def confirm(db: Connection, incident: Incident, act: Act) -> list[Signature]:
    _decide(db, incident, Status.CONFIRMED, act)
    lesson = lesson_of(db, incident)
    learned = lesson.signatures
    lesson.file_family(db)
    if not lesson.covering():
        superseded = [each for each in _learned_from(db, incident) if each.id not in {new.id for new in learned}]
        _retire(db, superseded, Act(act.who, "its incident was confirmed again"))
    learning = Act(act.who, f"incident {incident.id} was confirmed")
    retrain(db, learning)
    return [each if each.id in lesson.active else signatures.save(db, each, learning) for each in learned]


def refuted_by(incident: Incident, stored: list[Signature]) -> list[Signature]:
    """Those that dismissing it retires."""
    return [each for each in stored if each.learned_from == incident.id or _raised(incident, each)]


def _relies_on(db: Connection, incident: Incident, signature: Signature) -> bool:
    """Confirming an incident teaches nothing that an active signature matches already."""
    if signature.id in incident.signatures:
        return True
    rows = incidents.calls_of(db, incident) if incident.is_of_host else incidents.flows_of(db, incident)
    if not signature.fits(rows, "calls" if incident.is_of_host else "flows"):
        return False
    return len(rows.filter(signature.matches())) > LEAST_NEW[signature.subject] * len(rows)


def _hand_over(db: Connection, signature: Signature, act: Act) -> None:
    """To another confirmed incident that relies on it, if there is one."""
    confirmed = incidents.on_shelf(db, Status.CONFIRMED)
    if heir := next((each for each in confirmed if _relies_on(db, each, signature)), None):
        signatures.save(db, replace(signature, learned_from=heir.id), act)


def dismiss(db: Connection, incident: Incident, act: Act) -> list[Signature]:
    _decide(db, incident, Status.DISMISSED, act)
    return _retire(db, refuted_by(incident, signatures.every(db)), Act(act.who, f"incident {incident.id} {DISMISSAL}"))


def reopen(db: Connection, incident: Incident, act: Act) -> list[Signature]:
    if incident.status == Status.OPEN:
        raise EpitopeError(f"{incident.id}: it is open, so there is no verdict to withdraw")
    restored = _decide(db, incident, Status.OPEN, act)
    withdrawal = Act(act.who, f"the confirmation of incident {incident.id} was withdrawn")
    for each in _learned_from(db, incident):
        if each.standing == Standing.ACTIVE:
            _hand_over(db, each, withdrawal)
    return restored + _retire(db, _learned_from(db, incident), withdrawal)
