import base64
import hashlib
import struct
from ipaddress import IPv6Address
from random import Random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from epitope.capture.packets import ACK, FIN, PSH, RST, SYN
from epitope.synthetic.story import office, port_scan
from epitope.synthetic.wire import Wire, packed, tcp, udp
from tests.support import CLIENT, SERVER, flows, has, read


def segments(*steps, ports=(40000, 80)):
    wire = Wire()
    for time, side, flags, size in steps:
        hosts = (CLIENT, SERVER)[:: 1 - 2 * side]
        wire.send(time, *hosts, 6, tcp(ports[:: 1 - 2 * side], flags, bytes(size), seq=int(time * 1000)))
    return wire


def test_a_flow_worked_out_by_hand():
    steps = (
        (0, 0, SYN, 0),
        (1, 1, SYN | ACK, 0),
        (2, 0, PSH | ACK, 30),
        (3, 1, ACK, 100),
        (6, 0, FIN | ACK, 0),
        (7, 1, FIN | ACK, 0),
    )
    [flow] = flows(segments(*steps))
    has(flow, state="closed", ending="closed", duration=7, pkts_toserver=3, bytes_toserver=192, payload_toclient=100)
    has(
        flow,
        size_min_toserver=0,
        size_max_toserver=30,
        size_mean_toserver=10,
        size_std_toserver=pytest.approx(200**0.5),
    )
    has(flow, gap_min_toserver=2, gap_max_toserver=4, gap_mean_toserver=3, gap_std_toserver=1)
    has(
        flow,
        flags_toserver="FSPA",
        flags_toclient="FSA",
        syn_toserver=1,
        ack_toclient=3,
        window_toserver=64240,
        ttl_toclient=64,
    )
    has(flow, size_1=30, size_2=-100, size_3=None, gap_1=2, gap_2=1, icmp_type=None)


def test_what_one_packet_cannot_tell_is_null():
    has(
        flows(segments((0, 0, SYN, 0)))[0],
        state="unanswered",
        gap_mean_toserver=None,
        size_mean_toclient=None,
        ttl_toclient=None,
    )


@pytest.mark.parametrize(
    ("steps", "state"),
    [
        ([(0, 0, SYN, 0), (1, 1, RST | ACK, 0)], "rejected"),
        ([(0, 0, SYN, 0), (1, 1, SYN | ACK, 0), (2, 0, RST, 0)], "half_open"),
        ([(0, 1, SYN | ACK, 0), (1, 0, SYN, 0), (2, 0, ACK, 5)], "established"),
        ([(0, 1, ACK, 9), (1, 0, ACK, 5), (2, 0, RST, 0)], "reset"),
        ([(0, 0, ACK, 9), (1, 0, FIN | ACK, 0), (20, 1, ACK, 5)], "established"),
        ([(0, 1, SYN | ACK, 0)], "unsolicited"),
    ],
)
def test_state_and_direction(steps, state):
    [flow] = flows(segments(*steps))
    has(flow, src_ip=CLIENT, dest_port=80, state=state)


def test_flags_outrank_ports_and_a_broadcast_is_never_the_client():
    wire = segments((0, 0, SYN, 0), ports=(20, 50000))
    wire.send(1, SERVER, "255.255.255.255", 17, udp((67, 50000), b"x"))
    wire.send(2, SERVER, CLIENT, 1, bytes(8))
    assert [flow["src_ip"] for flow in flows(wire)] == [CLIENT, SERVER, CLIENT]


def test_reused_ports_make_a_new_flow():
    found = flows(segments((0, 0, SYN, 0), (1, 1, SYN | ACK, 0), (2, 0, RST, 0), (3, 0, SYN, 0)))
    assert [(flow["ending"], flow["pkts_toserver"]) for flow in found] == [("reused", 2), ("idle", 1)]


def test_timeouts():
    wire = segments(*((time, time // 10 % 2, ACK, 1) for time in (*range(0, 100, 10), 900)))
    found = flows(wire, active_seconds=50)
    assert [(f["ending"], f["continued"], f["pkts_toserver"] + f["pkts_toclient"]) for f in found] == [
        ("active", False, 5),
        ("idle", True, 5),
        ("idle", False, 1),
    ]
    assert {flow["src_ip"] for flow in found} == {CLIENT}


def test_slices_add_up_to_their_flow_and_start_early():
    frames, _ = read(segments(*((time, 0, ACK, 10) for time in range(30))))
    slices = frames["slices"]
    assert slices["index"].to_list() == list(range(10))
    assert slices["payload_toserver"].to_list() == [30] * 10


def test_a_full_table_evicts_the_flood_and_keeps_the_conversation():
    wire = Wire()
    wire.connect(0, CLIENT, SERVER, 80).ask(b"a", b"b").wait(10).ask(b"c", b"d")
    port_scan(wire, 1, CLIENT, SERVER, 2000)
    frames, account = read(wire, most_flows=1024)
    assert account.limits["flows_evicted"] > 1000
    assert frames["flows"]["pkts_toserver"].sum() == 2004
    assert frames["flows"].filter(pl.col("payload_toserver") > 0)["payload_toserver"].to_list() == [2]


def test_community_id_and_address_text_match_plain_references():
    wire, chance = Wire(), Random(1)
    wire.send(0, "128.232.110.120", "66.35.250.204", 6, tcp((34855, 80), SYN))
    for number in range(1, 200):
        src, dest = (
            IPv6Address(
                b"\x20\x01"[:: chance.choice([1, -1])]
                + b"".join(chance.choice([bytes(2), chance.randbytes(2)]) for _ in range(7))
            )
            for _ in "ab"
        )
        wire.send(number, str(src), str(dest), 17, udp((40000 + number, 9), b""))
    first, *rest = flows(wire)
    assert first["community_id"] == "1:LQU9qZlK+B5F3KDmev6m5PMibrg="
    for flow in rest:
        (a, p), (b, q) = sorted((packed(flow[f"{end}_ip"]), flow[f"{end}_port"]) for end in ("src", "dest"))
        assert flow["src_ip"] == str(IPv6Address(flow["src_ip"]))
        assert (
            flow["community_id"]
            == "1:"
            + base64.b64encode(hashlib.sha1(bytes(2) + a + b + struct.pack(">BxHH", 17, p, q)).digest()).decode()
        )


@pytest.fixture(scope="module")
def crowded():
    wire = office(0, 200)
    for host in range(20):
        port_scan(wire, 100 + host, f"10.1.0.{host}", SERVER, 2000)
    capture = wire.pcap()
    return capture, read(capture, most_flows=4096)[0]


@pytest.mark.parametrize(("workers", "block_bytes"), [(1, 3000), (2, 1 << 20), (5, 50_000)])
def test_batch_size_and_workers_change_nothing_not_even_order(crowded, workers, block_bytes):
    capture, expected = crowded
    frames, _ = read(capture, workers=workers, block_bytes=block_bytes, most_flows=4096)
    for name in ("flows", "slices"):
        assert_frame_equal(frames[name], expected[name])
    for name in ("dns", "http", "tls"):
        assert_frame_equal(frames[name], expected[name], check_row_order=False)
