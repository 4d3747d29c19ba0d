"""Every format of trace."""

from epitope.host import adfa, auditd, strace
from epitope.host.calls import Format

FORMATS = (adfa.LINUX, adfa.WINDOWS, auditd.FORMAT, strace.FORMAT)


def format_of(head: bytes) -> Format | None:
    return next((each for each in FORMATS if (each.is_likely or each.is_certain)(head)), None)
