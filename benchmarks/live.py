"""A live sensor's capture rate, its delay on a quiet link, and its memory over a long stream with reloads.

python -m benchmarks.live [--packets N] [--reloads N] [--seconds N]
"""

import argparse
import ctypes
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from threading import Thread

import numpy as np

import epitope
from epitope.synthetic.story import office
from epitope.synthetic.wire import Wire
from tests.live.network import FAR_HOST, NEAR_END, can_make_namespaces, veth_pair
from tests.live.running import COMMAND, scanning, started, until

HEADER = 24
PORT, SOCKETS, BURST, MOST_SENT = 5000, 64, 256, 100_000_000
SINK = f"import socket; s = socket.socket(type=2); s.bind(('{FAR_HOST}', {PORT})); print(flush=True); input()"
RULE = 'alert http any any -> any any (msg:"Path {0}"; http.uri; content:"/never/{0}"; sid:{0};)\n'
PASS_SECONDS = 600  # of record time, for each copy of the made-up traffic


def send(seconds):
    """Small datagrams to the far end, as fast as one core can. Prints their number."""
    payload = ctypes.create_string_buffer(64)
    vector = np.array([ctypes.addressof(payload), len(payload)], np.uint64)
    messages = np.zeros((BURST, 8), np.uint64)  # each a struct mmsghdr of 64-bit Linux
    messages[:, 2], messages[:, 3] = vector.ctypes.data, 1
    senders = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(SOCKETS)]
    for sender in senders:
        sender.connect((FAR_HOST, PORT))
    sendmmsg, address = ctypes.CDLL(None).sendmmsg, ctypes.c_void_p(messages.ctypes.data)
    sent, end, turns = 0, time.monotonic() + seconds, cycle(senders)
    while time.monotonic() < end and sent < MOST_SENT:
        sent += max(sendmmsg(next(turns).fileno(), address, BURST, 0), 0)
    print(sent)


@contextmanager
def sensor_on(*arguments, inside=()):
    with tempfile.TemporaryDirectory() as folder:
        state, pipes = epitope.State(folder), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with started(*inside, *COMMAND, *arguments, "--state", folder, **pipes) as process:
            until(lambda: process.poll() is not None or state.health())
            yield process, state


def capture(seconds):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        veth_pair() as (near, far),
        started(*far, sys.executable, "-c", SINK, **pipes) as sink,
        sensor_on("-i", NEAR_END, "--filter", "udp", inside=near) as (process, state),
    ):
        sink.stdout.readline()
        sent = int(subprocess.check_output([*near, sys.executable, "-m", __spec__.name, "--send", str(seconds)]))
        process.send_signal(signal.SIGTERM)
        process.communicate()
        figures = state.health()[0].figures
    print(
        f"Capture: {sent / seconds:,.0f} packets a second for {seconds} s; {sent:,} sent, "
        f"{figures['records']:,} read, {figures['packets_dropped']:,} dropped"
    )


def delay():
    delays = []
    with sensor_on("-") as (process, _):
        process.stdin.write(Wire().pcap())
        for number in range(5):
            process.stdin.write(scanning(f"10.0.1.{number}", time=100.2 * number).pcap()[HEADER:])
            process.stdin.flush()
            written = time.monotonic()
            process.stdout.readline()
            delays.append(time.monotonic() - written)
    print(f"From a port scan's last packet to its line: {', '.join(f'{each:.1f}' for each in delays)} s")


def passes():
    """The same ten minutes at a busy office again and again, each after the last, with their packets' number."""
    wire = office(0, 5000)
    wire.frames = [(moment % PASS_SECONDS, frame) for moment, frame in wire.frames]
    data = np.frombuffer(wire.pcap()[HEADER:], np.uint8).copy()
    sizes = np.array([16 + len(frame) for _, frame in sorted(wire.frames, key=lambda each: each[0])])
    seconds_at = (sizes.cumsum() - sizes)[:, None] + np.arange(4)
    while True:
        yield data, len(sizes)
        data[seconds_at] = (data[seconds_at].view("<u4") + np.uint32(PASS_SECONDS)).view(np.uint8)


def memory(packets, reloads):
    sent, reloaded, sizes = 0, 0, []
    with tempfile.TemporaryDirectory() as folder:
        (rules := Path(folder) / "own.rules").write_text(RULE.format(1))
        with sensor_on("-", "--rules", rules) as (process, state):
            Thread(target=process.stdout.read, daemon=True).start()
            process.stdin.write(Wire().pcap())
            began = time.monotonic()
            for data, count in passes():
                process.stdin.write(data.data)
                sent += count
                if reloaded < reloads * sent // packets:
                    reloaded += 1
                    rules.with_name("new").write_text("".join(map(RULE.format, range(1 + reloaded, 200 + reloaded))))
                    rules.with_name("new").rename(rules)
                    time.sleep(1.2)  # the sensor looks once a second
                if len(sizes) < 10 * min(sent, packets) // packets:
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    sizes.append(int(re.search(r"VmRSS:\s*(\d+)", status)[1]) // 1000)
                if sent >= packets:
                    break
            process.stdin.close()
            process.wait()
            figures = state.health()[0].figures
    print(
        f"Stream: {figures['records']:,} packets and {figures['reloads']} reloads in {time.monotonic() - began:.0f} s"
    )
    print(f"Resident memory after each tenth: {', '.join(map(str, sizes))} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--packets", type=int, default=100_000_000)
    parser.add_argument("--reloads", type=int, default=100)
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--only", choices=["delay", "capture", "memory"])
    parser.add_argument("--send", type=int, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.send:
        sys.exit(send(asked.send))
    if asked.only in (None, "delay"):
        delay()
    if asked.only in (None, "capture"):
        capture(asked.seconds) if can_make_namespaces() else print("Capture: network namespaces cannot be made here")
    if asked.only in (None, "memory"):
        memory(asked.packets, asked.reloads)
