"""Running a sensor: in a thread, or as the command."""

import subprocess
import sys
import time
from contextlib import contextmanager
from threading import Thread

from epitope.live.sensor import Sensor
from epitope.synthetic.story import port_scan
from epitope.synthetic.wire import Wire
from tests.support import CLIENT, SERVER

COMMAND = [sys.executable, "-m", "epitope", "watch"]
PATIENCE_SECONDS = 240  # the first run compiles the kernels


def until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return result


def scanning(actor=CLIENT, ports=60, time=0):
    port_scan(wire := Wire(), time, actor, SERVER, ports)
    return wire


def measured(sensor, name):
    return next(each.value for each in sensor.measure() if each.name == name)


@contextmanager
def watching(state, *feeds, **options):
    """The sensor gets `reported`, and `until`, which fails as soon as the sensor does."""
    reported, errors = [], []
    sensor = Sensor(state, feeds, report=lambda incident, is_stored: reported.append((incident, is_stored)), **options)

    def run():
        try:
            sensor.run()
        except Exception as error:
            errors.append(error)

    sensor.reported, sensor.until = reported, lambda condition: until(lambda: errors or condition())
    (thread := Thread(target=run, daemon=True)).start()
    try:
        yield sensor
    finally:
        sensor.stop()
        thread.join(PATIENCE_SECONDS)
        for feed in feeds:
            feed.close()
        if errors:
            raise errors[0]


@contextmanager
def started(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()
