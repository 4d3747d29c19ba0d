"""Time `epitope host score` on made-up traces of each format, at two sizes to show whether memory grows.

python benchmarks/host.py [--calls N] [--designs ngrams,lstm]
"""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random

from side_by_side import EPITOPE, timed

from epitope.host.names import tables

ROUTINES, AT_ONCE, MEAN_LIFE = 40, 8, 2000
TRAINING_CALLS = 100_000
NUMBERS = {name: number for number, name in tables()["i386"].names.items()}
NAMES = sorted(name for name in NUMBERS if not any(word in name for word in ("exit", "exec", "fork", "clone")))[::3]
LINES = {
    "strace": '{pid} 1700000000.123456 {call}(3, "/usr/share/some/file", O_RDONLY|O_CLOEXEC) = 0\n',
    "auditd": "type=SYSCALL msg=audit(1700000000.123:456): arch=40000003 syscall={number} success=yes exit=0 a0=3 "
    "a1=7ffd492175c0 a2=80000 a3=0 items=1 ppid=1 pid={pid} auid=1000 uid=0 gid=0 euid=0 suid=0 fsuid=0 egid=0 "
    'sgid=0 fsgid=0 tty=(none) ses=1 comm="served" exe="/usr/sbin/served" subj=unconfined key=(null)\n',
    "adfa": "{number} ",
}


def activity(count: int, seed: int) -> Iterator[tuple[int, str]]:
    """Interleaved processes that each run a random series of fixed routines."""
    fixed, random = Random(0), Random(seed)
    routines = [fixed.choices(NAMES, k=fixed.randint(3, 17)) for _ in range(ROUTINES)]
    pids = list(range(100, 100 + AT_ONCE))
    while count > 0:
        slot, calls = random.randrange(AT_ONCE), random.choice(routines)
        yield from ((pids[slot], call) for call in calls)
        count -= len(calls)
        if random.random() < len(calls) / MEAN_LIFE:
            yield pids[slot], "exit_group"
            pids[slot] = max(pids) + 1


def write_trace(path: Path, line: str, count: int, seed: int) -> Path:
    with path.open("w") as file:
        file.writelines(line.format(pid=pid, call=call, number=NUMBERS[call]) for pid, call in activity(count, seed))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=4_000_000)
    parser.add_argument("--designs", default="ngrams,lstm")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, designs = Path(scratch), args.designs.split(",")
        normal = write_trace(folder / "normal", LINES["auditd"], TRAINING_CALLS, seed=1)
        for design in designs:
            options = ["--design", design, "--out", folder / design, *(["--epochs", "1"] if design == "lstm" else [])]
            subprocess.run([*EPITOPE, "host", "learn", normal, *options], check=True, capture_output=True)
        for form, line in LINES.items():
            for count in (args.calls // 4, args.calls):
                trace = write_trace(folder / "trace", line, count, seed=2)
                for design in designs:
                    command = [*EPITOPE, "host", "score", str(trace), "--model", str(folder / design)]
                    wall, peak = timed(command, folder / "out")
                    print(f"{design:7} {form:7} {count:10,} calls {count / wall:10,.0f} a second {peak:6.0f} MB")


if __name__ == "__main__":
    main()
