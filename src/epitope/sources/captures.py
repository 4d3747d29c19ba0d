"""Captures as a source: put in time order, then read, tracked and framed, each step on a thread of its own."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from epitope.capture.framing import FILE_STATE, MAGIC_NUMBERS, find_frames
from epitope.capture.packets import FRAME, PacketBatch
from epitope.capture.reader import BATCHES_LENT, SMALLEST_RECORD, CaptureReader
from epitope.flows.tracker import FlowTracker, Output
from epitope.protocols.outbox import Kind
from epitope.settings import FlowSettings
from epitope.sources.account import Account
from epitope.sources.inputs import Input, Opener
from epitope.sources.threads import ahead

if TYPE_CHECKING:
    from epitope.flows.schema import Batch
    from epitope.sources.inspection import Inspection

SELECTIONS_AHEAD = 4
GIVES = {"packets", "flows", "slices", *(kind.name.lower() for kind in Kind)}


def is_capture(head: bytes) -> bool:
    return head.startswith(MAGIC_NUMBERS)


def first_time(head: bytes) -> int:
    frames = np.zeros(len(head) // SMALLEST_RECORD + 1, FRAME)
    find_frames(np.zeros(1, FILE_STATE), np.frombuffer(bytearray(head), np.uint8), 0, frames, 0)
    return int(frames["nanos"][0])


def read_packets(inputs: Sequence[Input], opener: Opener, account: Account, block_bytes: int) -> Iterator[PacketBatch]:
    reader = CaptureReader(account.warn, block_bytes)
    for source in inputs:
        with opener.reading(source) as content:
            yield from reader.read(str(source), content.readinto)
    yield reader.finish()
    account.read += reader.records
    account.bytes += reader.bytes
    account.skipped.update(reader.skipped)
    account.limits |= reader.limits
    account.gives |= GIVES


def track_packets(
    batches: Iterator[PacketBatch],
    account: Account,
    settings: FlowSettings,
    workers: int,
    flows_only: bool,
    inspection: "Inspection | None" = None,
) -> Iterator["Batch"]:
    def tracked() -> Iterator[Any]:
        tracker = FlowTracker(settings, workers, slices=not flows_only)
        for packets in ahead(batches, BATCHES_LENT - 2):
            yield from inspection.track(tracker, packets) if inspection else tracker.add(packets)
        yield from inspection.finish() if inspection else ()
        yield from tracker.finish()
        account.limits |= tracker.limits

    def judged(inspection: "Inspection") -> Iterator["Output | Batch"]:
        yield from inspection.judge(ahead(tracked(), SELECTIONS_AHEAD))
        account.limits |= inspection.limits

    outputs = ahead(judged(inspection), 2) if inspection else ahead(tracked(), 1)
    from epitope.flows.assembly import BatchAssembler  # Polars loads while the first packets are tracked

    assemble = BatchAssembler(every_message=not flows_only).assemble
    assembled = (assemble(each) if isinstance(each, Output) else each for each in outputs)
    return assembled if flows_only or inspection else ahead(assembled, 1)
