import gzip
import re
import subprocess
import sys
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from epitope import EpitopeError, host
from epitope.host import adfa, auditd, strace, stretches, traces
from epitope.host.names import likely_architectures, tables
from tests.host.made_up import START, as_adfa, as_audit, processes, read, serving, write

TO_A_FILE = """\
10 execve("/bin/make", ["make"], 0x7f /* 4 vars */) = 0
10 arch_prctl(ARCH_SET_FS, 0x7f) = 0
10 vfork( <unfinished ...>
11 dup2(3, 1) = 1
11 execve("/usr/local/bin/cc", ["cc"], 0x7f) = -1 ENOENT (No such file or directory)
11 execve("/usr/bin/cc", ["cc", ") = 5"], 0x7f <unfinished ...>
10 <... vfork resumed>) = 11
10 wait4(-1,  <unfinished ...>
11 <... execve resumed>) = 0
11 write(1, "read(", 5) = 5
11 exit_group(0) = ?
11 +++ exited with 0 +++
10 <... wait4 resumed>NULL, 0, NULL) = 11
10 --- SIGCHLD {si_signo=SIGCHLD} ---
10 clone(child_stack=NULL, flags=SIGCHLD) = 11
11 getpid() = 11
11 +++ killed by SIGKILL +++
10 exit_group(0) = ?
10 +++ exited with 0 +++
"""
EXPECTED = [
    (10, "make", "execve arch_prctl vfork wait4 clone exit_group"),
    (11, "cc", "write exit_group"),
    (11, "make", "dup2 execve execve"),
    (11, "make", "getpid"),
]


def on_a_terminal(text):
    lines = [re.sub(r"^(\d+) ", r"[pid    \1] ", line) for line in text.splitlines()]
    for alone in (0, 1, 2, 12, 13, 14, 17, 18):
        lines[alone] = lines[alone].partition("] ")[2]
    lines[2] = "vfork(strace: Process 11 attached\n <unfinished ...>"
    return "\n".join(lines)


@pytest.mark.parametrize(
    "stamp", ["", "11:19:44 ", "11:19:44.208401 ", "     0.000960 ", f"{START}.5 ", f"{START} ", "[  59] [00007fb7] "]
)
@pytest.mark.parametrize("block_bytes", [1, 150, 1 << 20])
def test_strace_lines_are_sorted_by_process_and_program(tmp_path, monkeypatch, stamp, block_bytes):
    monkeypatch.setattr(strace, "BLOCK_BYTES", block_bytes)
    path = write(tmp_path / "t", re.sub(r"(?m)^(\d+ )", rf"\g<1>{stamp}", TO_A_FILE))
    assert processes(path) == EXPECTED
    rows, found = read(path)
    assert (found.account.read, found.account.analysed) == (19, 12) and "x86_64" in found.architectures
    assert rows["start"].dt.epoch("s").to_list() == [START if str(START) in stamp else None] * 4


@pytest.mark.parametrize(
    "saved",
    [on_a_terminal, lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda text: gzip.compress(text.encode())],
)
def test_strace_output_however_it_was_saved(tmp_path, saved):
    assert processes(write(tmp_path / "t", saved(TO_A_FILE))) == EXPECTED


def test_cut_lines_and_unknown_calls_are_counted_and_survived(tmp_path):
    text = b'ad, 5) = 5\nread(3, "\xff", 1) = 1\nmain(oops\nsyscall_0x3e7(0) = -1 ENOSYS\nclose(3) = 0\nwrite(1, "ab'
    rows, found = read(write(tmp_path / "t", text))
    assert rows["calls"].to_list() == [["read", "syscall_0x3e7", "close", "write"]]
    assert (found.account.skipped, found.account.limits) == ({"not a call": 2}, {"cut_lines": 1, "unknown_calls": 1})


@given(st.lists(st.sampled_from([*TO_A_FILE.splitlines(), *on_a_terminal(TO_A_FILE).splitlines()]), max_size=40))
def test_no_order_of_lines_loses_a_call(tmp_path, lines):
    rows, found = read(write(tmp_path / "t", "\n".join(["getpid() = 1", *lines])))
    assert rows["calls"].list.len().sum() == found.account.analysed


def test_straces_architecture_is_told_from_its_calls():
    assert likely_architectures({"arch_prctl", "newfstatat"}) == {"x86_64"}
    assert likely_architectures({"set_thread_area", "mmap2"}) == {"i386"}
    assert "x86_64" not in likely_architectures({"execve", "brk", "set_tid_address", "newfstatat"})
    assert likely_architectures({"read", "write"}) == set(tables())


