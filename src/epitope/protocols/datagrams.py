"""Telling a datagram's protocol, and running that protocol's parser."""

from epitope.capture.packets import ARP, ICMP, ICMPV6, UDP
from epitope.kernels.jit import Bytes, Record, kernel
from epitope.kernels.octets import be16, be32, has, u8
from epitope.protocols import arp, dhcp, dns, echo
from epitope.protocols.outbox import Kind, attach, emit
from epitope.protocols.session import App

MOST_TRIES = 8
MOST_INITIALS = 12
LOCAL_NAME_PORTS = (5353, 5355, 137)  # DNS's format, but not its job
NTP_PORT = 123
STUN_COOKIE = 0x2112A442
QUIC_2 = 0x6B3343CF


@kernel
def _is_quic_version(version: int) -> bool:
    return version in (1, QUIC_2) or version >> 8 == 0xFF0000 or version >> 8 == 0xFACEB0


@kernel
def _is_quic_initial(data: Bytes) -> bool:
    return (
        len(data) >= 64
        and _is_quic_version(be32(data, 1))
        and u8(data, 0) & 0xB0 == (0x90 if be32(data, 1) == QUIC_2 else 0x80)
    )


@kernel
def _recognise(out: Record, session: Record, direction: int, data: Bytes) -> App:
    src_port, dest_port = session.ends.src_port, session.ends.dest_port
    if dest_port in LOCAL_NAME_PORTS or src_port in LOCAL_NAME_PORTS:
        return App.MDNS if 5353 in (src_port, dest_port) else App.UNKNOWN
    on_dns_port = dns.PORT in (src_port, dest_port)
    if (on_dns_port or dns.is_query(data)) and dns.parse_message(out, session, direction, data):
        return App.DNS
    if len(data) < 20:
        return App.UNKNOWN
    if u8(data, 0) & 0x80 and (_is_quic_version(be32(data, 1)) or has(data, 1, b"q0")):
        return App.QUIC
    if dhcp.parse(out, session, data):
        return App.DHCP
    if NTP_PORT in (src_port, dest_port) and len(data) >= 48 and 1 <= u8(data, 0) & 7 <= 5:
        return App.NTP
    if be32(data, 4) == STUN_COOKIE:
        return App.STUN
    if 20 <= u8(data, 0) <= 23 and be16(data, 1) in (0xFEFF, 0xFEFD):
        return App.DTLS
    return App.BITTORRENT if has(data, 0, b"d1:ad2:id") or has(data, 0, b"d1:rd2:id") else App.UNKNOWN


@kernel
def receive(out: Record, session: Record, direction: int, packet: Record, data: Bytes) -> bool:
    """Returns whether the flow's later packets are still of interest."""
    if packet.proto == ARP:
        arp.parse(out, session, direction, packet, data)
        return True
    if packet.proto in (ICMP, ICMPV6):
        index = 0 if packet.proto == ICMP else 1
        is_echo = packet.icmp_type in (echo.REQUESTS[index], echo.REPLIES[index])
        if is_echo:
            echo.parse(out, session, packet, data)
        return is_echo
    if packet.proto != UDP:
        return False
    session.turns += 1
    if session.app == App.DNS.value:
        dns.parse_message(out, session, direction, data)
    elif session.app == App.DHCP.value:
        dhcp.parse(out, session, data)
    elif session.app == App.UNKNOWN.value:
        session.app = _recognise(out, session, direction, data).value
    if session.app == App.QUIC.value:
        if direction == 0 and _is_quic_initial(data):
            emit(out, session, Kind.QUIC_INITIAL, (0, 0, 0, 0))
            attach(out, data)
        return session.turns < MOST_INITIALS
    if session.app == App.UNKNOWN.value:
        return session.turns < MOST_TRIES or session.ends.dest_port == dns.PORT
    return session.app in (App.DNS.value, App.DHCP.value)
