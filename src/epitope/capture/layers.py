"""Names for what comes next in a frame.

Each decoder reads one header at `packet.at`, moves past it, and returns the next layer: an EtherType, one of the values
below, or `stop(outcome)`.
"""

from epitope.capture.packets import Outcome
from epitope.kernels.jit import Bytes, Record, kernel
from epitope.kernels.octets import u8

IPV4, ARP_FRAME, IPV6 = 0x0800, 0x0806, 0x86DD
ETHERNET, PPP, MPLS, NSH = 0x6558, 0x880B, 0x8847, 0x894F
LLC, WIFI, ANY_IP = 0x10000, 0x10001, 0x10002
IP_PROTOCOL = 0x20000  # plus its number
LINK_TYPE = 0x30000  # plus its number


@kernel
def stop(outcome: Outcome) -> int:
    return -1 - outcome.value


DONE = stop(Outcome.DECODED)
TRUNCATED = stop(Outcome.TRUNCATED_HEADER)
NOT_IP = stop(Outcome.NOT_IP)


@kernel
def advance(packet: Record, size: int, layer: int) -> int:
    if size > packet.end - packet.at:
        return TRUNCATED
    packet.at += size
    return layer


@kernel
def ip_by_version(header: Bytes) -> int:
    if not len(header):
        return TRUNCATED
    version = u8(header, 0) >> 4
    return IPV4 if version == 4 else IPV6 if version == 6 else NOT_IP
