"""Telling a log's format from its first bytes."""

import shlex

from epitope.errors import EpitopeError
from epitope.sources.inputs import Input
from epitope.sources.logs import argus, eve, flow_files, nfdump, zeek
from epitope.sources.logs.format import Format
from epitope.sources.logs.text import BARE_RETURNS, head_lines


def log_format(source: Input, head: bytes) -> Format | None:
    if head.startswith(flow_files.PARQUET_MAGIC):
        return flow_files.PARQUET
    if head.startswith(nfdump.BINARY_MAGIC):
        command = f"nfdump -r {shlex.quote(str(source.path))} -o csv > flows.csv"
        raise EpitopeError(f"{source}: nfdump's binary format; convert it with `{command}`")
    lines = head_lines(head)
    if b"\r" in head and b"\n" not in head and lines[0].replace("\r", "").replace("\t", "").isprintable():
        raise EpitopeError(f"{source}: {BARE_RETURNS}")
    for module in (eve, flow_files, argus, nfdump, zeek):
        if found := module.recognise(lines):
            return found
    if any(line.lstrip().startswith("#fields") for line in lines):
        raise EpitopeError(f"{source}: a Zeek log, but not conn, dns, http, ssl or ssh")
    return None


def recognise(source: Input, head: bytes) -> Format:
    """For commands that take only traffic, to which a table with addresses is one more log."""
    found = log_format(source, head)
    if found in (None, flow_files.PARQUET):
        from epitope.sources.tables.traffic import table_format

        found = table_format(source, head) or found
    if found:
        return found
    raise EpitopeError(f"{source}: not a pcap or pcapng capture, nor a Zeek, EVE, Argus, nfdump or flow log in UTF-8")
