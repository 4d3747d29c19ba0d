"""Streaming captures through the framing and decoding kernels, in constant memory."""

from collections.abc import Callable, Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np

from epitope.capture.decode import DECODER, decode
from epitope.capture.fragments import LARGEST_DATAGRAM, MOST_DATAGRAMS
from epitope.capture.framing import FILE_STATE, LARGEST_RECORD, find_frames
from epitope.capture.packets import FRAME, PACKET, Framing, Outcome, PacketBatch
from epitope.errors import EpitopeError
from epitope.kernels.hashing import new_key
from epitope.kernels.jit import Bytes, Records

BLOCK_BYTES = 4 << 20
BATCHES_LENT = 4  # a batch is overwritten when the fourth after it is asked for
SMALLEST_RECORD = 16

ReadInto = Callable[[memoryview], int]


class _Space(NamedTuple):
    """Room for the worst case. Pages that are never touched cost nothing."""

    data: Bytes
    frames: Records
    packets: Records

    @classmethod
    def for_block(cls, size: int) -> "_Space":
        frames = size // SMALLEST_RECORD + 4
        data = 2 * (size + 2 * LARGEST_RECORD) + MOST_DATAGRAMS * LARGEST_DATAGRAM
        return cls(np.empty(data, np.uint8), np.empty(frames, FRAME), np.empty(2 * frames + MOST_DATAGRAMS, PACKET))


class CaptureReader:
    """Reads captures one after another on one clock, so that rotated files continue each other."""

    def __init__(self, warn: Callable[[str], None], block_bytes: int = BLOCK_BYTES) -> None:
        self._warn = warn
        self._block_bytes = block_bytes
        self._spaces = cycle([_Space.for_block(block_bytes) for _ in range(BATCHES_LENT)])
        self._decoder = np.zeros(1, DECODER)
        self._decoder["reassembly"]["key"] = new_key()

    @property
    def records(self) -> int:
        return int(self._decoder["outcomes"].sum())

    @property
    def bytes(self) -> int:
        return int(self._decoder["bytes"][0])

    @property
    def skipped(self) -> dict[str, int]:
        counts = self._decoder["outcomes"][0]
        return {
            why.name.lower(): int(counts[why]) for why in Outcome if why > Outcome.AWAITING_FRAGMENTS and counts[why]
        }

    @property
    def limits(self) -> dict[str, int]:
        return {
            "fragments_displaced": int(self._decoder["reassembly"]["displaced"][0]),
            "timestamps_corrected": int(self._decoder["clock"]["corrected"][0]),
        }

    def read(self, name: str, read_into: ReadInto) -> Iterator[PacketBatch]:
        """The batches of one capture. `read_into` fills what it is given, unless the stream ends."""
        file = np.zeros(1, FILE_STATE)
        self._decoder["clock"]["new_file"] = True
        before = self._decoder["outcomes"][0].copy()
        space, start, filled, known, ended = next(self._spaces), 0, 0, 0, False
        while not ended:
            got = read_into(space.data[filled : filled + self._block_bytes].data)
            filled += got
            start, known, status = find_frames(file, space.data[:filled], start, space.frames, known)
            ended = got < self._block_bytes or status == Framing.DAMAGED
            if ended:
                yield self._decode(space, filled, known, known)
            elif known > 1 or filled > LARGEST_RECORD + self._block_bytes:
                # The clock judges a frame by the next one, so the last frame waits for the next block.
                yield self._decode(space, filled, known, max(known - 1, 0))
                space, start, filled, known = self._carry_over(space, start, filled, known)
        outcomes = self._decoder["outcomes"][0] - before
        packets = int(outcomes.sum())
        if packets and outcomes[Outcome.UNSUPPORTED_LINK_TYPE] == packets:
            raise EpitopeError(f"{name}: link type {space.frames['link'][0]} is not supported")
        if not file["magic"][0] or (status == Framing.DAMAGED and not packets):
            raise EpitopeError(f"{name}: the capture is damaged or cut short before its first packet")
        if status == Framing.DAMAGED:
            self._warn(f"{name}: damaged after {packets:,} packets; those were kept, and the rest cannot be read")
        elif start < filled:
            self._warn(f"{name}: cut off in the middle of a packet; the {packets:,} whole packets were kept")

    def finish(self) -> PacketBatch:
        """The fragments that were never completed."""
        return self._decode(next(self._spaces), 0, 0, 0, last=True)

    def _decode(self, space: _Space, filled: int, known: int, wanted: int, last: bool = False) -> PacketBatch:
        self._decoder["reassembly"]["spare_at"] = filled
        count = decode(self._decoder, space.data, space.frames[:known], wanted, space.packets, last)
        return PacketBatch(space.data, space.frames[:wanted], space.packets[:count])

    def _carry_over(self, old: _Space, start: int, filled: int, known: int) -> tuple[_Space, int, int, int]:
        new, held = next(self._spaces), 0
        if known:
            new.frames[0] = old.frames[known - 1]
            at, held = int(new.frames["at"][0]), int(new.frames["held"][0])
            new.data[:held], new.frames["at"][0] = old.data[at : at + held], 0
        new.data[held : held + filled - start] = old.data[start:filled]
        return new, held, held + filled - start, min(known, 1)
