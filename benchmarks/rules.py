"""Time a scan with a rule set against Suricata's, on a capture and on one packet, which gives the cost of starting.

python benchmarks/rules.py CAPTURE RULES [--rounds N]
"""

import argparse
import tempfile
from pathlib import Path

from side_by_side import EPITOPE, run_race

from epitope.synthetic.wire import Wire


def race(capture: str, rules: str, out: Path) -> dict[str, list[str]]:
    theirs = ["suricata", "-r", capture, "-S", rules, "-l", str(out), "-k", "none", "--set", "stream.midstream=true"]
    ours = [*EPITOPE, "scan", capture, "--out", f"{out}/report", "--state", f"{out}/state"]
    return {"epitope scan": [*ours, "--rules", rules], "suricata": theirs, "epitope, no rules": ours}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture")
    parser.add_argument("rules", help="one uncompressed file")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        wire, tiny, out = Wire(), Path(scratch) / "tiny.pcap", Path(scratch) / "out"
        wire.ping(0, "10.0.0.1", "10.0.0.2", b"", None)
        tiny.write_bytes(wire.pcap())
        for title, capture in (("Whole run", args.capture), ("Start-up", str(tiny))):
            print(title)
            run_race(race(capture, args.rules, out), out, args.rounds)


if __name__ == "__main__":
    main()
