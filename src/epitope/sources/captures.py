"""Captures as a source: put in time order, then read, tracked and framed, each step on a thread of its own."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from epitope.capture.framing import FILE_STATE, MAGIC_NUMBERS, find_frames
from epitope.capture.packets import FRAME, PacketBatch
from epitope.capture.reader import BATCHES_LENT, BLOCK_BYTES, SMALLEST_RECORD, CaptureReader
from epitope.errors import EpitopeError
from epitope.flows.tracker import FlowTracker, Output
from epitope.settings import FlowSettings
from epitope.sources.inputs import Input, Paths, Stream, expand, opened
from epitope.sources.threads import ahead

if TYPE_CHECKING:
    from epitope.flows.schema import Batch

PEEK_BYTES = 1 << 17
Progress = Callable[[int, int | None], None]  # bytes done, and their total if it is known

log = logging.getLogger(__name__)


@dataclass
class Account:
    """What became of every record."""

    read: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    bytes: int = 0
    limits: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def analysed(self) -> int:
        return self.read - sum(self.skipped.values())

    def warn(self, warning: str) -> None:
        self.warnings.append(warning)
        log.warning("%s", warning)


def _require_capture(source: Input, content: Stream) -> None:
    if not content.head.startswith(MAGIC_NUMBERS):
        cause = "not a pcap or pcapng capture" if content.head else "the file is empty"
        raise EpitopeError(f"{source}: {f'cannot be decompressed: {content.damage}' if content.damage else cause}")


def _first_time(source: Input) -> int:
    with opened(source) as (content, _):
        _require_capture(source, content)
        data, frames = np.empty(PEEK_BYTES, np.uint8), np.zeros(PEEK_BYTES // SMALLEST_RECORD, FRAME)
        find_frames(np.zeros(1, FILE_STATE), data[: content.readinto(data.data)], 0, frames, 0)
        return int(frames["nanos"][0])


class Captures:
    """Every file is checked on creation, so that a bad one is refused before any work is done."""

    def __init__(self, paths: Paths, progress: Progress | None = None, block_bytes: int = BLOCK_BYTES) -> None:
        self.account = Account()
        self._progress, self._block_bytes = progress, block_bytes
        starts, refusals = {}, []
        for source in expand(paths):
            try:
                starts[source] = _first_time(source) if source.can_reopen else 0
            except EpitopeError as error:
                if not source.in_folder:
                    raise
                refusals.append(error)
        if not starts:
            raise refusals[0] if refusals else EpitopeError("no input was given")
        for refusal in refusals:
            self.account.warn(f"{refusal}; left out")
        self.inputs = sorted(starts, key=lambda source: (starts[source], source.path))

    def packets(self) -> Iterator[PacketBatch]:
        reader, account = CaptureReader(self.account.warn, self._block_bytes), self.account
        sized = all(source.can_reopen for source in self.inputs)
        done, total = 0, sum(source.path.stat().st_size for source in self.inputs) if sized else None
        for source in self.inputs:
            with opened(source) as (content, raw):
                _require_capture(source, content)
                for batch in reader.read(str(source), content.readinto):
                    if self._progress:
                        self._progress(done + raw.position, total)
                    yield batch
                done += raw.position
                if content.damage:
                    account.warn(f"{source}: cannot be decompressed to its end ({content.damage}); the start was kept")
        yield reader.finish()
        account.read, account.bytes, account.skipped = reader.records, reader.bytes, reader.skipped
        account.limits |= reader.limits

    def batches(self, settings: FlowSettings, workers: int = 1, flows_only: bool = False) -> Iterator["Batch"]:
        def tracked() -> Iterator[Output]:
            tracker = FlowTracker(settings, workers, slices=not flows_only)
            for packets in ahead(self.packets(), BATCHES_LENT - 2):
                yield from tracker.add(packets)
            yield from tracker.finish()
            self.account.limits |= tracker.limits

        outputs = ahead(tracked(), 1)
        from epitope.flows.assembly import BatchAssembler  # Polars loads while the first packets are tracked

        return map(BatchAssembler(every_message=not flows_only).assemble, outputs)
