"""Tunnel headers: GRE (RFC 2890, 2637), ERSPAN, VXLAN (7348), Geneve (8926), NSH (8300), GTP-U and Teredo (4380)."""

from epitope.capture.layers import ANY_IP, DONE, ETHERNET, IPV4, IPV6, MPLS, NOT_IP, NSH, TRUNCATED, advance
from epitope.kernels.jit import Bytes, Record, kernel
from epitope.kernels.octets import be16, be32, u8

ERSPAN_II, ERSPAN_III = 0x88BE, 0x22EB
VXLAN_PORTS = (4789, 4790, 8472)
GENEVE_PORT, GTP_PORT, TEREDO_PORT, MPLS_PORT = 6081, 2152, 3544, 6635
TEREDO_PREFIX = 0x20010000
NEXT_PROTOCOLS = (NOT_IP, IPV4, IPV6, ETHERNET, NSH, MPLS)  # as NSH and VXLAN-GPE number them


@kernel
def gre(packet: Record, header: Bytes) -> int:
    if len(header) < 4:
        return TRUNCATED
    flags, kind = be16(header, 0), be16(header, 2)
    sequenced = flags & 0x1000 != 0
    size = 4 * (1 + (flags & 0xC000 != 0) + (flags & 0x2000 != 0) + sequenced + (flags & 0x87 == 0x81))
    if kind == ERSPAN_II:
        return advance(packet, size + 8 * sequenced, ETHERNET)  # type I has no header of its own
    if kind == ERSPAN_III:
        extended = len(header) >= size + 12 and u8(header, size + 11) & 1 != 0
        return advance(packet, size + 12 + 8 * extended, ETHERNET)
    return advance(packet, size, kind)


@kernel
def _next_protocol(number: int) -> int:
    return NEXT_PROTOCOLS[number] if number < len(NEXT_PROTOCOLS) else NOT_IP


@kernel
def nsh(packet: Record, header: Bytes) -> int:
    if len(header) < 8:
        return TRUNCATED
    return advance(packet, max(u8(header, 1) & 0x3F, 2) * 4, _next_protocol(u8(header, 3)))


@kernel
def _gtp(packet: Record, header: Bytes) -> int:
    flags = u8(header, 0)
    if flags & 0xF0 != 0x30 or u8(header, 1) != 0xFF:
        return DONE
    size = 12 if flags & 7 else 8
    while flags & 4 and size < len(header) and u8(header, size - 1):
        size += max(u8(header, size), 1) * 4
    return advance(packet, size, ANY_IP)


@kernel
def _teredo(packet: Record, header: Bytes, on_its_port: bool) -> int:
    at = 0
    if on_its_port and be16(header, 0) == 1:  # authentication
        at = 13 + u8(header, 2) + u8(header, 3)
    if on_its_port and at + 2 <= len(header) and be16(header, at) == 0:  # origin
        at += 8
    if (
        at + 40 > len(header)
        or u8(header, at) >> 4 != 6
        or at + 40 + be16(header, at + 4) > packet.wire_end - packet.at
    ):
        return DONE
    if on_its_port or be32(header, 8) == TEREDO_PREFIX or be32(header, 24) == TEREDO_PREFIX:
        return advance(packet, at, IPV6)
    return DONE


@kernel
def inside_udp(packet: Record, payload: Bytes) -> int:
    """The layer that a UDP payload tunnels, or DONE."""
    if len(payload) < 28:
        return DONE
    first, port = u8(payload, 0), packet.dest_port
    if port in VXLAN_PORTS and first & 8:
        return advance(packet, 8, _next_protocol(u8(payload, 3)) if first & 4 else ETHERNET)
    if port == GENEVE_PORT and first < 0x40:
        return advance(packet, 8 + 4 * first, be16(payload, 2))
    if port == GTP_PORT or packet.src_port == GTP_PORT:
        return _gtp(packet, payload)
    if port == MPLS_PORT:
        return MPLS
    on_teredo_port = port == TEREDO_PORT or packet.src_port == TEREDO_PORT
    return _teredo(packet, payload, on_teredo_port) if on_teredo_port or first >> 4 == 6 else DONE
