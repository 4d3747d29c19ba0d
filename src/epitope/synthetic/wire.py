"""Building packets and conversations. Checksums are left at zero, as on a host that offloads them."""

import hashlib
import struct
from dataclasses import dataclass, field
from functools import cache
from ipaddress import ip_address
from typing import Self

from epitope.capture.framing import PCAP_MICROS
from epitope.capture.packets import ACK, FIN, ICMP, ICMPV6, PSH, SYN, TCP, UDP

START = 1_767_603_600  # a Monday morning
SEGMENT = 1400
STEP = 0.002  # seconds between a conversation's packets


@cache
def packed(address: str) -> bytes:
    return ip_address(address).packed


@cache
def mac_of(address: str) -> bytes:
    return b"\x02" + hashlib.sha256(packed(address)).digest()[:5]


def ip(src: str, dest: str, proto: int, payload: bytes) -> bytes:
    if ":" in src:
        return struct.pack(">IHBB", 6 << 28, len(payload), proto, 64) + packed(src) + packed(dest) + payload
    return struct.pack(">BBHIBBH", 0x45, 0, 20 + len(payload), 0, 64, proto, 0) + packed(src) + packed(dest) + payload


def ethernet(src: str, dest: str, proto: int, payload: bytes) -> bytes:
    return mac_of(dest) + mac_of(src) + (b"\x86\xdd" if ":" in src else b"\x08\x00") + ip(src, dest, proto, payload)


def tcp(
    ports: tuple[int, int], flags: int, payload: bytes = b"", seq: int = 0, ack: int = 0, window: int = 64240
) -> bytes:
    return struct.pack(">HHIIBBHI", *ports, seq % 2**32, ack % 2**32, 0x50, flags, window, 0) + payload


def udp(ports: tuple[int, int], payload: bytes) -> bytes:
    return struct.pack(">HHHH", *ports, 8 + len(payload), 0) + payload


@dataclass
class Wire:
    """Frames, at seconds after `start`."""

    start: int = START
    frames: list[tuple[float, bytes]] = field(default_factory=list)
    ports_used: int = 0

    def port(self) -> int:
        self.ports_used += 1
        return 32768 + self.ports_used % 28000

    def send(self, time: float, src: str, dest: str, proto: int, payload: bytes) -> None:
        self.frames.append((time, ethernet(src, dest, proto, payload)))

    def exchange(self, time: float, client: str, server: str, port: int, request: bytes, reply: bytes | None) -> None:
        own = self.port()
        self.send(time, client, server, UDP, udp((own, port), request))
        if reply is not None:
            self.send(time + STEP, server, client, UDP, udp((port, own), reply))

    def ping(self, time: float, client: str, server: str, payload: bytes, reply: bytes | None, number: int = 1) -> None:
        proto, request_type, reply_type = (ICMPV6, 128, 129) if ":" in client else (ICMP, 8, 0)
        self.send(time, client, server, proto, struct.pack(">B3xHH", request_type, 1, number) + payload)
        if reply is not None:
            self.send(time + STEP, server, client, proto, struct.pack(">B3xHH", reply_type, 1, number) + reply)

    def connect(self, time: float, client: str, server: str, port: int, first_seq: int = 1000) -> "Connection":
        connection = Connection(self, time, (client, server), (self.port(), port), [first_seq, first_seq + 777])
        return connection.segment(0, SYN).segment(1, SYN | ACK).segment(0, ACK)

    def pcap(self, link: int = 1) -> bytes:
        parts = [struct.pack("<IHHiIII", PCAP_MICROS, 2, 4, 0, 0, 262144, link)]
        for time, frame in sorted(self.frames, key=lambda each: each[0]):
            seconds, micros = divmod(round(time * 1e6), 1_000_000)
            parts += [struct.pack("<4I", self.start + seconds, micros, len(frame), len(frame)), frame]
        return b"".join(parts)


@dataclass
class Connection:
    """A TCP connection. Side 0 is the client."""

    wire: Wire
    time: float
    hosts: tuple[str, str]
    ports: tuple[int, int]
    seqs: list[int]

    def segment(self, side: int, flags: int, payload: bytes = b"", window: int = 64240) -> Self:
        ports = self.ports[side], self.ports[1 - side]
        segment = tcp(ports, flags, payload, self.seqs[side], self.seqs[1 - side] if flags & ACK else 0, window)
        self.wire.send(self.time, self.hosts[side], self.hosts[1 - side], TCP, segment)
        self.seqs[side] += len(payload) + bool(flags & (SYN | FIN))
        return self.wait(STEP)

    def say(self, side: int, data: bytes, segment: int = SEGMENT) -> Self:
        for at in range(0, len(data), segment):
            self.segment(side, PSH | ACK, data[at : at + segment])
        return self

    def ask(self, request: bytes, reply: bytes) -> Self:
        return self.say(0, request).say(1, reply)

    def wait(self, seconds: float) -> Self:
        self.time += seconds
        return self

    def close(self) -> None:
        self.segment(0, FIN | ACK).segment(1, FIN | ACK).segment(0, ACK)
