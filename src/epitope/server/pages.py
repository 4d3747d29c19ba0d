"""The console's pages."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from os.path import isfile

import polars as pl
from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from epitope.detect.signatures import Standing
from epitope.fleet.hub import sensors_of
from epitope.incidents.network import within
from epitope.incidents.terms import Stage
from epitope.outputs.html import timeline
from epitope.server.access import Viewer
from epitope.server.reads import MATCHES_SHOWN
from epitope.server.rendering import render
from epitope.server.shapes import EntryNumber, Wanted
from epitope.store.queue import Query, View

GLANCE = 5  # rows of a list that has a page of its own
FLOWS_SHOWN = 25
ROWS_SHOWN = 100
router = APIRouter(include_in_schema=False)


@router.get("/")
def overview(visitor: Viewer) -> HTMLResponse:
    state = visitor.state
    days = state.days()
    return render(
        "overview.html",
        visitor,
        totals=state.totals(),
        days=days,
        stages=sum((Counter(day.stages) for day in days), Counter[Stage]()),
        standings=Counter(each.standing for each in state.signatures()),
        sensors=state.health(),
        urgent=state.find(Query(limit=GLANCE)).incidents,
        now=datetime.now(UTC),
    )


@router.get("/incidents")
def queue(visitor: Viewer, query: Wanted) -> HTMLResponse:
    return render("queue.html", visitor, query=query, page=visitor.state.find(query), totals=visitor.state.totals())


@router.get("/incidents/{incident_id}")
def incident(visitor: Viewer, incident_id: str) -> HTMLResponse:
    state = visitor.state
    found = state.incident(incident_id)
    flows = state.flows(found)
    return render(
        "incident.html",
        visitor,
        incident=found,
        flows=flows,
        flows_shown=FLOWS_SHOWN,
        timeline=timeline(flows.select(bucket=pl.col("start").dt.epoch("s"), count=1).drop_nulls()),
        has_packets=bool(captures := state.captures(found)) and all(map(isfile, captures)),
        learned=[each for each in state.signatures() if each.learned_from == found.id],
        silencers=[each for each in state.suppressions(only_in_force=True) if each.matches(found)],
        history=state.audit(found.id),
    )


@router.get("/incidents/{incident_id}/proposal")
def proposal(visitor: Viewer, incident_id: str) -> HTMLResponse:
    """A part of the incident's page, fetched apart because learning takes a moment."""
    return render("proposal.html", visitor, proposals=visitor.state.preview(incident_id), most=MATCHES_SHOWN)


@router.get("/signatures")
def signatures(visitor: Viewer, standing: Standing | None = None, skip: EntryNumber = None) -> HTMLResponse:
    every = visitor.state.signatures(everything=True)
    chosen = [each for each in every if (each.standing == standing if standing else each.standing != Standing.RETIRED)]
    chosen.sort(key=lambda each: -each.hits)
    end = (skip or 0) + ROWS_SHOWN
    return render(
        "signatures.html",
        visitor,
        signatures=chosen[skip:end],
        next_skip=end if end < len(chosen) else None,
        standing=standing,
        standings=Counter(each.standing for each in every),
    )


@router.get("/signatures/{signature_id}")
def signature(visitor: Viewer, signature_id: str) -> HTMLResponse:
    state = visitor.state
    found = state.signature(signature_id)
    caught = state.find(Query(View.ALL, found.id, limit=GLANCE)).incidents if found.hits else []
    return render("signature.html", visitor, signature=found, history=state.audit(found.id), caught=caught)


@router.get("/hosts/{address}")
def host(visitor: Viewer, address: str, query: Wanted) -> HTMLResponse:
    settings = visitor.state.settings()
    page = visitor.state.find(replace(query, view=View.ALL, search=address))
    names = {each.names.get(address) for each in page.incidents} | {settings.assets.get(address)}
    return render(
        "host.html",
        visitor,
        address=address,
        names=sorted(filter(None, names)),
        sensors=sensors_of(page.incidents),
        is_home=within(address, settings.home_net),
        query=query,
        page=page,
    )


@router.get("/suppressions")
def suppressions(visitor: Viewer) -> HTMLResponse:
    return render("suppressions.html", visitor, suppressions=visitor.state.suppressions(), now=datetime.now(UTC))


@router.get("/audit")
def audit(visitor: Viewer, before: EntryNumber = None) -> HTMLResponse:
    return render("audit.html", visitor, entries=visitor.state.audit(before=before, most=ROWS_SHOWN))


@router.get("/upload")
def upload(visitor: Viewer, request: Request) -> HTMLResponse:
    return render("upload.html", visitor, largest=request.app.state.largest_upload)


@router.get("/reference")
def reference(visitor: Viewer, request: Request) -> HTMLResponse:
    return render("reference.html", visitor, paths=request.app.openapi()["paths"])
