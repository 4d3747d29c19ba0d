"""Which end of a new flow is the client. Flags and ICMP types decide first, and ports last."""

from epitope.capture.internet import icmp_pairing
from epitope.capture.packets import ACK, ICMP, ICMPV6, RST, SYN, TCP, UDP
from epitope.kernels.jit import Record, kernel
from epitope.kernels.text import is_ipv4

HIGH_SERVICE_PORTS = (1194, 1433, 1521, 1883, 1900, 2049, 3128, 3306, 3389, 3478, 3702, 4500, 5060, 5222, 5223, 5353)
MORE_SERVICE_PORTS = (5432, 5683, 5900, 5985, 5986, 6379, 6667, 8000, 8080, 8443, 8883, 8888, 9200, 11211, 27017)
SERVICE, REGISTERED, EPHEMERAL = range(3)


@kernel
def _port_rank(port: int) -> int:
    if 0 < port < 1024 or port in HIGH_SERVICE_PORTS or port in MORE_SERVICE_PORTS:
        return SERVICE
    return REGISTERED if port < 32768 else EPHEMERAL


@kernel
def _is_to_group(packet: Record) -> bool:
    high, low = packet.dest[0], packet.dest[1]
    if packet.dest_mac >> 40 & 1:
        return True
    return low & 0xFFFFFFFF >= 0xE0000000 if is_ipv4(high, low) else high >> 56 & 0xFF == 0xFF


@kernel
def is_from_server(packet: Record) -> bool:
    if packet.proto == TCP:
        if packet.flags & SYN or not packet.flags & (ACK | RST):
            return packet.flags & ACK != 0
        return _port_rank(packet.src_port) < _port_rank(packet.dest_port)
    if _is_to_group(packet):
        return False
    if packet.proto in (ICMP, ICMPV6):
        return icmp_pairing(packet.proto, packet.icmp_type & 0xFF)[1]
    return packet.proto == UDP and _port_rank(packet.src_port) == SERVICE != _port_rank(packet.dest_port)
