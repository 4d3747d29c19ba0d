"""Turning templates into pages."""

from dataclasses import asdict
from typing import Any
from urllib.parse import urlencode

from fastapi.responses import HTMLResponse

from epitope.detect.signatures import Standing
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity, Stage
from epitope.outputs.html import flow_rows, templates
from epitope.server.access import Visitor
from epitope.store.queue import Order, Query, View


def _query_string(query: Query, **changed: Any) -> str:
    """For a link to the first page of a changed query, unless `after` is among the changes."""
    usual, fields = asdict(Query()), asdict(query) | {"after": ""} | changed
    return "?" + urlencode({name: value for name, value in fields.items() if value != usual[name]})


def _narrowest_suppression(incident: Incident) -> dict[str, str] | None:
    """Its kind, from its one actor or else against its one target. With many of both, no scope is a safe guess."""
    sides = (incident.actors, incident.actor_count), (incident.targets, incident.target_count)
    if host := next((hosts[0] for hosts, count in sides if count == 1), None):
        return {"reason": f"Expected, like incident {incident.id}", "kind": incident.kind, "network": host}
    return None


_TEMPLATES = templates("epitope.server")
_TEMPLATES.globals |= {each.__name__: each for each in (Kind, Order, Severity, Stage, Standing, View)}
_TEMPLATES.filters |= {"changed": _query_string, "suppression": _narrowest_suppression, "flow_rows": flow_rows}


def render(template: str, visitor: Visitor | None, status: int = 200, **values: Any) -> HTMLResponse:
    return HTMLResponse(_TEMPLATES.get_template(template).render(visitor=visitor, **values), status)
