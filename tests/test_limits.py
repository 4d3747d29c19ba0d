"""Input past each stated limit is refused by name, by a process whose time and memory are capped."""

import gzip
import json
import struct
import subprocess
import sys

import pytest

from epitope.synthetic.wire import Wire
from tests.live.running import scanning
from tests.test_damage import ZEEK

CAPPED = """
import resource, sys, threading, time, os
from epitope.cli import main

def guard():
    while int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() < 2 << 30:
        time.sleep(0.01)
    os._exit(99)

resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
threading.Thread(target=guard, daemon=True).start()
main()
"""
DEEP, MANY = 100_000, [*range(1, 999)]
RULE = "alert tcp {} any -> any any (sid:1;)"
VOTE = '{{ part = "vote", members = [{}] }}'


def bomb(start, filler, gigabytes=16):
    return gzip.compress(start.encode()) + gzip.compress(filler * ((16 << 20) // len(filler))) * 64 * gigabytes


def nested(template, inner, depth):
    for _ in range(depth):
        inner = template.format(inner)
    return inner


CASES = {
    "line": (lambda: bomb(ZEEK, b"x"), "scan {}", "is over 16 MB long"),
    "table line": (lambda: bomb("a,b\n1,2\n" * 9, b"x"), "train {}", "is over 16 MB long"),
    "record": (lambda: Wire().pcap() + struct.pack("<4I", 0, 0, 1 << 31, 1 << 31) + bytes(99), "scan {}", "damaged"),
    "compressed twice": (lambda: gzip.compress(bomb(ZEEK, b"x", 1)), "scan {}", "not a pcap"),
    "columns": (lambda: ("1," * 5000 + "1\n") * 3, "train {}", "over 5,000 columns"),
    "rules": (lambda: bomb("", b"# a comment\n"), "rules check {}", "over 1 GB"),
    "rule lists": (lambda: RULE.format("[" * DEEP + "1.1.1.1" + "]" * DEEP), "scan t.pcap --rules {}", "nested"),
    "indicators": (lambda: '{"objects":' * DEEP + "[]" + "}" * DEEP, "scan t.pcap --indicators {}", "nested"),
    "firewall": (lambda: '{"nftables":' + "[" * DEEP + "]" * DEEP + "}", "scan t.pcap --defences {}", "nested"),
    "signatures": (lambda: "#" * (17 << 20), "signatures import {}", "16"),
    "signature lists": (lambda: "a = " + "[" * DEEP + "]" * DEEP, "signatures import {}", "nested"),
    "settings": (lambda: "a = " + "[" * DEEP + "]" * DEEP, "scan t.pcap --config {}", "nested"),
    "design": (lambda: "detect = " + nested(VOTE, '{ part = "tree" }', 500), "train t.csv --design {}", "nested"),
    "grid": (
        lambda: "detect = " + VOTE.format(f'{{ part = "forest", grid = {{ trees = {MANY}, depth = {MANY} }} }}'),
        "train t.csv --design {}",
        "1,000",
    ),
    "model": (
        lambda: struct.pack("<Q", 1 << 60) + json.dumps({}).encode(),
        "scan t.pcap --model {}",
        "not a",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_input_past_a_limit_is_refused(case, tmp_path):
    make, command, cause = CASES[case]
    (tmp_path / "input").write_bytes(content.encode() if isinstance(content := make(), str) else content)
    (tmp_path / "t.pcap").write_bytes(scanning().pcap())
    (tmp_path / "t.csv").write_text("size,label\n1,normal\n")
    words = [sys.executable, "-c", CAPPED, *command.format("input").split()]
    ended = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    last = ended.stderr.splitlines()[-1]
    assert (ended.returncode, "input" in last, cause in last) == (2, True, True), ended.stderr[-1000:]
