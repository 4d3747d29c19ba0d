"""The names of system calls, by architecture and number."""

from collections.abc import Collection
from functools import cache
from importlib.resources import files
from typing import NamedTuple

X86 = frozenset({"x86_64", "i386"})


class Table(NamedTuple):
    audit_code: str
    names: dict[int, str]


@cache
def tables() -> dict[str, Table]:
    found = {}
    for line in files(__package__).joinpath("call_numbers.txt").read_text().splitlines():
        if not line.startswith("#"):
            architecture, audit_code, *calls = line.split()
            names, number = {}, -1
            for given, _, name in (call.rpartition("=") for call in calls):
                number = int(given) if given else number + 1
                names[number] = name
            found[architecture] = Table(audit_code, names)
    return found


@cache
def known_names() -> frozenset[str]:
    return frozenset(name for table in tables().values() for name in table.names.values())


def unknown_call(number: object) -> str:
    return f"syscall_{number}"


def likely_architectures(calls: Collection[str]) -> frozenset[str]:
    """Those that have the most of these calls, for a trace that does not say."""
    used = set(calls)
    # On x86, a program that starts must ask the kernel for its thread's storage.
    is_other = "set_tid_address" in used and not used & {"arch_prctl", "set_thread_area"}
    is_other &= used >= {"execve", "brk"}
    fits = {
        name: len(used.intersection(table.names.values()))
        for name, table in tables().items()
        if not (is_other and name in X86)
    }
    return frozenset(name for name, fit in fits.items() if fit == max(fits.values()))
