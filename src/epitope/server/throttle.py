"""A limit on how often something may be tried."""

import math
import threading
import time
from collections import deque

from fastapi import HTTPException

MOST_REMEMBERED = 100_000


class Throttle:
    """At most `most` tries for each key in any `seconds`."""

    def __init__(self, most: int, seconds: float) -> None:
        self._most, self._seconds = most, seconds
        self._tries: deque[tuple[float, str]] = deque(maxlen=MOST_REMEMBERED)
        self._lock = threading.Lock()

    def count(self, key: str) -> None:
        """Call it before the try, so that simultaneous ones cannot pass the limit."""
        with self._lock:
            now = time.monotonic()
            while self._tries and self._tries[0][0] <= now - self._seconds:
                self._tries.popleft()
            own = [at for at, each in self._tries if each == key]
            if len(own) >= self._most:
                wait = math.ceil(own[0] + self._seconds - now)
                raise HTTPException(429, f"too many failed logins; try again in {wait} s", {"Retry-After": str(wait)})
            self._tries.append((now, key))

    def forgive(self, key: str) -> None:
        """Take back the latest try only, so that a good login does not buy more guesses at another account."""
        with self._lock:
            if latest := next((each for each in reversed(self._tries) if each[1] == key), None):
                self._tries.remove(latest)
