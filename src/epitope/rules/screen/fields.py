"""The header fields that rules test, read into a view."""

from epitope.capture.packets import FRAGMENTS, ICMP, ICMPV6, SCTP, TCP, UDP
from epitope.kernels.jit import Bytes, Record, Records, kernel
from epitope.kernels.octets import be16, be32, u8
from epitope.rules.screen.records import Field

END_OF_OPTIONS, NO_OPERATION, MSS_OPTION = 0, 1, 2
PACKET_TOO_BIG = 2
NUMBERED_ICMP, NUMBERED_ICMPV6 = (0, 8, 13, 14, 15, 16, 17, 18), (128, 129)


@kernel
def transport_size(packet: Record) -> int:
    if packet.proto == TCP:
        return 20 + packet.tcp_options
    return 12 if packet.proto == SCTP else 8 if packet.proto in (UDP, ICMP, ICMPV6) else 0


@kernel
def _options(options: Bytes) -> tuple[int, int]:
    """A bit for each kind of IP or TCP option, and the value of TCP's maximum segment size."""
    at, kinds, mss = 0, 0, -1
    while at < len(options):
        kind = u8(options, at)
        kinds |= 1 << (kind & 31)
        if kind == END_OF_OPTIONS or (kind != NO_OPERATION and (at + 1 == len(options) or u8(options, at + 1) < 2)):
            break
        if kind == MSS_OPTION and at + 4 <= len(options):
            mss = be16(options, at + 2)
        at += 1 if kind == NO_OPERATION else u8(options, at + 1)
    return kinds, mss


@kernel
def ip_header_size(ip: Bytes) -> int:
    return 0 if len(ip) < 20 else (u8(ip, 0) & 15) * 4 if u8(ip, 0) >> 4 == 4 else 40


@kernel
def read_ip(fields: Records, ip: Bytes, is_whole: bool) -> None:
    if len(ip) < 20:
        return
    if u8(ip, 0) >> 4 == 6:
        fields[Field.TTL.value] = u8(ip, 7)
        return
    word = be16(ip, 6) & (0xC000 if is_whole else 0xFFFF)
    fields[Field.TTL.value], fields[Field.TOS.value], fields[Field.IP_ID.value] = u8(ip, 8), u8(ip, 1), be16(ip, 4)
    fields[Field.FRAGMENT_BITS.value], fields[Field.FRAGMENT_OFFSET.value] = word & 0xE000, (word & 0x1FFF) * 8
    fields[Field.IP_OPTIONS.value] = _options(ip[20 : ip_header_size(ip)])[0]


@kernel
def read_transport(fields: Records, packet: Record, header: Bytes) -> None:
    fields[Field.PAYLOAD_SIZE.value] = packet.wire_end - packet.at
    fields[Field.REASSEMBLED.value] = packet.frames > 1 and packet.proto != FRAGMENTS
    if packet.proto == TCP:
        fields[Field.TCP_FLAGS.value], fields[Field.WINDOW.value] = packet.flags, packet.window
        fields[Field.SEQ.value], fields[Field.ACK.value] = packet.seq, packet.ack
        fields[Field.MSS.value] = _options(header[20:])[1]
    elif packet.proto in (ICMP, ICMPV6):
        kind = packet.icmp_type
        fields[Field.ICMP_TYPE.value], fields[Field.ICMP_CODE.value] = kind, packet.icmp_code
        if kind in NUMBERED_ICMP if packet.proto == ICMP else kind in NUMBERED_ICMPV6:
            fields[Field.ICMP_ID.value], fields[Field.ICMP_SEQ.value] = packet.seq >> 16, packet.seq & 0xFFFF
        if packet.proto == ICMPV6 and kind == PACKET_TOO_BIG and len(header) >= 8:
            fields[Field.MTU.value] = be32(header, 4)


@kernel
def passes(test: Record, fields: Records) -> bool:
    """Python calls this too, for the rules on messages."""
    for value in (fields[test.field], fields[test.other]):
        if value >= 0 and (test.low <= value & test.mask <= test.high) != test.negated:
            return True
    return False
