"""Time whole commands on kinds of input that nothing was tuned to, to find the worst gap.

python benchmarks/variety.py [LOG...] [--packets N] [--only NAME...] [--keep FOLDER]

Captures are made up. Each log is repeated until it is about as large.
"""

import argparse
import gzip
import lzma
import shutil
import struct
import sys
import tempfile
from pathlib import Path
from random import Random

import numpy as np
import polars as pl
from side_by_side import EPITOPE, timed

from epitope.capture.packets import UDP
from epitope.synthetic.payloads import dns_answer, dns_query, http_request, http_response, tls_hello, tls_record
from epitope.synthetic.wire import START, Wire, ethernet, udp

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

RATE, LOG_BYTES, SMALL_FILES = 2000, 100 << 20, 1000  # made-up packets a second
VXLAN_PORT, VXLAN_HEADER = 4789, b"\x08" + bytes(7)


def web(wire, time, random, client, server, name):
    connection = wire.connect(time, client, server, 80)
    for _ in range(random.randint(1, 6)):
        path, agent = f"/{random.randbytes(8).hex()}?q={random.random()}", "User-Agent: Mozilla/5.0 (X11; Linux)\r\n"
        connection.ask(http_request(name, path, headers=agent), http_response(random.randbytes(random.randrange(2000))))
    connection.close()


def secure(wire, time, random, client, server, name):
    reply = tls_record(random.randbytes(random.randrange(16000)))
    wire.connect(time, client, server, 443).ask(tls_hello(name), reply).close()


def lookup(wire, time, random, client, server, name):
    wire.exchange(time, client, "10.0.0.53", 53, dns_query(name), dns_answer(name, server))


def tiny(wire, time, random, client, server, name):
    wire.exchange(time, client, server, random.choice((123, 443, 3478)), random.randbytes(40), random.randbytes(40))


def traffic(packets, *kinds, version=4):
    wire, random = Wire(), Random(1)
    while len(wire.frames) < packets:
        host, site = random.randrange(2, 250), int(random.paretovariate(0.25)) % 60000
        v4 = f"10.0.{host % 7 + 1}.{host}", f"198.18.{site // 250}.{site % 250 + 1}"
        ends = v4 if version == 4 else (f"fd00:1:2:3:4:5:6:{host:x}", f"2001:db8:{site:x}::443")
        random.choice(kinds)(wire, len(wire.frames) / RATE, random, *ends, f"www.site{site}.example")
    return wire


def tunnelled(wire):
    def wrapped(frame):
        return ethernet("10.9.0.1", "10.9.0.2", UDP, udp((50000, VXLAN_PORT), VXLAN_HEADER + frame))

    return Wire(frames=[(time, wrapped(frame)) for time, frame in wire.frames])


def one_flow(packets):
    wire = Wire()
    wire.connect(0, "10.0.0.2", "10.0.0.3", 873).say(0, Random(1).randbytes(500 * packets), 500).close()
    return wire


def pcapng(wire):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    blocks = [block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1)), block(1, struct.pack("<HHI", 1, 0, 0))]
    for time, frame in sorted(wire.frames):
        high, low = divmod(round((START + time) * 1e6), 1 << 32)
        blocks.append(block(6, struct.pack("<5I", 0, high, low, len(frame), len(frame)) + frame))
    return b"".join(blocks)


def captures(packets):
    """Makers of each kind's files."""
    mixed = traffic(packets, web, secure, lookup, tiny)
    ordered, each = sorted(mixed.frames), -(-len(mixed.frames) // SMALL_FILES)
    return {
        "mixed": lambda: [mixed.pcap()],
        "pcapng": lambda: [pcapng(mixed)],
        "gzip": lambda: [gzip.compress(mixed.pcap(), 1)],
        "zstd": lambda: [zstd.compress(mixed.pcap())],
        "xz": lambda: [lzma.compress(Wire(frames=ordered[: packets // 10]).pcap(), preset=0)],
        "small files": lambda: [Wire(frames=ordered[at : at + each]).pcap() for at in range(0, len(ordered), each)],
        "IPv6 in VXLAN": lambda: [tunnelled(traffic(packets, web, secure, lookup, tiny, version=6)).pcap()],
        "tiny flows": lambda: [traffic(packets, tiny).pcap()],
        "one flow": lambda: [one_flow(packets).pcap()],
        "HTTP": lambda: [traffic(packets, web).pcap()],
        "DNS": lambda: [traffic(packets, lookup).pcap()],
    }


def repeated(log, files=1):
    text = log.read_bytes()
    return [text * (LOG_BYTES // len(text) + 1)] if files == 1 else [text] * files


def wide_table(rows=20_000, columns=1000):
    values = np.random.default_rng(1).normal(size=(rows, columns)).round(3)
    labels = np.where(values[:, :3].sum(1) > 2, "attack", "normal")
    return [pl.DataFrame(values).with_columns(label=labels).write_csv().encode()]


def commands(name, folder, out):
    if name == "wide table":
        model = folder.with_suffix(".model")
        return {
            "train": [*EPITOPE, "train", folder, "--out", model],
            "score": [
                *EPITOPE,
                "score",
                folder,
                "--model",
                model,
                "--out",
                out / "scores.csv",
                "--state",
                out / "state",
            ],
        }
    return {
        "flows": [*EPITOPE, "flows", folder, "--out", out / "flows.parquet"],
        "scan": [*EPITOPE, "scan", folder, "--out", out / "report", "--state", out / "state"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", type=Path)
    parser.add_argument("--packets", type=int, default=500_000)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--keep", type=Path, help="a folder in which the inputs are kept for the next run")
    args = parser.parse_args()
    kinds = captures(args.packets) | {"wide table": wide_table}
    kinds |= {log.name: lambda log=log: repeated(log) for log in args.logs}
    kinds |= {"small logs": lambda: repeated(args.logs[0], SMALL_FILES)} if args.logs else {}
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out"
        for name in args.only or kinds:
            if not (folder := (args.keep or Path(scratch)) / name).exists():
                folder.mkdir(parents=True)
                for number, content in enumerate(kinds[name]()):
                    (folder / str(number)).write_bytes(content)
            size = sum(path.stat().st_size for path in folder.iterdir())
            runs = {job: timed(list(map(str, each)), out) for job, each in commands(name, folder, out).items()}
            figures = (f"{job} {seconds:5.1f} s" for job, (seconds, _) in runs.items())
            print(f"{name[:32]:32} {size / 1e6:5.0f} MB", *figures, sep="  |  ", flush=True)
            if not args.keep:
                shutil.rmtree(folder)


if __name__ == "__main__":
    main()
