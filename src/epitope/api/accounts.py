"""Who may use the console, and how they prove it."""

import hashlib
import re
import secrets
from datetime import UTC, datetime, timedelta

from cryptography.exceptions import InvalidKey
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from sqlalchemy import Connection

from epitope.api.state import State
from epitope.errors import EpitopeError
from epitope.store import accounts, audit
from epitope.store.accounts import Account, Role
from epitope.store.audit import AUTOMATIC, Act
from epitope.store.database import reading, transaction

NAME = re.compile(r"[a-z0-9][a-z0-9._@-]{0,63}")
SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 1024


def _bytes(secret: str) -> bytes:
    return secret.encode(errors="backslashreplace")


def _hashed(password: str) -> str:
    """With OWASP's parameters for Argon2id."""
    hasher = Argon2id(salt=secrets.token_bytes(16), length=32, iterations=2, lanes=1, memory_cost=19 * 1024)
    return hasher.derive_phc_encoded(_bytes(password))


def _new_hash(password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise EpitopeError(f"a password needs {SHORTEST_PASSWORD} to {LONGEST_PASSWORD:,} characters")
    return _hashed(password)


def digest_of(token: str) -> str:
    return hashlib.sha256(_bytes(token)).hexdigest()


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise EpitopeError(f"{name}: a name is up to 64 lower-case letters and digits, with . _ @ or - inside")


def _named(db: Connection, name: str) -> Account:
    for account in accounts.every(db):
        if account.name == name:
            return account
    raise EpitopeError(f"{name}: no account in this state has that name")


class Accounts:
    def __init__(self, state: State) -> None:
        self._folder, self._act = state.folder, Act(state.who)

    def every(self) -> list[Account]:
        with reading(self._folder) as db:
            return accounts.every(db)

    def add(self, name: str, role: Role, password: str, only_if_first: bool = False) -> None:
        check_name(name)
        if name == AUTOMATIC:
            raise EpitopeError(f"{name}: the audit trail keeps that name for automatic acts")
        hashed = _new_hash(password)
        with transaction(self._folder) as db:
            if only_if_first and accounts.every(db):
                raise EpitopeError("the first account exists already")
            if accounts.password_hash(db, name):
                raise EpitopeError(f"{name}: an account has that name already")
            accounts.save(db, Account(name, role), hashed)
            audit.note(db, self._act, "account", name, ("", role))

    def set_password(self, name: str, password: str) -> None:
        """This also ends its logins and revokes its tokens."""
        hashed = _new_hash(password)
        with transaction(self._folder) as db:
            accounts.save(db, _named(db, name), hashed)
            audit.note(db, self._act, "account", name, ("", "new password"))

    def remove(self, name: str) -> None:
        with transaction(self._folder) as db:
            audit.note(db, self._act, "account", name, (_named(db, name).role, "removed"))
            accounts.remove(db, name)

    def has_password(self, name: str, password: str) -> bool:
        """An unknown name takes as long to refuse as a wrong password."""
        with reading(self._folder) as db:
            hashed = accounts.password_hash(db, name) if NAME.fullmatch(name) else None
        if not hashed:
            _hashed(password)
            return False
        try:
            Argon2id.verify_phc_encoded(_bytes(password), hashed)
        except InvalidKey:
            return False
        return True

    def new_token(self, name: str, lasts: timedelta, purpose: str) -> str:
        token = secrets.token_urlsafe(32)
        with transaction(self._folder) as db:
            accounts.add_token(db, digest_of(token), _named(db, name).name, datetime.now(UTC) + lasts)
            audit.note(db, self._act, "account", name, ("", purpose))
        return token

    def revoke(self, token: str) -> None:
        with transaction(self._folder) as db:
            accounts.remove_token(db, digest_of(token))

    def holder(self, token: str) -> Account | None:
        with reading(self._folder) as db:
            return accounts.holder(db, digest_of(token))
