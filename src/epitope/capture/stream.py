"""Captures that are still being written: bytes are decoded as they come, and time passes while none do."""

import numpy as np

from epitope.capture.framing import FILE_STATE, MAGIC_NUMBERS, find_frames
from epitope.capture.packets import NANOS, PACKET, Framing, Outcome, PacketBatch
from epitope.capture.reader import CaptureReader
from epitope.errors import EpitopeError

MAGIC_BYTES = 4


class OpenCapture:
    """How far one capture has been framed."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.state = np.zeros(1, FILE_STATE)
        self.rest = b""  # the start of a record
        self.is_damaged = False


class StreamReader(CaptureReader):
    """Each batch is lent only until the next is asked for."""

    def __init__(self) -> None:
        super().__init__(lambda warning: None)
        self._space = next(self._spaces)
        self._current: OpenCapture | None = None

    def room(self, capture: OpenCapture) -> memoryview:
        """Where a capture's next bytes go."""
        held = len(capture.rest)
        self._space.data[:held] = np.frombuffer(capture.rest, np.uint8)
        return self._space.data[held : held + self._block_bytes].data

    def skip(self, capture: OpenCapture, count: int) -> int:
        """Frame the bytes that were put in `room`, without decoding them. Returns the number of frames."""
        data = self._space.data[: len(capture.rest) + count]
        if (
            not capture.state["magic"][0]
            and len(data) >= MAGIC_BYTES
            and bytes(data[:MAGIC_BYTES]) not in MAGIC_NUMBERS
        ):
            raise EpitopeError(f"{capture.name}: not a pcap or pcapng stream")
        start, known, status = find_frames(capture.state, data, 0, self._space.frames, 0)
        capture.is_damaged = status == Framing.DAMAGED
        capture.rest = b"" if capture.is_damaged else data[start:].tobytes()
        return known

    def take(self, capture: OpenCapture, count: int) -> PacketBatch:
        """The whole packets among the bytes that were put in `room`."""
        filled, clock = len(capture.rest) + count, self._decoder["clock"]
        known = self.skip(capture, count)
        if known:
            clock["new_file"], self._current = capture is not self._current, capture
            # If the writer only stalled, `wait` ran ahead, and the clock would stand until the packets caught up.
            resumed = max(self._space.frames["nanos"][0], clock["nanos"][0]) // NANOS
            clock["second"] = min(clock["second"][0], resumed)
        return self._decode(self._space, filled, known, known)

    def wait(self, seconds: float) -> PacketBatch:
        """A batch that only moves the clock, to so long after the last packet."""
        clock = self._decoder["clock"]
        step = (int(clock["nanos"][0]) + int(seconds * NANOS)) // NANOS - int(clock["second"][0])
        mark = np.zeros(int(step > 0 and clock["tick"][0] > 0), PACKET)
        if len(mark):
            clock["tick"] += step
            clock["second"] += step
            mark["tick"], mark["number"], mark["outcome"] = clock["tick"], self._decoder["packets"], Outcome.NOT_IP
        return PacketBatch(self._space.data, self._space.frames[:0], mark)
