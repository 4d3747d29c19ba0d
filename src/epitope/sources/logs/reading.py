"""Reading logs of any format into batches, and accounting for every row."""

from collections.abc import Iterable, Iterator, Mapping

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
IS_BAD = pl.any_horizontal(col("time", "src_ip", "dest_ip", "proto").is_null())


def good_rows(source: Input, format: Format, opener: Opener, account: Account, size: int) -> Iterator[pl.DataFrame]:
    good, bad = 0, 0
    bad_lines: list[int] = []
    with opener.reading(source) as stream:
        try:
            for rows in map(format.parse, format.rows(stream, size)):
                account.read += len(rows)
                if "skip" in rows.columns:
                    account.skipped.update(dict(rows["skip"].drop_nulls().value_counts().rows()))
                    rows = rows.filter(col("skip").is_null())
                lines = rows.select(col("line").filter(IS_BAD)).to_series()
                good, bad, bad_lines = good + len(rows) - len(lines), bad + len(lines), [*bad_lines, *lines[:3]][:3]
                yield rows.filter(~IS_BAD)
        except EpitopeError as error:
            raise EpitopeError(f"{source}: {str(error).splitlines()[0]}") from None
    if bad:
        where = f"{'line' if bad == 1 else 'lines'} {listed(bad_lines, bad)}"
        if not good:
            raise EpitopeError(f"{source}: no row has a readable time, addresses and protocol ({where})")
        account.skipped["bad_row"] += bad
        account.warn(f"{source}: skipped {counted(bad, 'row')} with no readable time, addresses or protocol: {where}")


def read_logs(
    logs: Mapping[Input, Format], opener: Opener, account: Account, size: int
) -> Iterator[dict[str, pl.DataFrame]]:
    for source, format in logs.items():
        account.gives.update(format.gives)
        yield from map(format.frames, good_rows(source, format, opener, account, size))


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
