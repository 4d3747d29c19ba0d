"""All of a command's inputs as one source of batches, each file recognised by its content."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from epitope.capture.packets import PacketBatch
from epitope.capture.reader import BLOCK_BYTES
from epitope.errors import EpitopeError
from epitope.settings import FlowSettings
from epitope.sources import captures
from epitope.sources.account import Account
from epitope.sources.inputs import Input, Opener, Paths, Progress, expand, protect
from epitope.sources.threads import ahead
from epitope.wording import listed

if TYPE_CHECKING:
    from epitope.flows.schema import Batch
    from epitope.rules.compiled import RuleSet
    from epitope.sources.logs.format import Format


class Source:
    """Every file is recognised on creation, so that a bad one is refused before any work is done."""

    def __init__(
        self,
        paths: Paths,
        progress: Progress | None = None,
        block_bytes: int = BLOCK_BYTES,
        netflow: bool = False,
        opener: Opener | None = None,
        is_trace: Callable[[bytes], bool] = lambda head: False,
    ) -> None:
        """Inputs for which `is_trace` holds are left in `traces`, for the caller to read."""
        self.account, self._block_bytes, self._netflow = Account(), block_bytes, netflow
        self.opener = opener or Opener(self.account.warn, progress)
        self.traces: list[Input] = []
        self._logs: dict[Input, Format] = {}
        starts, refusals = {}, {}
        for source in expand(paths):
            try:
                head = self.opener.head(source)
                if captures.is_capture(head):
                    starts[source] = captures.first_time(head)
                elif is_trace(head):
                    self.traces.append(source)
                else:
                    from epitope.sources.logs.formats import recognise

                    self._logs[source] = recognise(source, head)
            except EpitopeError as error:
                if not source.in_folder:
                    raise
                refusals[source.path.name] = error
        self.captures = sorted(starts, key=lambda source: (starts[source], source.path))
        self.inputs = [*self.captures, *self._logs, *self.traces]
        if not self.inputs:
            raise next(iter(refusals.values()), EpitopeError("no input was given"))
        if refusals:
            first, *others = refusals
            self.account.warn(f"{refusals[first]}; left out" + (f", as were {listed(others)}" if others else ""))
        self.opener.expect(self.inputs)

    def protect(self, out: str | Path | None) -> None:
        protect(out, self.inputs)

    def packets(self) -> Iterator[PacketBatch]:
        return captures.read_packets(self.captures, self.opener, self.account, self._block_bytes)

    def batches(
        self, settings: FlowSettings, workers: int = 1, flows_only: bool = False, rules: "RuleSet | None" = None
    ) -> Iterator["Batch"]:
        if not self.captures or self._netflow:
            return self._log_batches()
        inspection = None
        if rules:
            from epitope.sources.inspection import Inspection

            inspection = Inspection(rules, settings)
        tracked = captures.track_packets(self.packets(), self.account, settings, workers, flows_only, inspection)
        return chain(tracked, self._log_batches())

    def _log_batches(self) -> Iterator["Batch"]:
        if not self._logs and not self._netflow:
            return
        from epitope.sources.logs.netflow import read_exports
        from epitope.sources.logs.reading import completed, read_logs

        converted = read_logs(self._logs, self.opener, self.account, 4 * self._block_bytes)
        if self._netflow and self.captures:
            # The records are what the packets carry, so the packets get an account of their own.
            carriers = Account(warnings=self.account.warnings)
            packets = captures.read_packets(self.captures, self.opener, carriers, self._block_bytes)
            converted = chain(read_exports(packets, self.account, listed(self.captures)), converted)
        yield from ahead(completed(converted, self.account), 1)
