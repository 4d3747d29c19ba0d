"""The half of the JSON API that any account may use."""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from epitope.api.blocklist import blocklist
from epitope.server.access import Viewer
from epitope.server.shapes import EntryNumber, IncidentPage, Json, Wanted, suppression_json
from epitope.store.audit import Entry

MATCHES_SHOWN = 10
router = APIRouter(prefix="/api", tags=["Reading"])


@router.get("/incidents")
def incidents(visitor: Viewer, query: Wanted) -> IncidentPage:
    """A page of incidents."""
    page = visitor.state.find(query)
    return IncidentPage(incidents=[each.to_json() for each in page.incidents], next=page.next)


@router.get("/incidents/{incident_id}")
def incident(visitor: Viewer, incident_id: str) -> Json:
    """One incident."""
    return visitor.state.incident(incident_id).to_json()


@router.get("/incidents/{incident_id}/flows")
def flows(visitor: Viewer, incident_id: str) -> list[Json]:
    """The stored sample of its flows."""
    return json.loads(visitor.state.flows(visitor.state.incident(incident_id)).write_json())


@router.get("/incidents/{incident_id}/packets", response_class=FileResponse)
def packets(visitor: Viewer, incident_id: str) -> FileResponse:
    """Its packets as pcapng, while the scanned captures are still there."""
    name = visitor.state.incident(incident_id).id
    folder = tempfile.TemporaryDirectory()  # it also goes when it is collected, should copying or sending fail
    path = Path(folder.name) / "packets"
    visitor.state.extract(name, path)
    tidy = BackgroundTask(folder.cleanup)
    return FileResponse(path, media_type="application/x-pcapng", filename=f"{name}.pcapng", background=tidy)


@router.get("/incidents/{incident_id}/preview")
def preview(visitor: Viewer, incident_id: str) -> list[Json]:
    """The signatures that confirming it would give, and the benign flows that each matches. Nothing is stored."""
    return [
        {
            "signature": each.signature.to_json(),
            "in_words": list(map(str, each.signature.conditions)),
            "is_new": each.is_new,
            "benign_matches": len(each.benign_matches),
            "benign_examples": json.loads(each.benign_matches.head(MATCHES_SHOWN).write_json()),
        }
        for each in visitor.state.preview(incident_id)
    ]


@router.get("/signatures")
def signatures(visitor: Viewer) -> list[Json]:
    """Every signature, retired ones too."""
    return [each.to_json() for each in visitor.state.signatures(everything=True)]


@router.get("/signatures/{signature_id}")
def signature(visitor: Viewer, signature_id: str) -> Json:
    """One signature."""
    return visitor.state.signature(signature_id).to_json()


@router.get("/suppressions")
def suppressions(visitor: Viewer) -> list[Json]:
    """Every suppression, with its hits."""
    return list(map(suppression_json, visitor.state.suppressions()))


@router.get("/audit")
def audit(visitor: Viewer, subject: str | None = None, before: EntryNumber = None) -> list[Entry]:
    """The latest 100 entries of the audit trail, for one id or for all."""
    return visitor.state.audit(subject, before)


@router.get("/overview")
def overview(visitor: Viewer) -> Json:
    """Counts of incidents, each stage's count by day, and sensor health."""
    state = visitor.state
    return asdict(state.totals()) | {"days": state.days(), "sensors": state.health()}


@router.get("/blocklist")
def attackers(visitor: Viewer) -> Json:
    """The attackers of confirmed incidents, and those left out."""
    found = blocklist(visitor.state)
    return {"addresses": list(map(str, found.addresses)), "left_out": found.left_out}


@router.get("/changes")
def changes(visitor: Viewer) -> int:
    """A number that grows whenever the state changes."""
    return visitor.state.changes()


@router.get("/openapi.json")
def openapi(visitor: Viewer, request: Request) -> Json:
    """This API, as an OpenAPI document."""
    return request.app.openapi()
