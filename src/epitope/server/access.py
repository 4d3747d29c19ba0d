"""Who is asking, and whether they may."""

import hashlib
import secrets
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from epitope.api.accounts import Accounts
from epitope.api.state import State
from epitope.server.guards import READING_METHODS
from epitope.store.accounts import Role

COOKIE = "epitope_login"
CSRF_HEADER = "X-CSRF-Token"
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


@dataclass(frozen=True)
class Visitor:
    role: Role
    state: State  # acting as their account
    token: str

    @property
    def csrf_token(self) -> str:
        return hashlib.sha256(f"csrf {self.token}".encode()).hexdigest()

    @property
    def is_analyst(self) -> bool:
        return self.role == Role.ANALYST


def same_secret(given: str, expected: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), expected.encode())


def _visitor(request: Request, bearer: Bearer) -> Visitor:
    state: State = request.app.state.kept
    token = bearer.credentials if bearer else request.cookies.get(COOKIE, "")
    account = Accounts(state).holder(token) if token else None
    if not account:
        raise HTTPException(401, "log in, or send a token that is still valid", {"WWW-Authenticate": "Bearer"})
    visitor = Visitor(account.role, state.acting_as(account.name), token)
    needs_proof = not bearer and request.method not in READING_METHODS  # another site can make a browser send cookies
    if needs_proof and not same_secret(request.headers.get(CSRF_HEADER, ""), visitor.csrf_token):
        raise HTTPException(403, f"the {CSRF_HEADER} header is missing or wrong; reload the page")
    return visitor


Viewer = Annotated[Visitor, Depends(_visitor)]


def _analyst(visitor: Viewer) -> Visitor:
    if not visitor.is_analyst:
        raise HTTPException(403, "only an analyst's account can do that")
    return visitor


Analyst = Annotated[Visitor, Depends(_analyst)]
