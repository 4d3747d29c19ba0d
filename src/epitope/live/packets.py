"""From a live capture's bytes to batches, which leave on time and not when they are full."""

import time
from collections import Counter
from typing import TYPE_CHECKING

import polars as pl

from epitope.capture.packets import PacketBatch
from epitope.capture.stream import OpenCapture, StreamReader
from epitope.flows.assembly import BatchAssembler
from epitope.flows.schema import Batch
from epitope.flows.tracker import FlowTracker, Output
from epitope.live.feed import DELIVERY_SECONDS, Controls, Delivery
from epitope.sources.account import Account

if TYPE_CHECKING:
    from epitope.rules.compiled import RuleSet
    from epitope.sources.inspection import Inspection

SHED_PACKETS = "packets_shed_by_rules"


class PacketLine:
    def __init__(self, controls: Controls, account: Account, most_idle_seconds: float = float("inf")) -> None:
        """The clock runs on for `most_idle_seconds` after the last packet."""
        self.reader = StreamReader()
        self._controls, self._account, self._most_idle = controls, account, most_idle_seconds
        self._tracker, self._assembler = FlowTracker(controls.flows), BatchAssembler(every_message=True)
        self._rules: RuleSet | None = None
        self._inspection: Inspection | None = None
        self._waiting: list[Output | Batch] = []  # the table's output, and the rules' matches
        self._shed = 0
        self._heard = self._delivered = time.monotonic()

    def add(self, capture: OpenCapture, count: int) -> None:
        """`count` bytes were put in the reader's room."""
        packets = self.reader.take(capture, count)
        if len(packets.packets):
            self._heard = time.monotonic()
            self._track(packets)
        if time.monotonic() - self._delivered >= DELIVERY_SECONDS:
            self.flush()

    def idle(self) -> None:
        """Call it while there is nothing to read, so that slices close and flows end on a quiet link too."""
        mark = self.reader.wait(min(time.monotonic() - self._heard, self._most_idle))
        if len(mark.packets):
            self._track(mark)
        if len(mark.packets) or time.monotonic() - self._delivered >= DELIVERY_SECONDS:
            self.flush()

    def flush(self) -> None:
        self._hand_on(self._tracker.take())

    def finish(self) -> None:
        self._track(self.reader.finish())
        self._waiting += self._inspection.judge(self._inspection.finish()) if self._inspection else ()
        for output in self._tracker.finish():
            self._hand_on(output)

    def _track(self, packets: PacketBatch) -> None:
        self._follow_rules()
        if self._inspection and not self._controls.sheds_rules:
            self._waiting += self._inspection.judge(self._inspection.track(self._tracker, packets))
        else:
            self._shed += len(packets.frames) if self._inspection else 0
            self._waiting += self._tracker.add(packets)
        if any(isinstance(each, Output) for each in self._waiting):
            self.flush()

    def _follow_rules(self) -> None:
        if (rules := self._controls.rules) is self._rules:
            return
        from epitope.sources.inspection import Inspection

        if rules and self._inspection:
            self._inspection.follow(rules)
        else:
            self._inspection = Inspection(rules, self._controls.flows) if rules else None
        self._rules = rules

    def _hand_on(self, last: Output) -> None:
        items, self._waiting = [*self._waiting, last], []
        matches = [each.frames["match"] for each in items if isinstance(each, Batch)]
        batches = [Batch({"match": pl.concat(matches, rechunk=True)})] if matches else []
        for batch in batches + [self._assembler.assemble(each) for each in items if isinstance(each, Output)]:
            if batch.frames:
                self._controls.deliver(Delivery(batch))
        self._delivered, account, reader = time.monotonic(), self._account, self.reader
        account.read, account.bytes, account.skipped = reader.records, reader.bytes, Counter(reader.skipped)
        of_rules = self._inspection.limits if self._inspection else {}
        account.limits = reader.limits | self._tracker.limits | of_rules | {SHED_PACKETS: self._shed}
