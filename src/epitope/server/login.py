"""The first account, logging in and logging out."""

import secrets
from collections.abc import Callable
from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import Field

from epitope.api.accounts import LONGEST_PASSWORD, SHORTEST_PASSWORD, Accounts
from epitope.api.state import State
from epitope.server.access import COOKIE, Viewer, same_secret
from epitope.server.rendering import render
from epitope.server.shapes import Body, Outcome
from epitope.server.throttle import Throttle
from epitope.store.accounts import Role

LOGIN_LASTS = timedelta(hours=12)
WINDOW_SECONDS = 300
FAILURES_PER_ADDRESS, FAILURES_PER_NAME = 10, 30
router = APIRouter(tags=["Login"])


class Credentials(Body):
    name: Annotated[str, Field(max_length=64)]
    password: Annotated[str, Field(max_length=LONGEST_PASSWORD)]


class FirstAccount(Credentials):
    token: str


class Door:
    """What a server remembers about logging in."""

    def __init__(self, state: State) -> None:
        self.accounts = Accounts(state)
        self.setup_token = None if self.accounts.every() else secrets.token_urlsafe(24)
        self._addresses = Throttle(FAILURES_PER_ADDRESS, WINDOW_SECONDS)
        self._names = Throttle(FAILURES_PER_NAME, WINDOW_SECONDS)

    def check(self, request: Request, name: str, is_right: Callable[[], bool], refusal: str) -> None:
        limits = (self._addresses, request.client.host if request.client else ""), (self._names, name)
        for throttle, key in limits:
            throttle.count(key)
        if not is_right():
            raise HTTPException(403, refusal)
        for throttle, key in limits:
            throttle.forgive(key)

    def admit(self, request: Request, response: Response, name: str) -> Outcome:
        token = Accounts(request.app.state.kept.acting_as(name)).new_token(name, LOGIN_LASTS, "logged in")
        is_secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
        response.set_cookie(COOKIE, token, httponly=True, samesite="strict", secure=is_secure)
        return Outcome(message=f"Logged in as {name}.")


@router.get("/login", include_in_schema=False)
def login_page(request: Request) -> HTMLResponse:
    door: Door = request.app.state.door
    is_first = bool(door.setup_token) and not door.accounts.every()
    return render("login.html", None, is_first=is_first, shortest=SHORTEST_PASSWORD)


@router.post("/api/setup")
def set_up(first: FirstAccount, request: Request, response: Response) -> Outcome:
    """Create the first account, an analyst's, with the token that the server printed."""
    door: Door = request.app.state.door
    expected, name = door.setup_token, first.name.strip().lower()
    refusal = "that is not the token that `epitope serve` printed, or it was used already"
    door.check(request, name, lambda: expected is not None and same_secret(first.token.strip(), expected), refusal)
    Accounts(request.app.state.kept.acting_as(name)).add(name, Role.ANALYST, first.password, only_if_first=True)
    door.setup_token = None
    return door.admit(request, response, name)


@router.post("/api/login")
def log_in(given: Credentials, request: Request, response: Response) -> Outcome:
    """Start a browser's login. Programs send a token instead."""
    door: Door = request.app.state.door
    name = given.name.strip().lower()
    door.check(request, name, lambda: door.accounts.has_password(name, given.password), "wrong name or password")
    return door.admit(request, response, name)


@router.post("/api/logout")
def log_out(visitor: Viewer, response: Response) -> Outcome:
    """End this login, or revoke this token."""
    Accounts(visitor.state).revoke(visitor.token)
    response.delete_cookie(COOKIE)
    return Outcome(message="Logged out.")
