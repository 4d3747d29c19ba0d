"""A hub and its sensors as processes of their own, on loopback."""

import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from typer.testing import CliRunner

import epitope
from epitope.cli import fleet
from epitope.fleet.messages import MOST_ENTRIES
from epitope.fleet.sensor import sync
from tests.fleet.support import anomaly_of, backlog, on_both_databases, standings
from tests.store.made_up import incident, record

SERVE = "import typer, epitope.cli.serve as s; typer.run(s.serve)"
FLEET = "import epitope.cli.fleet as f; f.app()"
# The second push is killed with its incidents written, either side of its commit.
DIE = """
import os, epitope.fleet.intake as i
calls, genuine = [], i.{step}
def dying(*args):
    result = genuine(*args)
    calls.append(1)
    if len(calls) == 2:
        os.kill(os.getpid(), 9)
    return result
i.{step} = dying
"""
PATIENCE_SECONDS = 180


@pytest.fixture
def start():
    with ExitStack() as cleanup:

        def start(code, state, *args):
            command = [sys.executable, "-c", code, *args, "--state", state.folder]
            process = cleanup.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            cleanup.callback(process.kill)
            return process

        yield start


def run(state, *args, stdin=None):
    done = CliRunner().invoke(fleet.app, [*args, "--state", str(state.folder)], stdin, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def address_of(server):
    return server.stdout.readline().split()[-1]


def wait_until(holds):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_an_attack_confirmed_at_one_sensor_is_caught_in_stage_1_at_the_others(hub, start, monday_state, days, tmp_path):
    url, sensors = address_of(start(SERVE, hub, "--hub", "--port", "0")), []
    for name in ("east", "north", "west"):
        sensors.append(state := epitope.State(shutil.copytree(monday_state.folder, tmp_path / name)))
        assert run(state, "enrol", url, stdin=run(hub, "invite", name)) == f"Enrolled as {name}.\n"
        start(FLEET, state, "sync", "--every", "0.5")
    first, *others = sensors
    epitope.scan(days / "tuesday.pcap", state=first)
    [signature] = first.confirm(anomaly_of(first).id)
    wait_until(lambda: all(standings(each) == ["active"] for each in others))
    for state in others:
        [caught] = epitope.scan(days / "wednesday.pcap", state=state).incidents
        assert (caught.stages, list(caught.signatures)) == (["learned"], [signature.id])
    wait_until(lambda: len(hub.incidents()) == 4)
    assert run(hub, "list").split()[::2] == ["reporting"] * 3
    run(hub, "approve", run(hub, "requests").split()[0])
    assert run(hub, "requests") == "Nothing is waiting.\n"


@on_both_databases
@pytest.mark.parametrize(("step", "stored"), [("sensors.report", 1), ("Intake.receive", 2)])
def test_nothing_is_lost_or_doubled_when_the_hub_is_killed_mid_push(hub, start, state, step, stored):
    server = start(DIE.format(step=step) + SERVE, hub, "--hub", "--port", "0")
    url = address_of(server)
    run(state, "enrol", url, stdin=run(hub, "invite", "edge"))
    found = record(state, *map(incident, range(2 * MOST_ENTRIES + 1)))
    sync(state)
    assert server.wait(PATIENCE_SECONDS) == -signal.SIGKILL
    assert (hub.totals().views["all"], backlog(state)) == (stored * MOST_ENTRIES, MOST_ENTRIES + 1)
    found += record(state, incident(9999))
    assert address_of(start(SERVE, hub, "--hub", "--port", url.rpartition(":")[2])) == url
    assert run(state, "sync") == "Done, with 0 entries left in the outbox.\n"
    assert sorted(each.evidence["id_at_sensor"] for each in hub.incidents()) == sorted(each.id for each in found)
    assert hub.totals().views["all"] == len(found)
