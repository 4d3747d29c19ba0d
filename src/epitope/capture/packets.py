"""The records that pass between framing, decoding and the flow table."""

from enum import IntEnum
from typing import NamedTuple

from epitope.kernels.jit import Bytes, Records, record

NANOS = 1_000_000_000
ADDRESS = ("i8", 2)

# `ip_at` and `outer_ip_at` are where the innermost and outermost IP headers start, counted from `at`.
FRAME = record(nanos="i8", at="i4", held="i4", length="i8", link="i4", ip_at="u2", outer_ip_at="u2")

PACKET = record(
    src=ADDRESS,
    dest=ADDRESS,
    micros="i8",
    tick="i8",  # whole seconds of a clock that never runs backwards
    number="i8",  # position in the whole input
    src_mac="i8",
    dest_mac="i8",
    frame_bytes="i8",  # on the wire, summed over a datagram's fragments
    frame="i4",  # index in the batch's frames; -1 for fragments that were never completed
    frames="i4",
    at="i4",  # where the payload starts in the batch's bytes
    end="i4",  # where its captured part ends
    wire_end="i8",  # where it would end with no snap length
    seq="u4",
    ack="u4",
    src_port="u2",
    dest_port="u2",
    proto="u2",
    window="u2",
    vlan="u2",
    flags="u1",
    ttl="u1",
    tcp_options="u1",
    icmp_type="u1",
    icmp_code="u1",
    outcome="u1",
)

ICMP, TCP, UDP, ICMPV6, SCTP = 1, 6, 17, 58, 132
ARP, FRAGMENTS = 256, 257  # not IP protocols, but tracked as flows all the same
FIN, SYN, RST, PSH, ACK, URG = 1, 2, 4, 8, 16, 32


class Outcome(IntEnum):
    """What became of a frame. All after the first two are reasons for skipping it."""

    DECODED = 0
    AWAITING_FRAGMENTS = 1
    UNSUPPORTED_LINK_TYPE = 2
    NOT_IP = 3
    ENCRYPTED_WIFI = 4
    TRUNCATED_HEADER = 5
    BAD_IP_HEADER = 6
    BAD_TCP_HEADER = 7
    BAD_FRAGMENT = 8
    TOO_MANY_LAYERS = 9


class Framing(IntEnum):
    """Why framing stopped."""

    NEEDS_MORE = 0
    DAMAGED = 1


class PacketBatch(NamedTuple):
    data: Bytes
    frames: Records
    packets: Records
