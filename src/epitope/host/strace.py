"""The output of strace, to a file or a terminal, with or without `-f` and any of its timestamps.

A call counts where it starts, so the resumed half of an unfinished one only gives its result.
"""

import re
from collections.abc import Iterator

import polars as pl

from epitope.host.calls import (
    BLOCK_BYTES,
    CUT_LINES,
    UNKNOWN_CALLS,
    Calls,
    Format,
    count_oddity,
    count_skipped,
    from_epoch,
)
from epitope.host.lineage import ENDS, EXECS, FORKS, GONE, NO_PID, Lineage
from epitope.host.names import known_names, likely_architectures
from epitope.sources.account import Account
from epitope.sources.inputs import Stream
from epitope.sources.logs.text import blocks, head_lines, lines_of

col, text = pl.col, pl.col("text")
LINE = (
    r"^(?:(?:\[pid +)?(?P<pid>[0-9]{1,7})(?:<[^>]*>)?\]?[ \t]+)?"
    r"(?:(?:(?P<time>[0-9]{9,10}(?:\.[0-9]+)?)|[0-9]+[:.][0-9:.]+) +)?(?:\(\+ *[0-9.]+\) )?"
    r"(?:\[[ 0-9a-f?]+\] )*"  # the call's number and address
    r"(?:(?P<call>[a-z_][a-z0-9_]*)\(|<\.\.\. (?P<resumed>[a-z0-9_]+) resumed>|(?P<gone>\+\+\+ )|(?P<signal>--- ))"
)
WHOLE = r"\) += |<unfinished \.\.\.>$|<detached \.\.\.>$"
ATTACHED = re.compile(rb"(?:/[\w/]*/)?strace: Process \d+ attached\r?\n")  # it lands in the middle of other lines
LINES_TO_JUDGE = 30


def _is_certain(head: bytes) -> bool:
    lines = [line.strip() for line in head_lines(head)[:LINES_TO_JUDGE]]
    starts = ((re.match(LINE, line), line) for line in lines)
    return any(start and start["call"] in known_names() and re.search(WHOLE, line) for start, line in starts)


def _parsed(lines: pl.DataFrame, account: Account) -> pl.DataFrame:
    """The lines that start or resume a call, or end a process."""
    rows = lines.select(text, text.str.extract_groups(LINE).struct.unnest(), whole=text.str.contains(WHOLE))
    rows = rows.with_columns(known=col("call").is_in(known_names()), pid=col("pid").cast(pl.Int64).fill_null(NO_PID))
    # With neither a known name nor a result, it is the traced program's own output.
    rows = rows.with_columns(call=pl.when(col("known") | col("whole")).then("call"))
    calls, notes = rows.drop_nulls("call"), rows["gone"].count() + rows["signal"].count()
    account.read += len(rows)
    count_skipped(account, "rest of an unfinished call", rows["resumed"].count())
    count_skipped(account, "signal or exit", notes)
    count_skipped(account, "not a call", len(rows) - len(calls) - notes - rows["resumed"].count())
    count_oddity(account, CUT_LINES, (~calls["whole"]).sum())
    count_oddity(account, UNKNOWN_CALLS, (~calls["known"]).sum())
    rows = rows.with_columns(name=pl.coalesce("call", "resumed", pl.when(col("gone").is_not_null()).then(pl.lit(GONE))))
    return rows.drop_nulls("name")


def _with_processes(rows: pl.DataFrame, lineage: Lineage) -> pl.DataFrame:
    """Only the few lines at which a process can begin, change or end are followed one by one."""
    turns, is_call = col("name").is_in({*FORKS, *EXECS, *ENDS}), col("call").is_not_null()
    after_turn = (turns | ~is_call).shift(fill_value=True).over("pid") & is_call
    alone_again = (col("pid") == NO_PID) & (col("pid").shift() != NO_PID)
    rows = rows.with_row_index("row")
    events = rows.filter(turns | col("pid").is_first_distinct() | after_turn | alone_again)
    owners = [
        (row, *lineage.follow(*event))
        for row, *event in events.select("row", "pid", "name", is_call, "text").iter_rows()
    ]
    schema = {"row": pl.UInt32, "process": pl.UInt64, "own_pid": pl.Int64, "program": pl.String}
    known = pl.DataFrame(owners, schema, orient="row")
    rows = rows.with_columns(
        row=pl.when(col("row").is_in(known["row"].implode())).then("row").forward_fill().over("pid")
    )
    rows = rows.filter(is_call).join(known, "row", maintain_order="left")
    return rows.select("call", "process", "program", pid="own_pid", time=from_epoch(col("time")))


def _read(stream: Stream, account: Account) -> Iterator[Calls]:
    lineage, architectures = Lineage(account), frozenset[str]()
    for line, block in blocks(stream, BLOCK_BYTES):
        rows = _with_processes(_parsed(lines_of(line, ATTACHED.sub(b"", block)), account), lineage)
        if len(rows):
            architectures = architectures or likely_architectures(rows["call"].unique())
            yield Calls(rows, architectures)


FORMAT = Format(_is_certain, _read)
