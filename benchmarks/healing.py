"""Time what healing adds: learning a baseline from a capture, scanning with it, 1,000 signatures, and `confirm`.

python benchmarks/healing.py CAPTURE
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import median

from side_by_side import EPITOPE, timed

import epitope
from epitope.detect.conditions import Condition
from epitope.detect.signatures import Standing
from epitope.healing.cover import blank
from epitope.healing.vocabulary import FLOWS
from epitope.synthetic.story import port_scan
from epitope.synthetic.wire import Wire


def made_up_signatures(count):
    chance, sizes = Random(0), [name for name, by_size in FLOWS.features.items() if by_size]
    for _ in range(count):
        rare, *common = chance.sample(sizes, 3)
        least = float(chance.randrange(2_000, 10**6))
        conditions = (
            Condition("proto", "is", (chance.choice(["TCP", "UDP"]),)),
            Condition(rare, "at least", least),
            Condition(rare, "at most", least + 1),
            *(Condition(name, "at most", float(chance.randrange(1, 5000))) for name in common),
        )
        yield replace(blank("made up", origin="a benchmark"), conditions=conditions, standing=Standing.ACTIVE)


def main(capture):
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out"
        states = {name: epitope.State(Path(scratch) / name) for name in ("empty", "1,000 signatures", "baseline")}

        def run(state, *arguments):
            return timed([*EPITOPE, *arguments, "--state", str(states[state].folder)], out)[0]

        states["1,000 signatures"].save_signatures(list(made_up_signatures(1000)), "to be timed")
        print(f"learn: {run('baseline', 'learn', capture):.1f} s")
        rounds = [{name: run(name, "scan", capture) for name in states} for _ in range(5)]
        for name in states:
            print(f"scan, {name}: {median(each[name] for each in rounds):.2f} s")
        wire, attack = Wire(), Path(scratch) / "scan.pcap"
        port_scan(wire, 0, "10.9.9.9", "10.9.9.10")
        attack.write_bytes(wire.pcap())
        [incident] = epitope.scan(attack, state=states["baseline"]).incidents
        pool = len(states["baseline"].benign_rows())
        print(f"confirm, against {pool:,} flows: {run('baseline', 'confirm', incident.id):.1f} s")


if __name__ == "__main__":
    main(sys.argv[1])
