"""JA3 and JA4, from the texts that the TLS kernel writes."""

import hashlib
from functools import lru_cache

import numpy as np

from epitope.capture.packets import TCP
from epitope.kernels.jit import sparse_zeros
from epitope.protocols.outbox import MESSAGE, OUTBOX, take_mail
from epitope.protocols.session import SESSION
from epitope.protocols.tls import parse_hellos


@lru_cache(maxsize=4096)
def md5(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


@lru_cache(maxsize=4096)
def ja4(raw: str) -> str:
    start, *parts = raw.split("_", 2)
    return "_".join([start, *(hashlib.sha256(part.encode()).hexdigest()[:12] if part else "0" * 12 for part in parts)])


class HelloReader:
    """For client hellos that come over TCP, one at a time."""

    def __init__(self) -> None:
        self._outbox, self._session, self._origin = sparse_zeros(1, OUTBOX), np.zeros(1, SESSION), np.zeros(1, MESSAGE)
        self._origin["ends"]["proto"] = TCP
        self._end = self._origin["blob_end"]

    def read(self, hello: bytes) -> tuple[str, str] | None:
        """The text that JA3 hashes, and the JA4."""
        self._end[0] = len(hello)
        parse_hellos(self._outbox, self._session, self._origin, np.frombuffer(bytearray(hello), np.uint8))
        fields = take_mail(self._outbox).text.tobytes().decode().split("\n")
        return (fields[2], ja4(fields[3])) if len(fields) > 3 else None
