"""Link layers, and the tags and labels between them and IP. Link types are numbered as in tcpdump's registry."""

from epitope.capture.layers import (
    ANY_IP,
    ARP_FRAME,
    ETHERNET,
    IPV4,
    IPV6,
    LINK_TYPE,
    LLC,
    MPLS,
    NOT_IP,
    PPP,
    TRUNCATED,
    WIFI,
    advance,
    ip_by_version,
    stop,
)
from epitope.capture.packets import Outcome
from epitope.kernels.jit import Bytes, Record, hot_kernel, kernel
from epitope.kernels.octets import be16, be48, le16, le32, u8

NULL_LINK, ETHERNET_LINK, PPP_LINK, PPP_HDLC_LINK, PPPOE_LINK, CISCO_HDLC_LINK, WIFI_LINK = 0, 1, 9, 50, 51, 104, 105
LOOP_LINK, COOKED_LINK, PRISM_LINK, RADIOTAP_LINK, PPI_LINK, NFLOG_LINK, COOKED2_LINK = (
    108,
    113,
    119,
    127,
    192,
    239,
    276,
)
RAW_LINKS = (12, 14, 101, 228, 229)
VLAN_TAGS = (0x8100, 0x88A8, 0x9100, 0x9200)
PPPOE, BACKBONE_TAG, VN_TAG, E_TAG, CISCO_METADATA, FABRIC_PATH = 0x8864, 0x88E7, 0x8926, 0x893F, 0x8909, 0x8903
MPLS_MULTICAST, MACSEC = 0x8848, 0x88E5
LARGEST_802_3_LENGTH = 1500
NFLOG_PAYLOAD = 9


@kernel
def _typed(packet: Record, header: Bytes, type_at: int, size: int) -> int:
    """A header of fixed size that holds an EtherType."""
    if len(header) < size:
        return TRUNCATED
    kind = be16(header, type_at)
    return advance(packet, size, kind if kind > LARGEST_802_3_LENGTH else LLC)


@hot_kernel
def ethernet(packet: Record, header: Bytes) -> int:
    if len(header) >= 14:
        packet.dest_mac, packet.src_mac = be48(header, 0), be48(header, 6)
    return _typed(packet, header, 12, 14)


@kernel
def _nflog(packet: Record, header: Bytes) -> int:
    at = 4
    while at + 4 <= len(header):
        big_endian = u8(header, at + 2) == 0  # the capturing host's order, and types are small
        size = be16(header, at) if big_endian else le16(header, at)
        if u8(header, at + (3 if big_endian else 2)) == NFLOG_PAYLOAD:
            return advance(packet, at + 4, ANY_IP)
        at += max(size + 3 & ~3, 4)
    return NOT_IP


@kernel
def link(packet: Record, header: Bytes, kind: int) -> int:
    if kind == ETHERNET_LINK:
        return ETHERNET
    if kind in RAW_LINKS:
        return ANY_IP
    if kind in (NULL_LINK, LOOP_LINK):
        return advance(packet, 4, ANY_IP)
    if kind in (COOKED_LINK, COOKED2_LINK):
        size, type_at, mac_at = (16, 14, 6) if kind == COOKED_LINK else (20, 0, 12)
        if len(header) >= size and u8(header, mac_at - 1) == 6:
            packet.src_mac = be48(header, mac_at)
        return _typed(packet, header, type_at, size)
    if kind in (PPP_LINK, PPP_HDLC_LINK, CISCO_HDLC_LINK):
        cisco = kind == CISCO_HDLC_LINK or (len(header) > 0 and u8(header, 0) & 0x7F == 0x0F)
        return _typed(packet, header, 2, 4) if cisco else PPP
    if kind == PPPOE_LINK:
        return PPPOE
    if kind == NFLOG_LINK:
        return _nflog(packet, header)
    if kind == WIFI_LINK:
        return WIFI
    if kind in (RADIOTAP_LINK, PRISM_LINK, PPI_LINK):
        if len(header) < 8:
            return TRUNCATED
        size = le32(header, 4) if kind == PRISM_LINK else le16(header, 2)
        return advance(packet, size, LINK_TYPE + le16(header, 4) if kind == PPI_LINK else WIFI)
    return stop(Outcome.UNSUPPORTED_LINK_TYPE)


