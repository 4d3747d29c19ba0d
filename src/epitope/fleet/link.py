"""A sensor's connection to its hub."""

import json
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import httpx

from epitope.errors import EpitopeError
from epitope.fleet.messages import LONGEST_REASON, ROUTES, Message, Name

PATIENCE = httpx.Timeout(60, connect=5)
LONGEST_ANSWER_SECONDS = 600
SMALL_ANSWER = 64_000


class Enrolment(Message):
    url: str
    name: Name
    key: Name
    hub_key: Name
    pinned: str  # the hub's own certificate, which is then the only one trusted
    authority: str  # or else the path of the certificates that vouch for it; the system's if empty


@lru_cache(maxsize=4)
def _trust(pinned: str, authority: str) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cadata=pinned or None, cafile=authority or None)
    except (OSError, TypeError) as error:
        raise EpitopeError(f"{authority or 'the token'}: no certificate in PEM can be read: {error}") from None
    context.check_hostname = not pinned  # a pinned certificate is this hub's under any name
    return context


def _cause(answer: bytes) -> str:
    try:
        return str(json.loads(answer)["error"])[:LONGEST_REASON]
    except (ValueError, LookupError, TypeError, RecursionError):
        return "no reason given"


class Link:
    def __init__(self, client: httpx.Client, enrolment: Enrolment) -> None:
        self._client, self.enrolment = client, enrolment

    def ask(self, route: str, body: bytes | None = None, largest: int = SMALL_ANSWER) -> bytes:
        url, answer, deadline = self.enrolment.url, bytearray(), time.monotonic() + LONGEST_ANSWER_SECONDS
        try:
            with self._client.stream(
                "GET" if body is None else "POST", f"{url}{ROUTES}/{route}", content=body
            ) as reply:
                for chunk in reply.iter_raw():
                    answer += chunk
                    if len(answer) > largest or time.monotonic() > deadline:
                        raise EpitopeError(f"{url}: the hub's answer is too large or too slow")
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            raise EpitopeError(f"{url}: the hub cannot be reached: {str(error) or type(error).__name__}") from None
        if reply.status_code != httpx.codes.OK:
            raise EpitopeError(f"{url}: the hub answered {reply.status_code}: {_cause(bytes(answer))}")
        return bytes(answer)


@contextmanager
def linked(enrolment: Enrolment) -> Iterator[Link]:
    headers = {"Authorization": f"Bearer {enrolment.key}", "Accept-Encoding": "identity"}
    trust = _trust(enrolment.pinned, enrolment.authority)
    with httpx.Client(verify=trust, headers=headers, timeout=PATIENCE, trust_env=False) as client:
        yield Link(client, enrolment)
