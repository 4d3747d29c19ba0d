"""The SYSCALL records of auditd's log, raw or enriched, and of `ausearch` with or without `-i`."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import polars as pl

from epitope.host.calls import (
    BLOCK_BYTES,
    UNKNOWN_CALLS,
    Calls,
    Format,
    count_oddity,
    count_skipped,
    from_epoch,
    program_name,
)
from epitope.host.names import known_names, tables, unknown_call
from epitope.sources.account import Account
from epitope.sources.inputs import Stream
from epitope.sources.logs.text import blocks, head_lines, lines_of

col, text = pl.col, pl.col("text")
RECORD = re.compile(r"\s*(?:node=\S+ )?type=\S+ msg=audit\(")
LINES_TO_JUDGE = 30
# Anchored, because other records quote text that any user can choose.
SYSCALL = r"^(?:node=\S+ )?type=SYSCALL "
FIELDS = {
    "host": r"^node=([\w.:-]+)",
    "time": r"msg=audit\(([0-9]{9,10}\.[0-9]+):",
    "arch": r" arch=(\w+) ",
    "syscall": r" syscall=(\w+)\S* ",
    "ppid": r" ppid=([0-9]{1,9}) ",
    "pid": r" pid=([0-9]{1,9}) ",
    "exe": r' exe=("[^"]*"|[^"\s]\S*)',
}
NARROW = {"i386", "arm"}  # these also run on a 64-bit kernel


def _program(exe: str) -> str | None:
    if re.fullmatch(r"(?:[0-9A-F]{2})+", exe):  # as auditd writes a path with spaces or quotes
        exe = bytes.fromhex(exe).decode(errors="replace")
    return None if exe == "(null)" else program_name(exe.strip('"'))


def _each_distinct(values: pl.Series, convert: Callable[[str], str | None]) -> pl.Series:
    return values.replace_strict({each: convert(each) for each in values.unique()}, return_dtype=pl.String)


def _native(architectures: pl.Series) -> str:
    counts = dict(architectures.value_counts().iter_rows())
    return max(counts, key=lambda name: (name in tables() and name not in NARROW, counts[name], name))


def _call(native: str, arch_and_call: str) -> str:
    """A call made through another architecture's entry is another call."""
    architecture, call = arch_and_call.split()
    if call.isdecimal():
        names = tables()[architecture].names if architecture in tables() else {}
        call = names.get(int(call[:20])) or unknown_call(call)
    return call if architecture == native else f"{architecture}:{call}"


def _records(lines: pl.DataFrame, account: Account) -> pl.DataFrame:
    own = lines.filter(text.str.contains(SYSCALL))
    fields = own.select(text.str.extract(pattern).alias(name) for name, pattern in FIELDS.items())
    whole = fields.drop_nulls(["arch", "syscall", "pid", "exe"])
    account.read += len(lines)
    count_skipped(account, "not a SYSCALL record", len(lines) - len(own))
    count_skipped(account, "cut line", len(own) - len(whole))
    return whole.with_columns(col("arch").replace({table.audit_code: name for name, table in tables().items()}))


def _read(stream: Stream, account: Account) -> Iterator[Calls]:
    native = ""
    for line, block in blocks(stream, BLOCK_BYTES):
        records = _records(lines_of(line, block), account)
        if records.is_empty():
            continue
        native = native or _native(records["arch"])
        calls = _each_distinct(records["arch"] + " " + records["syscall"], partial(_call, native))
        count_oddity(account, UNKNOWN_CALLS, (~calls.str.replace(r"^\w+:", "").is_in(known_names())).sum())
        rows = records.select(
            "host",
            call=calls,
            process=pl.struct("host", "ppid", "pid", "exe").hash(),
            pid=col("pid").cast(pl.Int64, strict=False),
            program=_each_distinct(records["exe"], _program),
            time=from_epoch(col("time")),
        )
        yield Calls(rows, frozenset({native}))


FORMAT = Format(lambda head: any(map(RECORD.match, head_lines(head)[:LINES_TO_JUDGE])), _read)
