"""A command's inputs as traces: files, pipes and the members of zip archives, each recognised by its content."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from epitope.errors import EpitopeError
from epitope.host.archives import ZIP, Part, members, only
from epitope.host.calls import CALL_SCHEMA
from epitope.host.formats import format_of
from epitope.sources.account import Account
from epitope.sources.inputs import Input, Opener, Stream
from epitope.wording import listed, printable

BATCH_CALLS = 100_000


@dataclass
class Trace:
    name: str
    saved: datetime  # stands in for the time of calls that have none
    calls: int = 0


class Traces:
    """All are of one architecture: the model's if `architectures` is given, else the first trace's."""

    def __init__(
        self,
        inputs: Sequence[Input],
        opener: Opener,
        account: Account,
        architectures: Sequence[str] = (),
        part: Part | None = None,
    ) -> None:
        self._inputs, self._opener, self.account, self._part = inputs, opener, account, part
        self._is_fixed = bool(architectures)
        self.architectures = frozenset(architectures)
        self.found: list[Trace] = []

    def batches(self) -> Iterator[pl.DataFrame]:
        """Calls, with `trace` as a place in `found`. Only the last trace of a batch can go on in the next."""
        frames, numbers, size = [], [], 0
        for frame in self._frames():
            frames.append(frame)
            numbers.append(len(self.found) - 1)
            if (size := size + len(frame)) >= BATCH_CALLS:
                yield _joined(frames, numbers)
                frames, numbers, size = [], [], 0
        if size:
            yield _joined(frames, numbers)

    def _frames(self) -> Iterator[pl.DataFrame]:
        strays = []
        for name, saved, stream, is_named in self._streams():
            is_blank = not stream.head.strip() and not stream.damage
            if not (form := format_of(stream.head)) and not is_blank:
                strays.append(name)
                if is_named:
                    raise _no_trace(name)
                continue
            self.found.append(trace := Trace(name, saved))
            try:
                for rows, architectures in form.read(stream, self.account) if form else ():
                    self._admit(architectures)
                    trace.calls += len(rows)
                    yield rows
            except EpitopeError as error:
                raise EpitopeError(f"{name}: {error}") from None
        if not self.found:
            raise _no_trace(strays[0]) if strays else EpitopeError(f"{listed(self._inputs)}: no traces are there")
        if strays:
            self.account.warn(f"left out, as not traces: {listed(strays)}")
        if empty := [each.name for each in self.found if not each.calls]:
            self.account.warn(f"no system calls, so nothing is known of: {listed(empty)}")

    def _admit(self, architectures: frozenset[str]) -> None:
        shared = architectures & (self.architectures or architectures)
        if not shared:
            own, wanted = (" or ".join(sorted(each)) for each in (architectures, self.architectures))
            other = "the model is for" if self._is_fixed else "those before it are of"
            raise EpitopeError(f"a trace of {own}, but {other} {wanted}; each architecture needs a model of its own")
        if not self._is_fixed:
            self.architectures = shared

    def _streams(self) -> Iterator[tuple[str, datetime, Stream, bool]]:
        """Each one's name, time and content, and whether the user named it."""
        is_wanted = only(self._part, [str(each) for each in self._inputs if each.in_folder])
        for source in self._inputs:
            if source.in_folder and not is_wanted(str(source)):
                continue
            with self._opener.reading(source) as stream:
                saved = datetime.fromtimestamp(source.path.stat().st_mtime if source.can_reopen else time.time(), UTC)
                if stream.head.startswith(ZIP):
                    yield from ((printable(name), saved, member, False) for name, member in members(source, self._part))
                else:
                    yield printable(str(source)), saved, stream, not source.in_folder


def _no_trace(name: str) -> EpitopeError:
    return EpitopeError(f"{name}: not strace output, an auditd log or an ADFA trace")


def _joined(frames: list[pl.DataFrame], numbers: list[int]) -> pl.DataFrame:
    traces = pl.Series("trace", numbers, pl.UInt32).repeat_by(pl.Series(map(len, frames), dtype=pl.UInt32))
    calls = pl.concat([CALL_SCHEMA.to_frame(), *frames], how="diagonal", rechunk=True)
    return calls.with_columns(traces.explode(empty_as_null=False))
