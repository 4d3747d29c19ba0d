"""The feed of followed files: rotating captures, and growing Zeek and EVE logs."""

import io
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from epitope.capture.reader import BLOCK_BYTES
from epitope.capture.stream import MAGIC_BYTES, OpenCapture
from epitope.errors import EpitopeError
from epitope.files import naming_errors
from epitope.flows.schema import Batch
from epitope.live.feed import DELIVERY_SECONDS, Controls, Delivery, Feed
from epitope.live.packets import PacketLine
from epitope.live.tails import Position, Tail, Tails
from epitope.sources.captures import is_capture
from epitope.sources.inputs import DECOMPRESSORS, HEAD_BYTES, Input, Opener, Stream
from epitope.sources.logs.format import Format
from epitope.sources.logs.formats import log_format
from epitope.sources.logs.reading import completed, read_logs
from epitope.wording import listed

# Enough for slices and closed flows to leave. The next file may continue the open ones, however late it comes.
MOST_IDLE_SECONDS = 15
LOOK_SECONDS = 0.25
FIELDS = b"#fields"


class _Lines(Opener):
    """Some of a log's lines, in place of its file."""

    def __init__(self, lines: bytes) -> None:
        self._lines = lines

    @contextmanager
    def reading(self, source: Input) -> Iterator[Stream]:
        yield Stream(io.BytesIO(self._lines))


class FileFeed(Feed):
    def __init__(self, paths: Sequence[Path]) -> None:
        super().__init__(listed(paths))
        for path in paths:
            if path.exists() and not path.is_dir() and not path.is_file():
                raise EpitopeError(f"{path}: not a file or a folder; give a pipe as standard input")
        self._of_packets, self._of_logs = self.new_account(), self.new_account()
        self.tails = Tails(paths, self._of_logs.warn)
        self.callback(self.tails.close)
        self._line: PacketLine | None = None
        self._marked: list[Position] = []

    def run(self, controls: Controls) -> None:
        marked_at = time.monotonic()
        while not controls.stopping.is_set():
            waiting, has_read_packets = self.tails.look(), False
            for tail in waiting:
                if controls.stopping.is_set() or (has_read_packets and is_capture(tail.head)):
                    continue  # captures are read one after another
                has_read_packets |= self._read(tail, controls)
            if self._line and not has_read_packets:
                self._line.idle()
            if time.monotonic() - marked_at >= DELIVERY_SECONDS:
                self._mark(controls)
                marked_at = time.monotonic()
            if not waiting:
                controls.stopping.wait(LOOK_SECONDS)
        if self._line:
            self._line.finish()
            self._line = None
        self._mark(controls)

    def _mark(self, controls: Controls) -> None:
        if (positions := self.tails.positions()) != self._marked:
            if self._line:
                self._line.flush()
            controls.deliver(Delivery(Batch(), positions))
            self._marked = positions

    def _read(self, tail: Tail, controls: Controls) -> bool:
        """One block. Returns whether it was of a capture."""
        try:
            with naming_errors(tail.path):
                if tail.size < MAGIC_BYTES:
                    tail.seen = tail.size
                elif is_capture(tail.head):
                    self._read_packets(tail, controls)
                    return True
                else:
                    self._read_lines(tail, controls)
        except EpitopeError as error:
            self.tails.refuse(tail, str(error))
        return False

    def _read_packets(self, tail: Tail, controls: Controls) -> None:
        line = self._line = self._line or PacketLine(controls, self._of_packets, MOST_IDLE_SECONDS)

        def load(size: int, offset: int) -> bytes:
            block = tail.read(min(size, BLOCK_BYTES), offset)
            line.reader.room(tail.reading)[: len(block)] = block
            return block

        if tail.reading is None:  # a capture can be framed only from its start
            tail.reading, done = OpenCapture(str(tail.path)), 0
            while count := len(load(tail.position.offset - done, done)):
                line.reader.skip(tail.reading, count)
                done += count
                if tail.reading.is_damaged:
                    break
        if not tail.reading.is_damaged:
            block = load(BLOCK_BYTES, tail.position.offset)
            line.add(tail.reading, len(block))
            tail.advance(block)
        if tail.reading.is_damaged:
            raise EpitopeError(f"{tail.path}: the rest of the capture is damaged")

    def _read_lines(self, tail: Tail, controls: Controls) -> None:
        if tail.reading is None and not self._recognise(tail):
            return
        block, account = tail.read(BLOCK_BYTES, tail.position.offset), self._of_logs
        lines = block[: block.rfind(b"\n") + 1] or (block if len(block) == BLOCK_BYTES else b"")
        if not lines:
            tail.seen = tail.position.offset + len(block)
            return
        # Warnings count lines from the start of the block.
        source, analysed = Input(Path(f"{tail.path}, from byte {tail.position.offset:,}")), account.analysed
        format: Format = tail.reading
        try:
            for batch in completed(read_logs({source: format}, _Lines(lines), account, BLOCK_BYTES), account):
                controls.deliver(Delivery(batch))
        except EpitopeError:  # these lines are bad, and the next may be good
            account.skipped["bad_row"] += account.analysed - analysed
            account.warn(f"{source}: no readable row in {len(lines):,} bytes")
        if (at := lines.rfind(b"\n" + FIELDS)) >= 0:
            tail.reading = log_format(source, lines[at + 1 : at + HEAD_BYTES]) or format
        tail.advance(lines)

    def _recognise(self, tail: Tail) -> bool:
        """False while too little has been written to tell."""
        head = tail.read(HEAD_BYTES, 0)
        if head.startswith(tuple(DECOMPRESSORS)):
            raise EpitopeError(f"{tail.path}: compressed, and so taken for a rotated copy (`epitope scan` reads it)")
        is_followable = head.removeprefix(b"\xef\xbb\xbf").lstrip()[:1] in (b"#", b"{", b"")
        tail.reading = log_format(Input(tail.path), head[: head.rfind(b"\n") + 1]) if is_followable else None
        if tail.reading is None and (not is_followable or len(head) == HEAD_BYTES):
            raise EpitopeError(f"{tail.path}: not a capture, nor a Zeek or EVE log that detection uses")
        tail.seen = 0 if tail.reading else len(head)
        return tail.reading is not None
