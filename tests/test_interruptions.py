"""Each command that writes is stopped at a seeded byte of what it writes: killed, or told that the disk is full."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from random import Random

import pytest

import epitope
from tests.host.made_up import as_audit, serving
from tests.models.rows import table
from tests.store.taught import tuesday_state  # noqa: F401
from tests.test_damage import SIGNATURES

ROUNDS = int(os.environ.get("EPITOPE_KILL_ROUNDS", 1))
# Past the limit on a file's size, a write fails; or it kills, with the signal's default action.
LIMITED = """
import resource, signal, sys
from epitope.cli import main
size = int(sys.argv.pop(1))
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv.pop(1)))
resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
main()
"""
COMMANDS = [
    "scan {days}/wednesday.pcap --heal --flows out/flows.csv",
    "scan {days}/wednesday.pcap --no-state --out out",
    "flows {days}/tuesday.pcap --out out/flows.parquet",
    "learn {days}/wednesday.pcap",
    "confirm {id}",
    "dismiss {id}",
    "signatures import theirs.toml",
    "suppress add --address 10.0.0.99 --reason ours",
    "train rows.csv --design elm-hmm --out out/model",
    "score {days}/tuesday.pcap --out out/scores.csv",
    "host learn trace",
    "state backup out/backup",
    "state restore other --replace",
    "state purge 10.0.0.99",
]


def content(folder):
    """What is known, and the files that were written. Opening the state undoes what was left half done."""
    state = epitope.State(folder / "state")
    known = (
        {(each.id, each.status, len(state.flows(each))) for each in state.incidents()},
        {each.id for each in state.signatures()},
        len(state.benign_rows()),
    )
    with closing(sqlite3.connect(state.folder / "epitope.sqlite")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return known, {path.name: path.stat().st_size for path in (folder / "out").glob("[!.]*")}


@pytest.fixture(scope="module")
def start(tuesday_state, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("start")
    shutil.copytree(tuesday_state.folder, folder / "state")
    table(400).write_csv(folder / "rows.csv")
    (folder / "theirs.toml").write_text(SIGNATURES)
    (folder / "trace").write_text("".join(as_audit(serving(seed), pid=700 + seed) for seed in range(40)))
    other = epitope.State(shutil.copytree(folder / "state", folder / "other-state"))
    other.purge("10.0.0.99")
    other.backup(folder / "other")
    return folder


@pytest.mark.parametrize("command", COMMANDS)
def test_all_that_is_stored_stays_whole(command, start, days, tmp_path):
    anomaly = next(each for each in epitope.State(start / "state").incidents() if each.kind == "anomaly")
    words, chance = command.format(days=days, id=anomaly.id).split(), Random(command)

    def run(name, size, action):
        folder = shutil.copytree(start, tmp_path / name)
        environment = os.environ | {"EPITOPE_STATE": "state", "PYTHONDONTWRITEBYTECODE": "1"}
        arguments = [sys.executable, "-c", LIMITED, str(size), action, *words]
        ended = subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
        return ended, *content(folder)

    before, _ = content(start)
    ended, after, files = run("whole", -1, "SIG_IGN")
    assert ended.returncode == 0, ended.stderr
    largest = max(files.values(), default=0) or (start / "state/epitope.sqlite").stat().st_size
    stopped = 0
    for number, action in enumerate(["SIG_IGN", "SIG_DFL"] * ROUNDS):
        ended, known, written = run(str(number), int(largest ** chance.uniform(0.6, 0.95)), action)
        assert all(part in both for part, *both in zip(known, before, after, strict=True))
        assert written.keys() - {"summary.json"} <= {name for name in files if files[name] == written.get(name)}
        assert ended.returncode in (0, 2 if action == "SIG_IGN" else -signal.SIGXFSZ), ended.stderr
        assert "Traceback" not in ended.stderr
        stopped += ended.returncode != 0
    assert stopped