@pytest.mark.parametrize("block_bytes", [100, 1 << 20])
def test_auditd_records_are_named_by_their_architecture(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(auditd, "BLOCK_BYTES", block_bytes)
    forged = "type=USER_CMD msg=audit(1700000000.1:9): msg='" + as_audit(["ptrace"])
    text = (
        as_audit(["execve", "read"], pid=5, node="web1")
        + forged
        + as_audit(["execve"], pid=6, exe=b"/tmp/a b\x1b".hex().upper(), architecture="i386")
        + as_audit(["read"], pid=5, node="web1").replace("syscall=0", "syscall=999")
        + as_audit(["close"], pid=5, node="web1").replace("\n", "\x1dARCH=x86_64 SYSCALL=close\n")
        + "----\ntype=SYSCALL msg=audit(01/04/2024 10:00:00.1:7) : arch=x86_64 syscall=kill ppid=1 pid=7 exe=/bin/sh \n"
        + as_audit(["read"])[:-20]
    )
    path = write(tmp_path / "audit.log", text)
    assert processes(path) == [
        (5, "served", "execve read syscall_999 close"),
        (6, "a b\\x1b", "i386:execve"),
        (7, "sh", "kill"),
    ]
    rows, found = read(path)
    assert (rows["host"][0], rows["start"][0].timestamp(), found.architectures) == ("web1", START + 0.25, {"x86_64"})
    assert found.account.skipped == {"not a SYSCALL record": 2, "cut line": 1}
    assert found.account.limits == {"unknown_calls": 1}


@pytest.mark.parametrize("block_bytes", [2, 1 << 20])
def test_adfa_traces(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(adfa, "BLOCK_BYTES", block_bytes)
    rows, found = read(write(tmp_path / "ld.txt", "5 3 3 x 6 999 168"))
    assert rows["calls"].to_list() == [["open", "read", "read", "close", "syscall_999", "poll"]]
    assert (found.architectures, found.account.skipped) == ({"i386"}, {"not a call": 1})
    rows, found = read(write(tmp_path / "wd.GHC", "ntdll.dll+0x16d33 KERNEL32.dll+0x1bb9 "))
    assert (rows["calls"][0].to_list(), found.architectures) == (
        ["ntdll.dll+0x16d33", "kernel32.dll+0x1bb9"],
        {"Windows"},
    )


def test_only_unmistakable_traces_are_recognised():
    for text in (TO_A_FILE, on_a_terminal(TO_A_FILE), as_audit(["read"]), as_adfa(serving(1))):
        assert host.recognise(text.encode())
    for text in ("", "1 2 3", "80\n443\n" * 50, "a,b\n1,2\n", '{"event_type":"flow"}', "#separator \\x09", "f(x) = 3"):
        assert not host.recognise(text.encode())


def test_recognising_loads_no_heavy_library():
    code = "import sys, epitope.host as h; h.recognise(b'x'); print({'jax', 'numba', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("batch_calls", [1, 1000])
def test_a_long_process_is_cut_alike_whatever_the_batch(tmp_path, monkeypatch, batch_calls):
    monkeypatch.setattr(stretches, "STRETCH", 10)
    monkeypatch.setattr(traces, "BATCH_CALLS", batch_calls)
    monkeypatch.setattr(adfa, "BLOCK_BYTES", 16)
    rows, _ = read([write(tmp_path / name, as_adfa(serving(1)[:size])) for name, size in (("a", 34), ("b", 25))])
    rows = rows.sort("trace", maintain_order=True)
    assert rows["calls"].list.len().to_list() == [10, 10, 14, 10, 10, 5]
    assert [call for each in rows["calls"] for call in each] == serving(1)[:34] + serving(1)[:25]


def test_idle_processes_are_closed_so_that_memory_is_flat(tmp_path, monkeypatch):
    monkeypatch.setattr(stretches, "MOST_WAITING", 10)
    rows, found = read(write(tmp_path / "t", "".join(as_audit(["read"] * 4, pid) for pid in range(1, 6))))
    assert (rows["pid"].to_list(), found.account.limits) == ([1, 2, 3, 4, 5], {"idle_processes_closed": 3})


def test_what_is_no_trace_is_refused_by_name_or_left_out_of_a_folder(tmp_path):
    notes = write(tmp_path / "notes.txt", "Some notes.")
    with pytest.raises(EpitopeError, match=r"notes\.txt: not strace output"):
        read(notes)
    write(tmp_path / "t", TO_A_FILE)
    assert read(tmp_path)[1].account.warnings == [f"left out, as not traces: {notes}"]


@pytest.mark.parametrize("harm", [lambda data: data[:-30], lambda data: data.replace(b"3 3 3", b"3 4 3")])
def test_a_damaged_archive_is_refused(tmp_path, harm):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("one.txt", "3 3 3 6")
    with pytest.raises(EpitopeError, match=r"a\.zip.*cannot be unzipped"):
        read(write(tmp_path / "a.zip", harm((tmp_path / "a.zip").read_bytes())))
