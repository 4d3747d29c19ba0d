"""The web application: its routes, guards and answers to errors."""

import asyncio
from collections.abc import Collection, Mapping
from importlib.metadata import version
from importlib.resources import files

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException

from epitope.api.state import State
from epitope.errors import EpitopeError
from epitope.server import decisions, login, pages, reads, uploads
from epitope.server.guards import Guards
from epitope.server.rendering import render
from epitope.store.rows import NotFoundError
from epitope.wording import printable

LARGEST_BODY = 64_000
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


def create_app(state: State, names: Collection[str], largest_upload: int) -> FastAPI:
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
    for part in (reads, decisions, login, pages):
        app.include_router(part.router)
    app.include_router(uploads.router, max_body_size=largest_upload)
    app.get("/static/{name}", include_in_schema=False)(_asset)
    for kind in (HTTPException, RequestValidationError, EpitopeError):
        app.add_exception_handler(kind, _answer_error)
    app.add_middleware(Guards, names=names)
    return app
