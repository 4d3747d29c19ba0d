"""Time Epitope and whichever peers are installed on one capture: whole processes, in turn, reading the file only.

python benchmarks/side_by_side.py CAPTURE [--rounds N]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

EPITOPE = [sys.executable, "-m", "epitope"]


def races(capture: str, out: str) -> list[dict[str, list[str]]]:
    """Ours comes first in each."""
    suricata = ["suricata", "-r", capture, "-S", os.devnull, "-l", out, "-k", "none", "--set", "stream.midstream=true"]
    return [
        {
            "epitope flows": [*EPITOPE, "flows", capture, "--out", f"{out}/flows.parquet"],
            "nfpcapd": ["nfpcapd", "-r", capture, "-w", out],
            "argus": ["argus", "-X", "-r", capture, "-w", f"{out}/flows.argus"],
        },
        {
            "epitope scan": [*EPITOPE, "scan", capture, "--out", f"{out}/report", "--state", f"{out}/state"],
            "suricata, no rules": suricata,
        },
    ]


def timed(command: list[str], out: Path) -> tuple[float, float]:
    """Wall seconds and peak megabytes of a command that writes into an empty `out`."""
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def run_race(commands: dict[str, list[str]], out: Path, rounds: int) -> None:
    commands = {name: command for name, command in commands.items() if shutil.which(command[0])}
    ours = next(iter(commands))
    timed(commands[ours], out)  # fills the caches
    results = [{name: timed(command, out) for name, command in commands.items()} for _ in range(rounds)]
    walls = {name: median(each[name][0] for each in results) for name in commands}
    for name, wall in walls.items():
        peak = max(each[name][1] for each in results)
        print(f"{name:22} {wall:6.2f} s {peak:6.0f} MB {wall / walls[ours]:6.2f}x our time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out"
        for commands in races(args.capture, str(out)):
            run_race(commands, out, args.rounds)


if __name__ == "__main__":
    main()
