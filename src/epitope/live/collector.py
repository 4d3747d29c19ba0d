"""The feed of NetFlow and IPFIX records that exporters send to a UDP port."""

import socket
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from epitope.capture.packets import FRAME, PACKET, UDP, PacketBatch
from epitope.errors import EpitopeError
from epitope.files import naming_errors
from epitope.live.feed import DELIVERY_SECONDS, Controls, Delivery, Feed
from epitope.outputs.endpoints import endpoint
from epitope.sources.logs.netflow import read_exports
from epitope.sources.logs.pairing import Pairer
from epitope.sources.logs.reading import completed

PAIRING_SECONDS = 2  # for the other direction to be exported
LARGEST_DATAGRAM = 65_535
BUFFER_BYTES = 16 << 20
DATAGRAMS_AT_ONCE = 1024
SO_RXQ_OVFL = 40  # Linux then tells, with a datagram, how many before it found no room; see socket(7)


class _TimedPairer(Pairer):
    """It waits by the clock, since more records may be long in coming."""

    def __init__(self) -> None:
        super().__init__()
        self._arrivals: deque[tuple[float, int]] = deque()

    def add(self, halves: pl.DataFrame) -> pl.DataFrame:
        flows = super().add(halves)
        self._arrivals.append((time.monotonic(), self._seen))
        return flows

    def due(self) -> pl.DataFrame | None:
        before = 0
        while self._arrivals and time.monotonic() - self._arrivals[0][0] >= PAIRING_SECONDS:
            before = self._arrivals.popleft()[1]
        return self._paired(before) if before else None


class CollectorFeed(Feed):
    def __init__(self, address: str) -> None:
        """`address` is a port on loopback, or ADDRESS:PORT."""
        host, port = endpoint(address)
        super().__init__(f"NetFlow on {address}")
        with naming_errors(self.name):
            family, _, _, _, place = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
            self._socket = self.enter_context(socket.socket(family, socket.SOCK_DGRAM))
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
            if sys.platform == "linux":
                self._socket.setsockopt(socket.SOL_SOCKET, SO_RXQ_OVFL, 1)
            self._socket.bind(place)
        self.port: int = self._socket.getsockname()[1]
        self._account, self._pairer = self.new_account(), _TimedPairer()

    def run(self, controls: Controls) -> None:
        try:
            for frames in read_exports(self._batches(controls), self._account, self.name):
                self._deliver(self._pairer.add(frames["halves"]), controls)
        except EpitopeError as error:  # it ended with no record
            self._account.warn(str(error))
        self._deliver(self._pairer.finish(), controls)

    def _deliver(self, flows: pl.DataFrame | None, controls: Controls) -> None:
        if flows is not None and len(flows):
            for batch in completed([{"flows": flows}], self._account):
                controls.deliver(Delivery(batch))

    def _batches(self, controls: Controls) -> Iterator[PacketBatch]:
        is_last = False
        while not is_last:
            is_last = controls.stopping.is_set()
            if received := self._receive():
                yield _as_packets(received)
            self._deliver(self._pairer.due(), controls)

    def _receive(self) -> list[tuple[bytes, str]]:
        received: list[tuple[bytes, str]] = []
        until = time.monotonic() + DELIVERY_SECONDS
        with suppress(TimeoutError):
            while len(received) < DATAGRAMS_AT_ONCE and (left := until - time.monotonic()) > 0:
                self._socket.settimeout(left)
                message, notes, _, sender = self._socket.recvmsg(LARGEST_DATAGRAM, socket.CMSG_SPACE(4))
                self.dropped = int.from_bytes(notes[0][2], sys.byteorder) if notes else self.dropped
                received.append((message, sender[0]))
        if len(received) < DATAGRAMS_AT_ONCE:
            self.caught_up = time.monotonic()
        return received


def _as_packets(received: list[tuple[bytes, str]]) -> PacketBatch:
    """The sender only tells exporters' templates apart, so a hash of it serves."""
    sizes, packets = np.array([len(message) for message, _ in received]), np.zeros(len(received), PACKET)
    packets["proto"], packets["end"], packets["at"] = UDP, sizes.cumsum(), sizes.cumsum() - sizes
    packets["src"][:, 0] = [hash(sender) for _, sender in received]
    data = np.frombuffer(b"".join(message for message, _ in received), np.uint8)
    return PacketBatch(data, np.empty(0, FRAME), packets)
