"""Time a hub that simulated sensors push incidents to, over HTTPS on loopback.

    python benchmarks/hub.py [--sensors 100] [--incidents 1000] [--batch 500] [--flows 0] [--database URL]

The hub is a process of its own. Each sensor is a thread with its own key and connection, whose pushes are made before
the clock starts. A database that is given must be empty. It exits with 1 under 5,000 incidents a second.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from console import made_up

import epitope
from epitope.fleet.enrolment import enrol, enrolment_of
from epitope.fleet.hub import Hub
from epitope.fleet.link import Enrolment, linked
from epitope.fleet.pushing import incident_body
from epitope.store import columnar
from epitope.store.database import FILE_NAME
from epitope.store.queue import View
from epitope.synthetic.story import story

TARGET = 5000


def pushes(seed: int, like: epitope.Incident, sample: str, options: argparse.Namespace) -> list[bytes]:
    chance = Random(seed)
    entries = [
        {"number": number, "topic": "incident", "body": incident_body(made_up(number, chance, like), sample)}
        for number in range(1, options.incidents + 1)
    ]
    starts = range(0, len(entries), options.batch)
    return [json.dumps({"entries": entries[start : start + options.batch]}).encode() for start in starts]


def deliver(enrolment: Enrolment, bodies: list[bytes]) -> float:
    """Returns the longest wait for an answer."""
    waits = []
    with linked(enrolment) as link:
        for body in bodies:
            started = time.perf_counter()
            link.ask("push", body)
            waits.append(time.perf_counter() - started)
    return max(waits)


def measure(folder: Path, hub: epitope.State, url: str, options: argparse.Namespace) -> float:
    (capture := folder / "tuesday.pcap").write_bytes(story()["tuesday"])
    [like] = epitope.scan(capture, state=(scanned := epitope.State(folder / "scanned"))).incidents
    sample, enrolments = columnar.to_text(scanned.flows(like).head(options.flows)), []
    for number in range(options.sensors):
        enrol(sensor := epitope.State(folder / str(number)), url, Hub(hub).invite(f"sensor-{number}"))
        enrolments.append(enrolment_of(sensor))
    bodies = [pushes(number, like, sample, options) for number in range(options.sensors)]
    started = time.perf_counter()
    with ThreadPoolExecutor(options.sensors) as pool:
        longest = max(pool.map(deliver, enrolments, bodies))
    seconds, stored = time.perf_counter() - started, hub.totals().views[View.ALL]
    if stored != options.sensors * options.incidents:
        sys.exit(f"{options.sensors * options.incidents:,} incidents were sent, and {stored:,} stored")
    print(f"{stored:,} incidents from {options.sensors} sensors in {seconds:.1f} s: {stored / seconds:,.0f} a second")
    print(f"The longest wait for an answer was {longest:.1f} s")
    print(f"Each took {sum(len(body) for own in bodies for body in own) / stored:,.0f} bytes to send")
    if not options.database:
        print(f"Each takes {(hub.folder / FILE_NAME).stat().st_size / stored:,.0f} bytes on disk")
    return stored / seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sensors", type=int, default=100)
    parser.add_argument("--incidents", type=int, default=1000, help="from each sensor")
    parser.add_argument(
        "--batch", type=int, default=500, help="incidents in a push: up to 500; give 50 or fewer with --flows"
    )
    parser.add_argument("--flows", type=int, default=0, help="sampled with each incident, up to 100")
    parser.add_argument("--database", metavar="URL", help="PostgreSQL, in place of SQLite")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        hub = epitope.State(Path(name) / "hub")
        if options.database:
            hub.move_to(options.database)
        command = [sys.executable, "-m", "epitope", "serve", "--hub", "--port", "0", "--state", str(hub.folder)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                return int(measure(Path(name), hub, server.stdout.readline().split()[-1], options) < TARGET)
            finally:
                server.kill()


if __name__ == "__main__":
    sys.exit(main())
