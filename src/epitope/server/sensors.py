"""What a hub answers to its sensors. Their keys open nothing else, and a body is read only after its key is checked."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from epitope.fleet import publishing
from epitope.fleet.hub import Hub
from epitope.fleet.messages import ROUTES, Receipt, Welcome
from epitope.server.access import Bearer
from epitope.store.members import Member

BINARY = "application/octet-stream"
router = APIRouter(prefix=ROUTES, include_in_schema=False)


def _secret(bearer: Bearer) -> str:
    return bearer.credentials if bearer else ""


Secret = Annotated[str, Depends(_secret)]


def _member(request: Request, key: Secret) -> Member:
    return Hub(request.app.state.kept).member(key)


@router.post("/enrol")
def enrol(request: Request, secret: Secret) -> Welcome:
    return Hub(request.app.state.kept).enrol(secret)


@router.post("/push", dependencies=[Depends(_member)])
async def push(request: Request, key: Secret) -> Receipt:
    try:
        content = await request.body()
    except ClientDisconnect:
        raise HTTPException(400, "the push was cut short") from None
    return await run_in_threadpool(request.app.state.intake.receive, key, content)


@router.get("/bundle")
def bundle(
    request: Request, member: Annotated[Member, Depends(_member)], since: Annotated[int, Query(ge=0, lt=2**62)] = 0
) -> Response:
    return Response(publishing.signed_bundle(request.app.state.kept.folder, member.name, since), media_type=BINARY)


@router.get("/model", dependencies=[Depends(_member)])
def model(request: Request) -> Response:
    return Response(publishing.model(request.app.state.kept.folder), media_type=BINARY)
