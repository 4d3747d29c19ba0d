"""From pieces to lanes. A piece is a stretch of time; a lane is all the packets of some address pairs, in order.

Pieces are decoded side by side, each on a clock of its own. Then their clocks and packet numbers are joined, so that a
lane's packets are as one reader of all the files would give them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from epitope.capture.clock import CLOCK, RESTART_TICKS, advance_clock
from epitope.capture.packets import FRAME, NANOS, PACKET, PacketBatch
from epitope.capture.reader import BLOCK_BYTES
from epitope.sources.account import Account
from epitope.sources.captures import read_packets
from epitope.sources.inputs import Input, Opener
from epitope.spark.cluster import fresh_folder
from epitope.spark.pieces import ExcerptOpener, Piece
from epitope.spark.routing import BYTES, PACKETS, route
from epitope.spark.shelves import Put, blocks, shelving

MICROS = 1_000_000
LANES_PER_BLOCK, MOST_BLOCKS = 32, 8  # more lanes get larger batches, so that each one's part is worth a read


@dataclass
class Decoded:
    """A piece's packets, shelved by lane."""

    shelf: Path
    begins_file: bool
    account: Account = field(default_factory=Account)
    packets: int = 0
    first_second: int | None = None
    last_second: int = 0
    last_tick: int = 0

    def note(self, batch: PacketBatch) -> None:
        packets = batch.packets
        self.packets += len(packets)
        if not len(batch.frames):
            return
        if self.first_second is None:
            self.first_second = int(batch.frames["nanos"][0]) // NANOS
        if (tick := int(packets["tick"][-1])) > self.last_tick:
            mover = np.argmax((packets["tick"] == tick) & (packets["frame"] >= 0))
            self.last_tick, self.last_second = tick, int(packets["micros"][mover]) // MICROS


class Placed(NamedTuple):
    """Where a piece lies in the whole input."""

    shelf: Path
    first_number: int
    tick_shift: int
    least_tick: int


def _shelve(batch: PacketBatch, lanes: int, rules: bool, put: Put) -> None:
    sizes, packets = np.zeros((lanes, 2), np.int64), np.empty(len(batch.packets), PACKET)
    route(tuple(batch), (batch.data[:0], batch.frames[:0], packets[:0]), sizes, rules)  # type: ignore[arg-type]
    starts = sizes.cumsum(0) - sizes
    data, frames = np.empty(sizes[:, BYTES].sum(), np.uint8), np.zeros(len(packets) * rules, FRAME)
    route(tuple(batch), (data, frames, packets), ends := starts.copy(), rules)  # type: ignore[arg-type]
    for lane in np.flatnonzero(sizes[:, PACKETS]):
        rows, octets = (slice(starts[lane, column], ends[lane, column]) for column in (PACKETS, BYTES))
        for part in (starts[lane], data[octets], frames[rows], packets[rows]):
            put(int(lane), part.view(np.uint8))


def decode(piece: Piece, scratch: Path, lanes: int, rules: bool) -> Decoded:
    decoded = Decoded(fresh_folder(scratch) / "packets", piece.begins_file)
    opener = ExcerptOpener(piece.excerpt) if piece.excerpt else Opener(decoded.account.warn, None)
    batch_bytes = BLOCK_BYTES * min(-(-lanes // LANES_PER_BLOCK), MOST_BLOCKS)
    with shelving(decoded.shelf) as put:
        for batch in read_packets([Input(file) for file in piece.files], opener, decoded.account, batch_bytes):
            decoded.note(batch)
            _shelve(batch, lanes, rules, put)
    return decoded


def placed(pieces: Sequence[Decoded]) -> Iterator[Placed]:
    clock, frames, number = np.zeros(1, CLOCK).view(np.recarray)[0], np.zeros(1, FRAME).view(np.recarray), 0
    for piece in pieces:
        if piece.first_second is None:
            continue
        frames[0].nanos, clock.new_file = piece.first_second * NANOS, piece.begins_file
        advance_clock(clock, frames, 0)
        shift = int(clock.tick - (clock.second - piece.first_second)) - RESTART_TICKS
        yield Placed(piece.shelf, number, shift, int(clock.tick))
        number += piece.packets
        if piece.last_tick + shift > clock.tick:
            clock.tick, clock.second = piece.last_tick + shift, piece.last_second


def lane_packets(pieces: Sequence[Placed], lane: int) -> Iterator[PacketBatch]:
    for piece in pieces:
        parts = blocks(piece.shelf, [lane])
        for starts, data, frame_bytes, packet_bytes in zip(parts, parts, parts, parts, strict=True):
            frames, packets, start = frame_bytes.view(FRAME), packet_bytes.view(PACKET), starts.view(np.int64)
            for places in (frames["at"], packets["at"], packets["end"], packets["wire_end"]):
                places -= start[BYTES]
            if len(frames):
                packets["frame"] = np.maximum(packets["frame"] - start[PACKETS], -1)
            packets["number"] += piece.first_number
            packets["tick"] = np.maximum(packets["tick"] + piece.tick_shift, piece.least_tick)
            yield PacketBatch(data, frames, packets)
