"""Reading logs of any format into batches, and accounting for every row."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import polars as pl

from epitope.errors import EpitopeError
from epitope.flows.schema import SIDES, Batch
from epitope.sources.account import Account
from epitope.sources.inputs import Input, Opener
from epitope.sources.logs.format import Format
from epitope.sources.logs.pairing import Pairer
from epitope.sources.logs.records import as_flows, as_slices
from epitope.wording import counted, listed

col = pl.col
Pieces = list[tuple[Input, pl.DataFrame]]
BYTES_PER_ROW = 400  # more than most have, so that a full block never waits for another
IS_BAD = pl.any_horizontal(col("time", "src_ip", "dest_ip", "proto").is_null())


@dataclass
class _Faults:
    good: int = 0
    bad: int = 0
    first_lines: list[int] = field(default_factory=list)

    def report(self, source: Input, account: Account) -> None:
        where = f"{'line' if self.bad == 1 else 'lines'} {listed(self.first_lines, self.bad)}"
        if not self.good:
            raise EpitopeError(f"{source}: no row has a readable time, addresses and protocol ({where})")
        account.skipped["bad_row"] += self.bad
        rows = counted(self.bad, "row")
        account.warn(f"{source}: skipped {rows} with no readable time, addresses or protocol: {where}")


@contextmanager
def _naming(source: Input) -> Iterator[None]:
    try:
        yield
    except EpitopeError as error:
        raise EpitopeError(f"{source}: {str(error).splitlines()[0]}") from None


def _gathered(logs: Mapping[Input, Format], opener: Opener, size: int) -> Iterator[tuple[Format, Pieces]]:
    """Small files of one kind come together, since a batch has a fixed cost of many thousand rows."""
    waiting: dict[object, tuple[Format, Pieces]] = {}
    held = 0
    for source, format in logs.items():
        with opener.reading(source) as stream, _naming(source):
            for rows in format.rows(stream, size):
                kind = format.parse, format.frames, *rows.schema.items()
                waiting.setdefault(kind, (format, []))[1].append((source, rows))
                held += len(rows)
                if held >= size // BYTES_PER_ROW:
                    yield from waiting.values()
                    waiting, held = {}, 0
    yield from waiting.values()


def _parsed(format: Format, pieces: Pieces) -> pl.DataFrame:
    if len(pieces) > 1:
        with suppress(EpitopeError):  # then each is tried alone, to name the one at fault
            return format.parse(pl.concat([rows for _, rows in pieces], rechunk=True))
    parts = []
    for source, rows in pieces:
        with _naming(source):
            parts.append(format.parse(rows))
    return pl.concat(parts)


def good_rows(
    logs: Mapping[Input, Format], opener: Opener, account: Account, size: int
) -> Iterator[tuple[Format, pl.DataFrame]]:
    faults: dict[Input, _Faults] = defaultdict(_Faults)
    for format, pieces in _gathered(logs, opener, size):
        rows, at = _parsed(format, pieces), 0
        account.read += len(rows)
        skip = rows["skip"] if "skip" in rows.columns else pl.repeat(None, len(rows), dtype=pl.String, eager=True)
        account.skipped.update(dict(skip.drop_nulls().value_counts().rows()))
        is_bad = rows.select(IS_BAD).to_series()
        is_good, is_bad = ~is_bad & skip.is_null(), is_bad & skip.is_null()
        for source, piece in pieces:
            own, span, at = faults[source], slice(at, at + len(piece)), at + len(piece)
            own.good += int(is_good[span].sum())
            if is_bad[span].any():
                lines = rows["line"][span].filter(is_bad[span])
                own.bad, own.first_lines = own.bad + len(lines), [*own.first_lines, *lines[:3]][:3]
        yield format, rows.filter(is_good)
    for source, own in faults.items():
        if own.bad:
            own.report(source, account)


def read_logs(
    logs: Mapping[Input, Format], opener: Opener, account: Account, size: int
) -> Iterator[dict[str, pl.DataFrame]]:
    account.gives.update(name for format in logs.values() for name in format.gives)
    return (format.frames(rows) for format, rows in good_rows(logs, opener, account, size))


def completed(converted: Iterable[dict[str, pl.DataFrame]], account: Account) -> Iterator[Batch]:
    """Formats' frames as batches, with one-way records paired and slices derived."""

    def batch(frames: dict[str, pl.DataFrame]) -> Batch:
        if "flows" in frames:
            frames["flows"] = as_flows(frames["flows"])
            frames["slices"] = as_slices(frames["flows"])
            account.bytes += sum(int(frames["slices"][f"bytes_{side}"].sum()) for side in SIDES)
        filled = {name: frame for name, frame in frames.items() if len(frame)}
        account.gives.update(filled)
        return Batch(filled)

    pairer = Pairer()
    for frames in converted:
        if "halves" in frames:
            frames["flows"] = pairer.add(frames.pop("halves"))
        yield batch(frames)
    if (rest := pairer.finish()) is not None:
        yield batch({"flows": rest})
    account.gives |= {"slices"} if "flows" in account.gives else set()
