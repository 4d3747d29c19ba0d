"""The web application: its routes, guards and answers to errors."""

import asyncio
import logging
from collections.abc import Collection, Mapping
from importlib.metadata import version
from importlib.resources import files

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException

from epitope.api.state import State
from epitope.errors import EpitopeError
from epitope.fleet.hub import UnknownSecretError
from epitope.fleet.intake import Intake
from epitope.fleet.messages import LARGEST_PUSH
from epitope.server import decisions, fleet, login, pages, reads, sensors, uploads
from epitope.server.guards import Guards
from epitope.server.rendering import render
from epitope.store.database import DatabaseError
from epitope.store.rows import NotFoundError
from epitope.wording import printable

LARGEST_BODY = 64_000
log = logging.getLogger(__name__)
ASSETS = {
    "style.css": ("epitope.outputs", "templates", "text/css"),
    "console.css": ("epitope.server", "static", "text/css"),
    "console.js": ("epitope.server", "static", "text/javascript"),
    "icon.svg": ("epitope.server", "static", "image/svg+xml"),
}


def _asset(name: str) -> Response:
    if name not in ASSETS:
        raise HTTPException(404)
    package, folder, media_type = ASSETS[name]
    return Response((files(package) / folder / name).read_bytes(), media_type=media_type)


def _described(error: Exception) -> tuple[int, str, Mapping[str, str] | None]:
    match error:
        case HTTPException():
            return error.status_code, error.detail, error.headers
        case UnknownSecretError():
            return 401, str(error), {"WWW-Authenticate": "Bearer"}
        case DatabaseError():  # the cause names files or servers, and a stranger may be asking
            log.error("%s", error)
            return 503, "the state's database is not available; the server's log says why", None
        case RequestValidationError():  # it never repeats the value, which may be a password
            fault = error.errors()[0]
            return 400, f"{'.'.join(map(str, fault['loc'][1:])) or 'the body'}: {fault['msg']}", None
    return 404 if isinstance(error, NotFoundError) else 400, str(error), None


def _answer_error(request: Request, error: Exception) -> Response:
    status, message, headers = _described(error)
    if request.url.path.startswith("/api/"):
        return JSONResponse({"error": printable(message)}, status, headers)
    if status == 401:
        return RedirectResponse("/login", 303)
    return render("error.html", None, status, message=message)


def create_app(state: State, names: Collection[str], largest_upload: int, is_hub: bool = False) -> FastAPI:
    """`names` are the host names and addresses that it answers to."""
    app = FastAPI(
        title="Epitope",
        version=version("epitope"),
        openapi_url=None,  # its documentation pages load scripts from other sites
        redirect_slashes=False,
        max_body_size=LARGEST_BODY,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.kept, app.state.door = state, login.Door(state)
    app.state.largest_upload, app.state.upload_turn = largest_upload, asyncio.Lock()
    for part in (reads, decisions, fleet, login, pages):
        app.include_router(part.router)
    app.include_router(uploads.router, max_body_size=largest_upload)
    if is_hub:
        app.state.intake = Intake(state.folder)
        app.include_router(sensors.router, max_body_size=LARGEST_PUSH)
    app.get("/static/{name}", include_in_schema=False)(_asset)
    for kind in (HTTPException, RequestValidationError, EpitopeError):
        app.add_exception_handler(kind, _answer_error)
    app.add_middleware(Guards, names=names)
    return app
