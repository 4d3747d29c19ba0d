"""The host names and leases in DHCP (RFC 2131)."""

from epitope.kernels.jit import Bytes, Record, kernel
from epitope.kernels.octets import be32, be48, u8
from epitope.protocols.outbox import Kind, add_field, emit

COOKIE = 0x63825363
PAD, HOST_NAME, REQUESTED_ADDRESS, END = 0, 12, 50, 255


@kernel
def parse(out: Record, session: Record, data: Bytes) -> bool:
    if len(data) < 240 or be32(data, 236) != COOKIE or u8(data, 0) not in (1, 2):
        return False
    address, name, at = be32(data, 16) or be32(data, 12), data[:0], 240
    while at + 2 <= len(data) and u8(data, at) != END:
        option, value = u8(data, at), data[at + 2 : at + 2 + u8(data, at + 1)]
        if option == HOST_NAME:
            name = value
        elif option == REQUESTED_ADDRESS and len(value) == 4 and not address:
            address = be32(value, 0)
        at += 1 if option == PAD else 2 + len(value)
    emit(out, session, Kind.DHCP, (be48(data, 28), address, 0, 0))
    add_field(out, name, False)
    return True
