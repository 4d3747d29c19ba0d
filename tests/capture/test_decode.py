import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from epitope.synthetic.payloads import dns_query
from epitope.synthetic.wire import ip, tcp, udp
from tests.support import CLIENT, SERVER, flows, has, of_frames, read

H = bytes.fromhex
DATAGRAM = udp((40000, 53), dns_query("inner.example.com"))
INNER = ip(CLIENT, SERVER, 17, DATAGRAM)
INNER6 = ip("2001:0:1::5", "2001:db8::9", 17, DATAGRAM)
MACS = H("020000000002 020000000001")
FRAME = MACS + H("0800") + INNER
SNAP = H("aaaa03000000 0800")
WIFI = H("0801 0000") + MACS + MACS[:6] + H("0000") + SNAP + INNER


def outer(proto, payload):
    return MACS + H("0800") + ip("192.0.2.1", "192.0.2.2", proto, payload)


def over_udp(port, payload):
    return outer(17, udp((50000, port), payload))


WRAPPINGS = {
    "ethernet": (1, FRAME + bytes(20)),
    "vlan stack": (1, MACS + H("88a8 0001 8100 0002 0800") + INNER),
    "802.1ah": (1, MACS + H("88e7 00000001") + FRAME),
    "vn-tag": (1, MACS + H("8926 00000000 0800") + INNER),
    "snap": (1, MACS + H("0050") + SNAP + INNER),
    "mpls": (1, MACS + H("8847 00001040 00002140") + INNER),
    "pseudowire": (1, MACS + H("8847 00002140 00000000") + FRAME),
    "pppoe": (1, MACS + H("8864 110000010050 0021") + INNER),
    "ppp": (9, H("ff03 0021") + INNER),
    "cisco hdlc": (104, H("0f00 0800") + INNER),
    "cooked": (113, H("0000 0001 0006 020000000001 0000 0800") + INNER),
    "cooked 2": (276, H("0800 0000 00000002 0001 00 06 020000000001 0000") + INNER),
    "raw": (101, INNER6),
    "loopback": (0, H("02000000") + INNER),
    "nflog": (239, H("02000000 0500 0a00 41000000") + struct.pack("<HH", 4 + len(INNER), 9) + INNER),
    "802.11": (105, WIFI),
    "radiotap": (127, H("0000 0800 00000000") + WIFI),
    "extension headers": (101, ip("fd00::1", "fd00::2", 0, H("3c00000000000000 1100000000000000") + DATAGRAM)),
    "ip in ip": (1, outer(4, INNER)),
    "6in4": (1, outer(41, INNER6)),
    "gre": (1, outer(47, H("b000 0800") + bytes(12) + INNER)),
    "erspan 2": (1, outer(47, H("1000 88be") + bytes(12) + FRAME)),
    "erspan 3": (1, outer(47, H("1000 22eb") + bytes(16) + FRAME)),
    "vxlan": (1, over_udp(4789, H("08000000 00000100") + FRAME)),
    "geneve": (1, over_udp(6081, H("0100 6558 00000100 00000000") + FRAME)),
    "nsh": (1, over_udp(4790, H("0c000004 00000100 0002 0201 00000000") + INNER)),
    "gtp": (1, over_udp(2152, H("34ff0000 00000001 00000085 01000000") + INNER)),
    "teredo": (1, over_udp(3544, H("0000 0000 00000000") + INNER6)),
    "teredo between peers": (1, over_udp(41000, INNER6)),
}


@pytest.mark.parametrize("name", WRAPPINGS)
def test_the_innermost_flow_is_found(name):
    link, frame = WRAPPINGS[name]
    [flow] = flows(of_frames(frame, link=link))
    has(flow, dest_port=53, dns_name="inner.example.com", payload_toserver=len(DATAGRAM) - 8, bytes_toserver=len(frame))


def test_junk_on_a_tunnel_port_cannot_hide():
    [flow] = flows(of_frames(over_udp(4789, b"\x08" + bytes(60))))
    has(flow, src_ip="192.0.2.1", dest_port=4789, payload_toserver=61)


def fragment(offset, data, more, identity=1, version=4):
    if version == 6:
        return ip("fd00::1", "fd00::2", 44, struct.pack(">BBHI", 17, 0, offset | more, identity) + data)
    packet = ip(CLIENT, SERVER, 17, data)
    return packet[:4] + struct.pack(">HH", identity, more << 13 | offset // 8) + packet[8:]


@given(st.permutations(range(0, len(DATAGRAM), 8)), st.sampled_from([4, 6]))
def test_fragments_reassemble_in_any_order(offsets, version):
    pieces = [fragment(at, DATAGRAM[at : at + 8], at + 8 < len(DATAGRAM), version=version) for at in offsets]
    [flow] = flows(of_frames(*pieces, link=101))
    has(flow, dns_name="inner.example.com", pkts_toserver=len(pieces))


def test_fragments_past_the_cap_are_counted_and_still_make_a_flow():
    frames, account = read(of_frames(*(fragment(8, bytes(8), 1, identity) for identity in range(1500)), link=101))
    assert account.limits["fragments_displaced"] > 400
    assert frames["flows"].select("proto", "pkts_toserver").rows() == [("FRAGMENTS", 1500)]


def test_malformed_packets_are_counted_by_reason():
    short_offset = bytearray(tcp((1, 2), 2))
    short_offset[12] = 0x10
    bad = [FRAME[:20], MACS + H("0800 41") + INNER[1:], outer(6, bytes(short_offset)), MACS + H("88cc") + bytes(40)]
    _, account = read(
        of_frames(*bad, MACS + H("81000001") * 60, MACS + H("0800") + fragment(65528, bytes(64), 0), FRAME)
    )
    reasons = ("truncated_header", "bad_ip_header", "bad_tcp_header", "not_ip", "too_many_layers", "bad_fragment")
    assert (account.read, account.analysed, account.skipped) == (7, 1, dict.fromkeys(reasons, 1))


@pytest.mark.parametrize("name", WRAPPINGS)
def test_no_cut_or_changed_byte_stops_a_run(name):
    link, frame = WRAPPINGS[name]
    cut = [frame[:size] for size in range(len(frame))]
    changed = [
        frame[:at] + bytes([value]) + frame[at + 1 :] for at in range(len(frame)) for value in (0, 1, 0x45, 0x80, 0xFF)
    ]
    frames, account = read(of_frames(*cut, *changed, link=link))
    assert account.read == len(cut) + len(changed)
    assert frames["flows"]["pkts_toserver"].sum() + frames["flows"]["pkts_toclient"].sum() == account.analysed
