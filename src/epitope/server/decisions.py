"""The half of the JSON API that changes the state, for analysts."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Depends

from epitope.detect.signatures import Signature
from epitope.incidents.suppression import Suppression
from epitope.server.access import Analyst
from epitope.server.shapes import Call, NewSuppression, Outcome, Reason
from epitope.wording import counted

MOST_LISTED = 50
router = APIRouter(prefix="/api", tags=["Deciding"])


def _reason(body: Reason | None = None) -> str:
    return body.reason if body else ""


Why = Annotated[str, Depends(_reason)]


def _outcome(done: str, signatures: Sequence[Signature], undo: str | None) -> Outcome:
    return Outcome(
        message=" ".join([*filter(None, [done]), *(f"{each.id} is {each.standing}." for each in signatures)]),
        undo=Call(path=f"/api/{undo}") if undo else None,
        signatures=[each.to_json() for each in signatures],
    )


@router.post("/incidents/{incident_id}/confirm")
def confirm(visitor: Analyst, incident_id: str, why: Why) -> Outcome:
    """Say that it is real, and learn signatures from it."""
    name = visitor.state.incident(incident_id).id
    learned = visitor.state.confirm(name, why)
    done = "Confirmed." if learned else "Confirmed. No signature sets its flows apart."
    return _outcome(done, learned, f"incidents/{name}/reopen")


@router.post("/incidents/{incident_id}/dismiss")
def dismiss(visitor: Analyst, incident_id: str, why: Why) -> Outcome:
    """Say that it is harmless, and learn its flows as normal."""
    name = visitor.state.incident(incident_id).id
    retired = visitor.state.dismiss(name, why)
    return _outcome("Dismissed. Its flows now count as normal.", retired, f"incidents/{name}/reopen")


@router.post("/incidents/{incident_id}/reopen")
def reopen(visitor: Analyst, incident_id: str, why: Why) -> Outcome:
    """Withdraw its verdict, and what was learned from that."""
    return _outcome("Reopened.", visitor.state.reopen(incident_id, why), None)


@router.post("/signatures/{signature_id}/approve")
def approve(visitor: Analyst, signature_id: str, why: Why) -> Outcome:
    """Make it active, whatever its validation said."""
    return _moved(visitor.state.signature(signature_id), visitor.state.approve(signature_id, why))


@router.post("/signatures/{signature_id}/retire")
def retire(visitor: Analyst, signature_id: str, why: Why) -> Outcome:
    """Stop using it."""
    return _moved(visitor.state.signature(signature_id), visitor.state.retire(signature_id, why))


@router.post("/signatures/{signature_id}/rollback")
def rollback(visitor: Analyst, signature_id: str, why: Why) -> Outcome:
    """Return it to its previous standing."""
    return _moved(visitor.state.signature(signature_id), visitor.state.rollback(signature_id, why))


def _moved(before: Signature, after: Signature) -> Outcome:
    return _outcome("", [after], f"signatures/{after.id}/rollback" if before.standing != after.standing else None)


@router.post("/suppressions")
def suppress(visitor: Analyst, new: NewSuppression) -> Outcome:
    """Silence incidents that match everything given; or, as a preview, only list the stored ones."""
    state, expires = visitor.state, datetime.now(UTC) + timedelta(days=new.days) if new.days else None
    signature = state.signature(new.signature).id if new.signature else None
    suppression = Suppression(new.reason, new.kind, signature, new.network, new.domain, expires)
    is_new = not new.preview and suppression.id not in [each.id for each in state.suppressions()]
    matched = state.suppress(suppression, new.preview)
    done = "It would silence" if new.preview else f"Suppressed {suppression.scope}. That silences"
    return Outcome(
        message=f"{done} {counted(len(matched), 'stored incident')}.",
        undo=Call(method="DELETE", path=f"/api/suppressions/{suppression.id}") if is_new else None,
        incidents=[each.to_json() for each in matched[:MOST_LISTED]],
    )


@router.delete("/suppressions/{suppression_id}")
def unsuppress(visitor: Analyst, suppression_id: str, why: Why) -> Outcome:
    """Remove a suppression."""
    visitor.state.unsuppress(suppression_id, why)
    return Outcome(message="The suppression was removed.")
