"""TCP reassembly. Segments that come in order are parsed where they lie; only unfinished messages and early segments
are copied, into buffers from a fixed pool. Where segments overlap, the first to arrive wins.
"""

from epitope.capture.packets import ACK, SYN
from epitope.kernels.jit import Bytes, Record, kernel
from epitope.kernels.octets import copy
from epitope.protocols import ssh
from epitope.protocols.logins import Result, close_login
from epitope.protocols.outbox import LONGEST_MESSAGE
from epitope.protocols.recognise import lose_bytes, parse
from epitope.protocols.segments import give_back, hold, next_early, past, take
from epitope.protocols.session import AGAIN, WAIT, App


@kernel
def _parse_all(out: Record, pool: Record, session: Record, direction: int, data: Bytes, final: bool) -> None:
    """Parse what can be parsed of `data`, which may be the stream's own buffer, and keep the rest there."""
    stream, at = session.streams[direction], 0
    while at < len(data) and not stream.done:
        full = len(data) - at == LONGEST_MESSAGE
        used = parse(out, session, direction, data[at:], final or full)
        pool.overlong += full and stream.parser == App.HTTP.value and used == LONGEST_MESSAGE
        if used == WAIT:
            break
        at += 0 if used == AGAIN else used
    stream.skip = max(at - len(data), 0)
    rest = data[:0] if stream.done else data[at:]
    if len(rest) and not final and len(rest) < LONGEST_MESSAGE:
        was_buffered = stream.partial != 0
        stream.partial = stream.partial if was_buffered else take(pool)
        if stream.partial:
            if at or not was_buffered:
                copy(pool.buffers[stream.partial].data, 0, rest)
            pool.buffers[stream.partial].length = len(rest)
            return
    stream.partial = give_back(pool, stream.partial)
    if len(rest):
        lose_bytes(session, direction, len(rest))


@kernel
def _flush(out: Record, pool: Record, session: Record, direction: int) -> None:
    index = session.streams[direction].partial
    if index:
        _parse_all(out, pool, session, direction, pool.buffers[index].data[: pool.buffers[index].length], True)


@kernel
def _deliver(out: Record, pool: Record, session: Record, direction: int, data: Bytes) -> None:
    stream = session.streams[direction]
    stream.next += len(data)
    if session.speaker != direction:
        session.speaker, stream.opaque = direction, False
        other = session.streams[1 - direction]
        if other.parser == App.UNKNOWN.value:  # its turn was too short to tell by length alone
            _flush(out, pool, session, 1 - direction)
    stream.opaque &= not stream.hunting
    while len(data) and not stream.done:
        size = min(len(data), stream.skip if stream.skip else LONGEST_MESSAGE)
        if stream.skip:
            stream.skip -= size
        elif stream.partial:
            buffer = pool.buffers[stream.partial]
            size = min(size, LONGEST_MESSAGE - buffer.length)
            copy(buffer.data, buffer.length, data[:size])
            _parse_all(out, pool, session, direction, buffer.data[: buffer.length + size], False)
        else:
            _parse_all(out, pool, session, direction, data[:size], False)
        data = data[size:]


@kernel
def _jump(out: Record, pool: Record, session: Record, direction: int, missing: int) -> None:
    stream = session.streams[direction]
    stream.next += missing
    if missing > stream.skip:
        _flush(out, pool, session, direction)
    if missing > stream.skip:
        pool.gaps += 1
        lose_bytes(session, direction, missing - stream.skip)
    stream.skip = max(stream.skip - missing, 0)


@kernel
def _drain(out: Record, pool: Record, session: Record, direction: int, give_up: bool) -> None:
    stream = session.streams[direction]
    while stream.early:
        ready, missing = next_early(pool, stream, give_up)
        if len(ready):
            _deliver(out, pool, session, direction, ready)
        elif missing:
            _jump(out, pool, session, direction, missing)
        else:
            break


@kernel
def start_stream(stream: Record, first_seq: int) -> None:
    """`first_seq` is that of the first byte, or -1 if the handshake was missed."""
    stream.started, stream.hunting, stream.next, stream.acked = first_seq >= 0, first_seq < 0, first_seq, -1


@kernel
def receive(out: Record, pool: Record, session: Record, direction: int, packet: Record, data: Bytes) -> None:
    stream, other = session.streams[direction], session.streams[1 - direction]
    if packet.flags & ACK:
        other.acked = packet.ack
        if other.early:
            _drain(out, pool, session, 1 - direction, False)
    size, seq = packet.wire_end - packet.at, packet.seq + (1 if packet.flags & SYN else 0)
    if not stream.started and (size > 1 or packet.flags & SYN):  # a lone byte may be a keep-alive
        stream.started, stream.next = True, seq
    if not size or stream.done or not stream.started:
        return
    ahead = past(seq, stream.next)
    if ahead + size <= 0:
        return
    if stream.early or ahead > stream.skip:
        held = len(data) == size and hold(pool, stream, seq, data)
        _drain(out, pool, session, direction, not held)
        if held:
            return
        ahead = past(seq, stream.next)
    if ahead > 0:
        _jump(out, pool, session, direction, ahead)
    _deliver(out, pool, session, direction, data[max(-ahead, 0) :])
    cut_off = past(seq + size, stream.next)  # by the snap length
    if cut_off > 0:
        _jump(out, pool, session, direction, cut_off)


@kernel
def finish(out: Record, pool: Record, session: Record) -> None:
    for direction in range(2):
        _drain(out, pool, session, direction, True)
        _flush(out, pool, session, direction)
    if session.app == App.SSH.value:
        ssh.finish(out, session)
    close_login(out, session, Result.UNKNOWN, 1)