@kernel
def _wifi(packet: Record, header: Bytes) -> int:
    if len(header) < 24:
        return NOT_IP
    kind, flags = u8(header, 0), u8(header, 1)
    if kind & 0x4C != 0x08:  # not a data frame with a body
        return NOT_IP
    if flags & 0x40:
        return stop(Outcome.ENCRYPTED_WIFI)
    to_ds, from_ds, qos = flags & 1, flags & 2, kind & 0x80
    size = (30 if to_ds and from_ds else 24) + (0 if not qos else 6 if flags & 0x80 else 2)
    if len(header) < size + 4:
        return TRUNCATED
    packet.dest_mac = be48(header, 16 if to_ds else 4)
    packet.src_mac = be48(header, 10 if not from_ds else 24 if to_ds else 16)
    if qos and u8(header, 30 if to_ds and from_ds else 24) & 0x80:  # an aggregate: its first subframe
        size += 14
    elif be16(header, size) != 0xAAAA and size % 4:  # some drivers pad the header
        size += 2
    return advance(packet, size, LLC)


@kernel
def _ppp(packet: Record, header: Bytes) -> int:
    at = 2 if len(header) >= 2 and be16(header, 0) == 0xFF03 else 0
    if len(header) < at + 2:
        return TRUNCATED
    size = 1 if u8(header, at) & 1 else 2
    kind = u8(header, at) if size == 1 else be16(header, at)
    return advance(
        packet, at + size, IPV4 if kind == 0x21 else IPV6 if kind == 0x57 else MPLS if kind == 0x281 else NOT_IP
    )


@kernel
def _mpls(packet: Record, header: Bytes) -> int:
    if len(header) < 5:
        return TRUNCATED
    if not u8(header, 2) & 1:
        return advance(packet, 4, MPLS)
    if u8(header, 4) >> 4 in (4, 6):
        return advance(packet, 4, ANY_IP)
    bare = len(header) >= 18 and be16(header, 16) in (IPV4, IPV6, ARP_FRAME, VLAN_TAGS[0])
    return advance(packet, 8 if u8(header, 4) >> 4 == 0 and not bare else 4, ETHERNET)  # a pseudowire's control word


@kernel
def shim(packet: Record, header: Bytes, layer: int) -> int:
    """Whatever else lies between a link and IP."""
    if layer in VLAN_TAGS:
        if len(header) >= 2:
            packet.vlan = be16(header, 0) & 0xFFF
        return _typed(packet, header, 2, 4)
    if layer == ANY_IP:
        return ip_by_version(header)
    if layer == LLC:
        return _typed(packet, header, 6, 8) if len(header) >= 2 and be16(header, 0) == 0xAAAA else NOT_IP
    if layer in (MPLS, MPLS_MULTICAST):
        return _mpls(packet, header)
    if layer == PPPOE:
        return advance(packet, 6, PPP)
    if layer == PPP:
        return _ppp(packet, header)
    if layer == WIFI:
        return _wifi(packet, header)
    if layer in (BACKBONE_TAG, FABRIC_PATH):
        return advance(packet, 4 if layer == BACKBONE_TAG else 2, ETHERNET)
    if layer in (VN_TAG, E_TAG, CISCO_METADATA):
        size = 6 if layer == VN_TAG else 8
        return _typed(packet, header, size - 2, size)
    if layer == MACSEC and len(header) > 0 and not u8(header, 0) & 0x0C:  # integrity only
        size = 16 if u8(header, 0) & 0x20 else 8
        return _typed(packet, header, size - 2, size)
    return NOT_IP
