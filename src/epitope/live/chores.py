"""Work that is repeated in the background. A chore that fails is reported once, and tried again."""

import logging
from collections.abc import Callable
from threading import Event, Thread

from epitope.errors import EpitopeError

log = logging.getLogger(__name__)
RETRY_SECONDS = 2


class Chore:
    """Each has a thread, so that a slow one holds up no other."""

    def __init__(self, name: str, seconds: float, work: Callable[[], object], runs_last: bool = False) -> None:
        """With `runs_last`, it runs once more when it is stopped."""
        self.name, self._seconds, self._work, self._runs_last = name, seconds, work, runs_last
        self.fault: str | None = None  # why the last try failed
        self.failures = 0
        self._woken, self._is_stopping = Event(), False
        self._thread = Thread(target=self._repeat, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        if not self.fault:
            self._woken.set()

    def stop(self, patience: float | None = None) -> None:
        self._is_stopping = True
        self._woken.set()
        self._thread.join(patience)

    def _repeat(self) -> None:
        while not self._is_stopping:
            self._try()
            self._woken.wait(max(self._seconds, RETRY_SECONDS) if self.fault else self._seconds)
            if not self._is_stopping:
                self._woken.clear()
        if self._runs_last:
            self._try()

    def _try(self) -> None:
        try:
            self._work()
        except Exception as error:  # detection goes on, whatever went wrong here
            fault = str(error) if isinstance(error, EpitopeError) else f"{type(error).__name__}: {error}"
            if fault != self.fault:
                log.warning("%s failed: %s", self.name, fault)
            self.fault, self.failures = fault, self.failures + 1
        else:
            self.fault = None
