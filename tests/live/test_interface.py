"""The loop, closed live on a veth pair."""

import signal
import subprocess
import sys

import pytest

from tests.live.network import FAR_HOST, NEAR_END, NEAR_HOSTS, can_make_namespaces, veth_pair
from tests.live.running import COMMAND, started, until

pytestmark = pytest.mark.skipif(not can_make_namespaces(), reason="network namespaces cannot be made here")
SETTINGS = """
[flows]
idle_seconds = 1
[thresholds]
flood_packets = 100000
[watch]
warm_up_minutes = 0.01
"""
SERVER = f"""
import select, socket
listeners = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(2)]
for listener, port in zip(listeners, (5000, 7443)):
    listener.bind(("{FAR_HOST}", port))
print(flush=True)
while True:
    for listener in select.select(listeners, [], [])[0]:
        listener.sendto(b"thank you" * 9, listener.recvfrom(2000)[1])
"""
CLIENT = f"""
import random, socket, sys, time
host, port, first, count, size, rounds = sys.argv[1], *map(int, sys.argv[2:])
chance = random.Random(first)
for number in range(count):
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.bind((host, first + number))
        client.settimeout(30)
        for _ in range(rounds):
            client.sendto(bytes([port % 256]) * chance.randrange(size, size + 60), ("{FAR_HOST}", port))
            client.recv(2000)
    time.sleep(0.001)
"""


def test_an_anomaly_is_confirmed_and_its_repeat_is_caught_by_the_signature(state):
    state.folder.mkdir()
    (state.folder / "epitope.toml").write_text(SETTINGS)
    desk, infected, next_victim = NEAR_HOSTS
    with (
        veth_pair() as (near, far),
        started(*far, sys.executable, "-c", SERVER, stdout=subprocess.PIPE) as server,
        started(*near, *COMMAND, "-i", NEAR_END, "--filter", "udp", "--state", state.folder) as sensor,
    ):
        ports = iter(range(10_000, 60_000, 2000))

        def send(host, port, count, size, rounds):
            numbers = map(str, (port, next(ports), count, size, rounds))
            subprocess.run([*near, sys.executable, "-c", CLIENT, host, *numbers], check=True, timeout=120)

        def eventually(condition):
            found = until(lambda: sensor.poll() is not None or condition())
            assert sensor.poll() is None
            return found

        def of(host):
            return next((each for each in state.incidents() if each.actors == [host]), None)

        def repeated(host, port, count, size, rounds, condition):
            """The sensor takes what it has learned in its own time, so traffic is sent until it shows."""
            while True:
                send(host, port, count, size, rounds)
                for _ in range(30):
                    if found := condition():
                        return found
                    with pytest.raises(subprocess.TimeoutExpired):
                        sensor.wait(0.1)

        server.stdout.readline()
        eventually(state.health)
        repeated(desk, 5000, 1900, 40, 1, lambda: len(state.benign_rows()) > 1500)
        anomaly = repeated(infected, 7443, 40, 1200, 6, lambda: of(infected))
        assert anomaly.kind == "anomaly"
        eventually(lambda: len(state.flows(anomaly)) >= 40)
        signature, *_ = state.confirm(anomaly.id)
        assert signature.standing == "active", signature.note

        def caught():
            return [each for each in state.incidents() if each.kind == "learned" and each.actors == [next_victim]]

        assert signature.id in repeated(next_victim, 7443, 40, 1200, 6, caught)[0].signatures
        sensor.send_signal(signal.SIGTERM)
        assert sensor.wait(120) == 0
    figures = state.health()[0].figures
    assert (figures["packets_dropped"], figures["records"] > 3800) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["-i", "absent0"], "absent0: "), (["-i", NEAR_END, "--filter", "udp and"], "syntax error")],
)
def test_a_bad_interface_or_filter_is_named(arguments, cause):
    with veth_pair() as (near, _):
        ended = subprocess.run([*near, *COMMAND, *arguments], capture_output=True, text=True, timeout=120)
    assert ended.returncode and cause in ended.stderr.splitlines()[-1]
