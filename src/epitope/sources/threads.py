"""Running one step of a pipeline ahead of the next."""

import weakref
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, Queue
from threading import Event, Thread
from typing import TypeVar

Item = TypeVar("Item")


def ahead(items: Iterator[Item], depth: int) -> Iterator[Item]:
    """The same items, made from now on by a thread that has `depth` of them ready while it works on one more."""
    queue: Queue[tuple[Item] | BaseException | None] = Queue(depth)
    abandoned = Event()

    def produce() -> None:
        try:
            for item in items:
                queue.put((item,))
                if abandoned.is_set():
                    return
            queue.put(None)
        except BaseException as error:
            queue.put(error)

    def consume() -> Iterator[Item]:
        while (entry := queue.get()) is not None:
            if isinstance(entry, BaseException):
                raise entry
            yield entry[0]

    def abandon() -> None:
        abandoned.set()
        with suppress(Empty):
            queue.get_nowait()

    consumer = consume()
    weakref.finalize(consumer, abandon)
    # A daemon, so that an interrupt ends the process even while the thread waits on a pipe.
    Thread(target=produce, daemon=True).start()
    return consumer
