"""Feeds of packets from a pipe: standard input, or an interface."""

import os
import select
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from epitope.capture.interface import Interface
from epitope.capture.stream import OpenCapture
from epitope.errors import EpitopeError
from epitope.files import naming_errors
from epitope.live.feed import POLL_SECONDS, Controls, Feed
from epitope.live.packets import PacketLine


class StreamFeed(Feed):
    """A pcap or pcapng stream on a file descriptor, which stays the caller's."""

    def __init__(self, descriptor: int = 0, name: str = "standard input") -> None:
        super().__init__(name)
        self._descriptor, self._account = descriptor, self.new_account()

    def run(self, controls: Controls) -> None:
        self._read(controls, controls.stopping)

    def _read(self, controls: Controls, stopping: Event) -> None:
        line, capture = PacketLine(controls, self._account), OpenCapture(self.name)
        has_ended = False
        while not (has_ended or capture.is_damaged or stopping.is_set()):
            room = line.reader.room(capture)
            count, has_ended = self._fill(room)
            self._note(is_drained=count < len(room))
            if count:
                line.add(capture, count)
            else:
                line.idle()
        line.finish()
        if capture.is_damaged:
            raise EpitopeError(f"{self.name}: damaged after {self._account.read:,} packets; the rest cannot be read")
        if has_ended and not capture.state["magic"][0]:
            raise EpitopeError(f"{self.name}: it ended before a capture's header")
        if has_ended and capture.rest:
            self._account.warn(f"{self.name}: cut off in the middle of a packet; the whole packets were kept")

    def _fill(self, room: memoryview) -> tuple[int, bool]:
        """The bytes that came in one poll's time, and whether the stream has ended."""
        count, until, ready = 0, time.monotonic() + POLL_SECONDS, select.poll()
        ready.register(self._descriptor, select.POLLIN)
        with naming_errors(self.name):
            while count < len(room) and (left := until - time.monotonic()) > 0 and ready.poll(1000 * left):
                if not (got := os.readv(self._descriptor, [room[count:]])):
                    return count, True
                count += got
        return count, False

    def _note(self, is_drained: bool) -> None:
        """A writer waits for its pipe, so nothing is lost by falling behind."""


class InterfaceFeed(StreamFeed):
    def __init__(self, name: str, capture_filter: str = "") -> None:
        self._interface = Interface(name, capture_filter)
        super().__init__(self._interface.stream, name)
        self.enter_context(self._interface)

    def run(self, controls: Controls) -> None:
        with ThreadPoolExecutor(1) as thread:
            pumping = thread.submit(self._interface.pump, controls.stopping)
            try:
                self._read(controls, Event())  # to the pipe's end, which comes after the last packet
            finally:
                os.close(self._interface.stream)
                controls.stopping.set()
        self.dropped = self._interface.dropped
        pumping.result()

    def _note(self, is_drained: bool) -> None:
        self.dropped = self._interface.dropped
        if is_drained:
            self.caught_up = time.monotonic()
