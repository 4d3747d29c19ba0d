"""What a log format is made of."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from epitope.sources.inputs import Stream

# Rows of text columns, each with its `line`, from a stream read in blocks of about so many bytes.
Rows = Callable[[Stream, int], Iterator[pl.DataFrame]]


@dataclass(frozen=True)
class Format:
    rows: Rows
    # Keeps every row, and gives `time`, `src_ip` and `dest_ip`, null in a bad one. One with a `skip` is not read.
    parse: Callable[[pl.DataFrame], pl.DataFrame]
    frames: Callable[[pl.DataFrame], dict[str, pl.DataFrame]]  # of the good rows: `flows`, `halves` or messages
    gives: Sequence[str]
