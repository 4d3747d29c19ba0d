"""ARP (RFC 826): each packet claims that its sender's address is at a MAC."""

from epitope.kernels.jit import Bytes, Record, kernel
from epitope.kernels.octets import be16, be48
from epitope.protocols.outbox import Kind, emit

REPLY = 2


@kernel
def parse(out: Record, session: Record, direction: int, packet: Record, data: Bytes) -> None:
    is_reply = be16(data, 6) == REPLY
    asked = is_reply and session.notes[1 - direction] > 0  # notes count each side's open requests
    session.notes[1 - direction] -= asked
    session.notes[direction] += not is_reply
    session.client = direction
    emit(out, session, Kind.ARP, (be48(data, 8), packet.dest_mac, 1 if is_reply else 0, 1 if asked else 0))
