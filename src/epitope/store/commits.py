"""One commit for many threads' writes. They touch the same index pages, which then reach the disk once."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection

from epitope.store.database import transaction

MOST_TOGETHER = 12
Result = TypeVar("Result")
Job = tuple[Callable[[Connection], Any], Future[Any]]


class SharedCommits:
    def __init__(self, folder: Path) -> None:
        self._folder, self._turn, self._waiting = folder, threading.Lock(), deque[Job]()

    def run(self, write: Callable[[Connection], Result]) -> Result:
        """Returns once it is committed. `write` is run again, alone, if one beside it fails."""
        outcome = Future[Result]()
        self._waiting.append((write, outcome))
        with self._turn:
            while not outcome.done():
                self._commit([self._waiting.popleft() for _ in range(min(len(self._waiting), MOST_TOGETHER))])
        return outcome.result()

    def _commit(self, jobs: list[Job]) -> None:
        try:
            with transaction(self._folder) as db:
                results = [write(db) for write, _ in jobs]
        except BaseException as error:  # its own thread raises it
            if len(jobs) == 1:
                jobs[0][1].set_exception(error)
            else:
                for job in jobs:
                    self._commit([job])
        else:
            for (_, outcome), result in zip(jobs, results, strict=True):
                outcome.set_result(result)
