"""Time the console's pages and verdicts over HTTP on loopback, against many made-up incidents.

    python benchmarks/console.py [--incidents 1000000] [--state DIR]

A state folder that is given is filled once and can be used again. It exits with 1 if a page's median is over 200 ms.
"""

import argparse
import secrets
import statistics
import sys
import tempfile
import threading
import time
from datetime import timedelta
from pathlib import Path
from random import Random

import httpx

import epitope
from epitope import Incident, Kind, Severity, Stage
from epitope.api.accounts import Accounts
from epitope.engine import Verdict
from epitope.flows.schema import FLOW_SCHEMA
from epitope.incidents.traffic import Traffic
from epitope.server.listener import Listener
from epitope.store.accounts import Role
from epitope.store.queue import Query, View
from epitope.synthetic.story import story

BUDGET_MS = 200
BATCH = 20_000
YEAR = timedelta(days=365)
BUSY_HOST = "10.1.0.1"  # the target of half of all incidents


def made_up(number: int, chance: Random, like: Incident) -> Incident:
    actor = f"10.2.{chance.randrange(200)}.{chance.randrange(1, 250)}"
    target = chance.choice([BUSY_HOST, f"10.3.{chance.randrange(20)}.{chance.randrange(1, 250)}"])
    start, kind = like.first_seen - YEAR * chance.random(), chance.choice(list(Kind))
    return Incident(
        kind,
        chance.choices(list(Severity), (60, 30, 9, 1))[0],
        f"{actor} shows {kind.words} against {target}",
        f"{like.explanation} Case {number}.",
        [actor],
        [target],
        Traffic(start, start + timedelta(minutes=chance.randrange(60)), (actor,), (target,)),
        chance.randrange(1, 100_000),
        stages=chance.sample(list(Stage), chance.choice([1, 1, 2])),
    )


def fill(state: epitope.State, count: int, scratch: Path) -> None:
    for name, capture in story().items():
        (scratch / name).write_bytes(capture)
    epitope.learn(scratch / "monday", state)
    like, chance = epitope.scan(scratch / "tuesday", state=state).incidents[0], Random(0)
    started = time.perf_counter()
    for first in range(0, count, BATCH):
        found = [made_up(number, chance, like) for number in range(first, min(first + BATCH, count))]
        state.record(f"made-up-{first}", [], Verdict(found, []), {}, FLOW_SCHEMA.to_frame())
    print(f"Made and recorded {count / (time.perf_counter() - started):,.0f} incidents a second")
    state.suppress(epitope.Suppression("a lab", network="10.2.7.0/24"))
    Accounts(state).add("benchmark", Role.ANALYST, secrets.token_hex(16))


def milliseconds(client: httpx.Client, method: str, path: str) -> float:
    started = time.perf_counter()
    client.request(method, path).raise_for_status()
    return (time.perf_counter() - started) * 1000


def measure(state: epitope.State, client: httpx.Client, repeats: int) -> float:
    """Returns the slowest page's median."""
    real = state.find(Query(View.ALL, "203.0.113.7")).incidents[0].id
    late = state.find(Query(limit=5000)).next or ""
    signature = state.confirm(real)[0].id
    queues = (
        *("", "view=all", "view=suppressed", "view=all&order=newest", f"after={late}", "severity=critical"),
        *("kind=beacon", f"search={BUSY_HOST}&kind=flood", "search=10.2.9.9", "search=10.2.9.9&order=newest"),
        *("search=nowhere", f"view=all&search={BUSY_HOST}+nowhere", f"search={real[:8]}"),
    )
    pages = "/", f"/incidents/{real}", f"/hosts/{BUSY_HOST}", "/signatures", f"/signatures/{signature}", "/audit"
    medians = []
    print(f"{'first':>8} {'median':>8} {'worst':>8}  ms, with {state.totals().views[View.ALL]:,} incidents")
    for path in (*pages, "/suppressions", "/api/incidents", "/api/changes", *(f"/incidents?{each}" for each in queues)):
        first, *times = (milliseconds(client, "GET", path) for _ in range(repeats + 1))
        medians.append(statistics.median(times))
        print(f"{first:8.0f} {medians[-1]:8.0f} {max(times):8.0f}  {path}")
    for act in ("reopen", "preview", "dismiss", "reopen", "confirm"):
        taken = milliseconds(client, "GET" if act == "preview" else "POST", f"/api/incidents/{real}/{act}")
        print(f"{taken:8.0f} {'':17}  {act}")
    return max(medians)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--incidents", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--state", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        state = epitope.State(options.state or Path(scratch) / "state")
        if not state.totals().views[View.ALL]:
            fill(state, options.incidents, Path(scratch))
        token = Accounts(state).new_token("benchmark", timedelta(hours=1), "benchmark")
        listener = Listener(state, "127.0.0.1", 0, None, None, (), 1)
        threading.Thread(target=listener.run, daemon=True).start()
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=listener.url, headers=headers, timeout=600, trust_env=False) as client:
            slowest = measure(state, client, options.repeats)
        listener.stop()
    print(f"The slowest page takes {slowest:.0f} ms, against a budget of {BUDGET_MS}.")
    return int(slowest > BUDGET_MS)


if __name__ == "__main__":
    sys.exit(main())
