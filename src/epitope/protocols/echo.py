"""ICMP echoes whose payload says something new. An ordinary ping repeats one pattern, after a timestamp."""

from epitope.kernels.hashing import hash_bytes
from epitope.kernels.jit import Bytes, Record, kernel
from epitope.kernels.octets import be16, copy, u8
from epitope.protocols.outbox import Kind, emit
from epitope.protocols.session import LONGEST_USER

REQUESTS, REPLIES = (8, 128), (0, 129)
TIMESTAMP_BYTES = 16
TAGGED_BYTES = 40  # a default ping has no more, so pings that only grow in size share a tag
CHANGED_BYTES = 8  # a counter changes fewer
LAST_SEQUENCE, LAST_SIZE = range(2)  # notes; the session's user field holds the last request's pattern


@kernel
def _holds_ip_packet(data: Bytes, size: int) -> bool:
    if len(data) < 20:
        return False
    return (u8(data, 0) == 0x45 and be16(data, 2) == size) or (u8(data, 0) >> 4 == 6 and be16(data, 4) + 40 == size)


@kernel
def parse(out: Record, session: Record, packet: Record, data: Bytes) -> None:
    is_reply, size = packet.icmp_type in REPLIES, packet.wire_end - packet.at
    pattern = data[TIMESTAMP_BYTES : TIMESTAMP_BYTES + LONGEST_USER]
    compared, changed = min(len(pattern), session.user_length), 0
    for at in range(compared):
        changed += u8(pattern, at) != u8(session.user, at)
    novel = changed >= CHANGED_BYTES
    if is_reply:
        answers_last = session.turns > 0 and packet.seq == session.notes[LAST_SEQUENCE]
        # Some hosts cut long replies short, so only a longer or a different one is odd.
        unlike_request = answers_last and (size > session.notes[LAST_SIZE] or changed > 0)
    else:
        unlike_request = False
        session.turns, session.notes[LAST_SEQUENCE], session.notes[LAST_SIZE] = 1, packet.seq, size
    if not is_reply or not session.turns:
        copy(session.user, 0, pattern)
        session.user_length = len(pattern)
    holds_ip = _holds_ip_packet(data, size)
    if novel or unlike_request or holds_ip:
        tag = hash_bytes(out.key, 0, pattern[:TAGGED_BYTES] if novel else data[: TIMESTAMP_BYTES + LONGEST_USER])
        emit(out, session, Kind.ECHO, (size, tag, 1 if unlike_request else 0, 1 if holds_ip else 0))
