"""What every trace format gives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, SupportsInt

import polars as pl

from epitope.sources.account import Account
from epitope.sources.inputs import Stream
from epitope.wording import printable

BLOCK_BYTES = 4 << 20
TIME = pl.Datetime("us", "UTC")
# A row for each call, in order. What a format does not know is null.
CALL_SCHEMA = pl.Schema(
    {
        "call": pl.String(),
        "process": pl.UInt64(),  # tells the trace's processes apart, and the programs that one runs in turn
        "pid": pl.Int64(),
        "program": pl.String(),
        "host": pl.String(),
        "time": TIME,
    }
)
CUT_LINES, UNKNOWN_CALLS = "cut_lines", "unknown_calls"


class Calls(NamedTuple):
    rows: pl.DataFrame  # with any of the schema's columns
    architectures: frozenset[str]  # that the trace could be of


@dataclass(frozen=True)
class Format:
    is_certain: Callable[[bytes], bool]  # of a file's head, among inputs of every kind
    read: Callable[[Stream, Account], Iterator[Calls]]
    is_likely: Callable[[bytes], bool] | None = None  # where a trace is expected


def program_name(path: str) -> str:
    return printable(path.removesuffix(" (deleted)").rpartition("/")[2])


def from_epoch(seconds: pl.Expr) -> pl.Expr:
    return (seconds.cast(pl.Float64) * 1e6).round().cast(pl.Int64).cast(TIME)


def count_oddity(account: Account, name: str, count: SupportsInt) -> None:
    if count:
        account.limits[name] = account.limits.get(name, 0) + int(count)


def count_skipped(account: Account, reason: str, count: SupportsInt) -> None:
    if count:
        account.skipped[reason] += int(count)
