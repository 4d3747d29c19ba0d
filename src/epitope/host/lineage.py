"""Which process made each line of strace's output, and which program it was running."""

import re
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from epitope.host.calls import count_oddity, program_name
from epitope.sources.account import Account

GONE = "+++"
FORKS, EXECS, ENDS = {"clone", "clone3", "fork", "vfork"}, {"execve", "execveat"}, {"exit", "exit_group", GONE}
NO_PID = -1  # on a terminal, strace names no process while there is only one
MOST_PROCESSES = 1 << 16
RESULT = re.compile(r'\) += (-?\d{1,10}|\?)[^"]*$')
PATH = re.compile(r'\((?:[^"]*, )?"((?:[^"\\]|\\.)*)"')


class Owner(NamedTuple):
    process: int | None = None
    pid: int | None = None
    program: str | None = None


@dataclass
class _Process:
    number: int
    pid: int
    program: str | None
    starting: str | None = None  # the program of an `execve` that has no result yet


class Lineage:
    def __init__(self, account: Account) -> None:
        self._account, self._numbers = account, count()
        self._living: dict[int, _Process] = {}
        self._forking: dict[int, str | None] = {}  # by process, the programs of forks that have no result yet
        self._early: dict[int, None] = {}  # children that spoke before their fork's result

    def follow(self, pid: int, call: str, is_start: bool, line: str) -> Owner:
        process = self._find(pid, is_start)
        if process is None:
            return Owner()
        result = match[1] if (match := RESULT.search(line)) else None
        owner = self._owner(process)
        if call in FORKS:
            self._fork(process, result)
        elif call in EXECS:
            self._exec(process, line if is_start else "", result)
            if owner.program is None:  # strace's own first call belongs with the program that it starts
                owner = self._owner(process)
        elif call in ENDS and "superseded by execve" not in line:
            del self._living[process.pid]
            self._forking.pop(process.number, None)
        return owner

    def _owner(self, process: _Process) -> Owner:
        return Owner(process.number, None if process.pid == NO_PID else process.pid, process.program)

    def _find(self, pid: int, is_start: bool) -> _Process | None:
        if pid in self._living:
            return self._living[pid]
        if pid == NO_PID and self._living:
            return next(iter(self._living.values()))
        if NO_PID in self._living and not (is_start and self._forking):  # the first process, named at last
            first = self._living.pop(NO_PID)
            first.pid, self._living = pid, {pid: first} | self._living
            return first
        if not is_start:
            return None
        if self._forking:
            self._early[pid] = None
        return self._add(pid, next(reversed(self._forking.values()), None))

    def _add(self, pid: int, program: str | None) -> _Process:
        self._living[pid] = _Process(next(self._numbers), pid, program)
        for table in (self._living, self._forking, self._early):
            if len(table) > MOST_PROCESSES:
                del table[next(iter(table))]
                count_oddity(self._account, "processes_forgotten", 1)
        return self._living[pid]

    def _fork(self, parent: _Process, result: str | None) -> None:
        if result is None:
            self._forking[parent.number] = parent.program
            return
        self._forking.pop(parent.number, None)
        if result.isdecimal() and (child := int(result)):
            if child in self._early:
                del self._early[child]
            else:
                self._add(child, parent.program)

    def _exec(self, process: _Process, first_half: str, result: str | None) -> None:
        if first_half:
            process.starting = program_name(path[1]) or None if (path := PATH.search(first_half)) else None
        if result == "0":
            process.number, process.program = next(self._numbers), process.starting
