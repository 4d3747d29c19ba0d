"""IPv4, IPv6, ARP and the transport headers. Checksums are ignored, since hosts that offload them leave them wrong."""

from epitope.capture.layers import DONE, IP_PROTOCOL, IPV4, NOT_IP, TRUNCATED, advance, stop
from epitope.capture.packets import ARP, ICMP, Outcome
from epitope.kernels.jit import Bytes, Record, hot_kernel, kernel
from epitope.kernels.octets import be16, be32, be64, u8
from epitope.kernels.text import IPV4_PREFIX

HOP_BY_HOP, ROUTING, IPV6_FRAGMENT, AUTHENTICATION, DESTINATION_OPTIONS = 0, 43, 44, 51, 60
EXTENSION_HEADERS = (HOP_BY_HOP, ROUTING, AUTHENTICATION, DESTINATION_OPTIONS)
BAD_IP = stop(Outcome.BAD_IP_HEADER)

# Pairs of request and reply types, as Community ID lists them.
ICMP_PAIRS = (8, 0, 13, 14, 15, 16, 10, 9, 17, 18)
ICMPV6_PAIRS = (128, 129, 133, 134, 135, 136, 130, 131, 139, 140, 144, 145)


@kernel
def _set_ipv4(packet: Record, src: int, dest: int) -> None:
    packet.src[0], packet.src[1], packet.dest[0], packet.dest[1] = 0, IPV4_PREFIX | src, 0, IPV4_PREFIX | dest


@kernel
def _limit(packet: Record, size: int) -> None:
    """Leave out the link's padding. A length longer than the frame was on the wire is not believed."""
    packet.wire_end = min(packet.wire_end, packet.at + size)
    packet.end = min(packet.end, packet.wire_end)


@hot_kernel
def ipv4(packet: Record, header: Bytes) -> int:
    if len(header) < 20:
        return TRUNCATED
    size, total = (u8(header, 0) & 15) * 4, be16(header, 2)
    if u8(header, 0) >> 4 != 4 or size < 20 or 0 < total < size:
        return BAD_IP
    if total:  # zero under segmentation offload
        _limit(packet, total)
    _set_ipv4(packet, be32(header, 12), be32(header, 16))
    packet.ttl = u8(header, 8)
    return advance(packet, size, IP_PROTOCOL + u8(header, 9))


@kernel
def ipv6(packet: Record, header: Bytes) -> int:
    if len(header) < 40:
        return TRUNCATED
    if u8(header, 0) >> 4 != 6:
        return BAD_IP
    if be16(header, 4):  # zero for jumbograms, and under segmentation offload
        _limit(packet, 40 + be16(header, 4))
    packet.src[0], packet.src[1] = be64(header, 8), be64(header, 16)
    packet.dest[0], packet.dest[1] = be64(header, 24), be64(header, 32)
    packet.ttl = u8(header, 7)
    return advance(packet, 40, IP_PROTOCOL + u8(header, 6))


@kernel
def extension(packet: Record, header: Bytes, proto: int) -> int:
    if len(header) < 2:
        return TRUNCATED
    size = (u8(header, 1) + 2) * 4 if proto == AUTHENTICATION else (u8(header, 1) + 1) * 8
    return advance(packet, size, IP_PROTOCOL + u8(header, 0))


@kernel
def arp(packet: Record, header: Bytes) -> int:
    if len(header) < 28:
        return TRUNCATED
    if be16(header, 2) != IPV4 or be16(header, 4) != 0x0604:
        return NOT_IP
    _set_ipv4(packet, be32(header, 14), be32(header, 24))
    _limit(packet, 28)
    packet.proto, packet.src_port, packet.dest_port, packet.ttl = ARP, 0, 0, 0
    return DONE


@kernel
def ports(packet: Record, header: Bytes, size: int) -> int:
    """The start that TCP, UDP and SCTP share. A short snap length may cut the rest of their headers."""
    if len(header) < 4 or size > packet.wire_end - packet.at:
        return TRUNCATED
    packet.src_port, packet.dest_port = be16(header, 0), be16(header, 2)
    packet.at += size
    packet.end = max(packet.end, packet.at)
    return DONE


@hot_kernel
def tcp(packet: Record, header: Bytes) -> int:
    if len(header) < 14:
        return TRUNCATED
    size = (u8(header, 12) >> 4) * 4
    if size < 20 or size > packet.wire_end - packet.at:
        return stop(Outcome.BAD_TCP_HEADER)
    packet.seq, packet.ack, packet.flags = be32(header, 4), be32(header, 8), u8(header, 13)
    packet.window, packet.tcp_options = be16(header, 14) if len(header) >= 16 else 0, size - 20
    return ports(packet, header, size)


@kernel
def icmp_pairing(proto: int, kind: int) -> tuple[int, bool]:
    """The type that answers or is answered by this one, or -1; and whether this one is the reply."""
    for index in range(len(ICMP_PAIRS) if proto == ICMP else len(ICMPV6_PAIRS)):
        if (ICMP_PAIRS[index] if proto == ICMP else ICMPV6_PAIRS[index]) == kind:
            return ICMP_PAIRS[index ^ 1] if proto == ICMP else ICMPV6_PAIRS[index ^ 1], index & 1 == 1
    return -1, False


@kernel
def icmp(packet: Record, header: Bytes) -> int:
    """Types stand in for ports, so that a request and its reply share a flow."""
    if len(header) < 4:
        return TRUNCATED
    packet.icmp_type, packet.icmp_code = u8(header, 0), u8(header, 1)
    counterpart = icmp_pairing(packet.proto, u8(header, 0))[0]
    packet.src_port, packet.dest_port = u8(header, 0), counterpart if counterpart >= 0 else u8(header, 1)
    packet.seq = be32(header, 4) if len(header) >= 8 else 0
    return advance(packet, min(len(header), 8), DONE)
