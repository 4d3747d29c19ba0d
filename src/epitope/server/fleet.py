"""The fleet, in the console and the JSON API."""

from dataclasses import asdict
from datetime import UTC, datetime

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from epitope.fleet import approvals
from epitope.fleet.hub import RECENT_INCIDENTS, Hub
from epitope.server.access import Analyst, Viewer
from epitope.server.decisions import MOST_LISTED, Why
from epitope.server.rendering import render
from epitope.server.shapes import Json, Outcome
from epitope.wording import listed

router = APIRouter(tags=["Fleet"])


@router.get("/fleet", include_in_schema=False)
def page(visitor: Viewer, sensor: str | None = None) -> HTMLResponse:
    hub = Hub(visitor.state)
    return render(
        "fleet.html",
        visitor,
        sensors=hub.sensors(),
        chosen=sensor,
        requests=approvals.waiting(visitor.state, sensor),
        most_requests=approvals.MOST_SHOWN,
        actors=hub.shared_actors()[:MOST_LISTED],
        recent=RECENT_INCIDENTS,
        now=datetime.now(UTC),
    )


@router.get("/api/fleet")
def fleet(visitor: Viewer, sensor: str | None = None) -> Json:
    """The sensors, the oldest requests of all or of one, and the actors that several have seen."""
    hub = Hub(visitor.state)
    return {
        "sensors": list(map(asdict, hub.sensors())),
        "requests": list(map(asdict, approvals.waiting(visitor.state, sensor))),
        "actors": list(map(asdict, hub.shared_actors())),
    }


@router.post("/api/fleet/requests/{request_id}/approve")
def approve(visitor: Analyst, request_id: str, why: Why) -> Outcome:
    """Let a sensor's verdict or retirement take effect on the whole fleet."""
    retires = approvals.approve(visitor.state, request_id, why).retires
    return Outcome(message=f"Approved. That retires {listed(retires)}." if retires else "Approved.")


@router.post("/api/fleet/requests/{request_id}/reject")
def reject(visitor: Analyst, request_id: str, why: Why) -> Outcome:
    """Leave it to stand on that sensor alone."""
    return Outcome(message=f"Rejected. It stands on {approvals.reject(visitor.state, request_id, why).sensor} alone.")


@router.post("/api/fleet/sensors/{name}/revoke")
def revoke(visitor: Analyst, name: str, why: Why) -> Outcome:
    """End a sensor's key. It needs a new invitation to come back."""
    Hub(visitor.state).revoke(name, why)
    return Outcome(message=f"Revoked {name}.")
