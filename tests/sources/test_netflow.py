import struct
from random import Random

import pytest

import epitope
from epitope.synthetic.wire import START, Wire, packed
from tests.sources.test_logs import flows_of
from tests.support import CLIENT, SERVER, has, saved

HALVES = [(SERVER, CLIENT, 443, 40000, 0x1B, 3, 3000), (CLIENT, SERVER, 40000, 443, 0x1B, 2, 200)]
COMMON = [(8, 4), (12, 4), (7, 2), (11, 2), (6, 1), (2, 4), (1, 4), (4, 1)]


def records(tail):
    return b"".join(packed(src) + packed(dest) + struct.pack(">HHBIIB", *rest, 6) + tail for src, dest, *rest in HALVES)


def a_set(number, body):
    return struct.pack(">HH", number, len(body) + 4) + body


def fields(pairs):
    return b"".join(struct.pack(">HH", *pair) for pair in pairs)


def v5():
    body = b"".join(
        packed(src)
        + packed(dest)
        + struct.pack(">8x4I2HxBB9x", packets, size, 5000, 7000, src_port, dest_port, flags, 6)
        for src, dest, src_port, dest_port, flags, packets, size in HALVES
    )
    return struct.pack(">HHIII6xH", 5, 2, 15000, START + 10, 0, 0x4000 | 10) + body


def v9():
    template = a_set(0, struct.pack(">HH", 256, 10) + fields([*COMMON, (22, 4), (21, 4)]))
    options = a_set(1, struct.pack(">3H", 257, 4, 4) + fields([(1, 4), (34, 4)]) + bytes(2)) + a_set(
        257, struct.pack(">II", 0, 10)
    )
    uptimes = struct.pack(">II", 2**32 - 1000, 1000)  # across the counter's wrap
    return (
        struct.pack(">HH4I", 9, 4, 9000, START + 10, 0, 1)
        + template
        + options
        + a_set(256, records(uptimes) + bytes(3))
    )


def ipfix():
    own = fields([(0x8001, 0xFFFF)]) + struct.pack(">I", 99)
    template = a_set(2, struct.pack(">HH", 256, 12) + fields([*COMMON, (152, 8), (153, 8)]) + own + fields([(34, 2)]))
    body = template + a_set(256, records(struct.pack(">QQ", START * 1000, START * 1000 + 2000) + b"\x03abc\x00\x0a"))
    return struct.pack(">HH3I", 10, 16 + len(body), START + 10, 0, 1) + body


def exported(*messages):
    wire = Wire()
    for number, message in enumerate(messages):
        wire.exchange(number, f"10.0.{number // 250}.{number % 250}", "10.0.0.2", 2055, message, None)
    return saved(wire)


@pytest.mark.parametrize("message", [v5, v9, ipfix])
def test_halves_are_paired_dated_and_scaled_by_the_sampling_rate(message):
    with exported(message()) as paths:
        [flow] = flows_of(paths, netflow=True).to_dicts()
    has(
        flow, src_ip=CLIENT, dest_port=443, state="closed", duration=2, pkts_toserver=20, bytes_toclient=30000 + 14 * 30
    )
    assert flow["start"].timestamp() == START


def test_records_without_templates_are_refused_by_name():
    with (
        exported(v9()[:20] + a_set(256, bytes(30))) as paths,
        pytest.raises(epitope.EpitopeError, match=r"0\.pcap: the templates"),
    ):
        flows_of(paths, netflow=True)


@pytest.mark.parametrize("message", [v5, v9, ipfix])
def test_no_damage_stops_a_run(message):
    whole, chance = message(), Random(1)
    damaged = [
        whole[:at] + bytes([value]) + whole[at + 1 :]
        for at in range(len(whole))
        for value in (0, 255, chance.randrange(256))
    ]
    with exported(*damaged, *(whole[:size] for size in range(len(whole)))) as paths:
        records = epitope.scan(paths, netflow=True).summary["records"]
    assert records["analysed"] > len(whole)
