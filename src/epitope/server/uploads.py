"""Scanning an uploaded file. It is kept if it has incidents, so that their packets can be downloaded."""

import hashlib
import secrets
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from epitope.api.scan import scan
from epitope.api.state import State
from epitope.api.upkeep import UPLOADS
from epitope.errors import EpitopeError
from epitope.files import naming_errors
from epitope.server.access import Analyst
from epitope.server.decisions import MOST_LISTED
from epitope.server.shapes import Outcome
from epitope.wording import counted

KEPT_LIMITS = 4  # all uploads together may take this many times the limit on one
FILE_BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": {}}}}
router = APIRouter(tags=["Deciding"])


async def _receive(request: Request, folder: Path) -> Path:
    """The file is named by its content, never by the sender."""
    partial, digest = folder / f"{secrets.token_hex(8)}.partial", hashlib.sha256()
    with naming_errors(folder):
        folder.mkdir(mode=0o700, exist_ok=True)
        try:
            with partial.open("xb") as file:
                async for chunk in request.stream():
                    digest.update(chunk)
                    await run_in_threadpool(file.write, chunk)
            return partial.replace(folder / digest.hexdigest()[:32])
        except ClientDisconnect:
            raise EpitopeError("the upload was cut short") from None
        finally:
            partial.unlink(missing_ok=True)


def _drop_oldest(folder: Path, most_bytes: int) -> None:
    for path in sorted(folder.iterdir(), key=lambda each: each.stat().st_mtime, reverse=True):
        most_bytes -= path.stat().st_size
        if most_bytes < 0:
            path.unlink()


def _scan(state: State, path: Path) -> Outcome:
    is_needed = False
    try:
        result = scan(path, state=state)
        is_needed = bool(result.incidents or result.summary["dismissed"] or result.summary["suppressed"])
    except EpitopeError as error:
        raise EpitopeError(str(error).replace(str(path), "the uploaded file")) from None
    finally:
        if not is_needed:
            path.unlink()
    summary = result.summary
    read = counted(summary["records"]["read"], summary["record"])
    said = [f"Found {counted(len(result.incidents), 'incident')} in {read}.", *summary["warnings"], *summary["notices"]]
    return Outcome(
        message=" ".join(said).replace(str(path), "The uploaded file"),
        incidents=[each.to_json() for each in result.incidents[:MOST_LISTED]],
    )


@router.post("/api/scans", openapi_extra=FILE_BODY)
async def upload(visitor: Analyst, request: Request) -> Outcome:
    """Scan the capture or flow log that is the request's body, and record its incidents."""
    turn, folder = request.app.state.upload_turn, visitor.state.folder / UPLOADS
    if turn.locked():
        raise HTTPException(409, "another upload is being scanned; try again when it is done")
    async with turn:
        outcome = await run_in_threadpool(_scan, visitor.state, await _receive(request, folder))
        _drop_oldest(folder, KEPT_LIMITS * request.app.state.largest_upload)
    return outcome
