"""SSH (RFC 4253): banners, the text that HASSH hashes, and the likely result of the login.

The login is encrypted, so it is judged by the size of each turn. The first turn is the service request and its
acceptance, whose size is the yardstick. Refusals are about as large. Success is smaller than any refusal, unless host
keys or a session's output come with it, and then it is larger than anything that a server says before login, bar the
banner.
"""

from epitope.kernels.jit import Bytes, Record, kernel
from epitope.kernels.octets import LF, be32, copy, find, has, trim, u8
from epitope.kernels.text import put, put_escaped
from epitope.protocols.logins import Result, Service, close_login
from epitope.protocols.outbox import LONGEST_FIELD, Kind, add_field, emit, end_field
from epitope.protocols.session import LONGEST_USER, WAIT, stop_parsing

BANNER, FIRST_PACKET, KEY_EXCHANGE, ENCRYPTED = range(4)  # phases; a stream's mark counts the bytes of its turn
TURN, YARDSTICK, REFUSALS, PLAIN_START = range(4)  # notes
KEXINIT, NEWKEYS = 20, 21
HASSH_LISTS = (0, 2, 4, 6)  # key exchange, cipher, MAC and compression, client to server
LARGEST_PACKET = 35000
LARGEST_YARDSTICK = 100
LARGEST_SURE_SUCCESS = 36
MOST_LOGIN_BYTES = 20000
MOST_LOGIN_TURNS = 200


@kernel
def _announce_client(out: Record, session: Record, kexinit: Bytes) -> None:
    emit(out, session, Kind.SSH, (0, 0, 0, 0))
    add_field(out, session.user[: session.user_length], False)  # the banner, since no user name can be seen
    session.user_length = 0
    at, written = 17, out.text_end
    for index in range(7):
        if at + 4 > len(kexinit):
            written = out.text_end
            break
        names = kexinit[at + 4 : at + 4 + be32(kexinit, at)]
        if index in HASSH_LISTS:
            written = put(out.text, written, 0x3B) if index else written
            written = put_escaped(out.text, written, names[: 4 * LONGEST_FIELD], False)
        at += 4 + len(names)
    end_field(out, written)


@kernel
def _conclude(out: Record, session: Record, result: Result, attempts: int) -> None:
    session.login = Service.SSH.value
    close_login(out, session, result, attempts)
    session.streams[0].done = session.streams[1].done = True


@kernel
def _end_turn(out: Record, session: Record) -> None:
    client, server, notes = session.streams[session.client], session.streams[1 - session.client], session.notes
    asked, answered = client.mark, server.mark
    if not asked or not answered:
        return
    client.mark = server.mark = 0
    notes[TURN] += 1
    if notes[TURN] == 1:
        notes[YARDSTICK] = min(asked, answered, LARGEST_YARDSTICK)
        return
    yardstick = notes[YARDSTICK]
    small = (answered <= LARGEST_SURE_SUCCESS and answered < yardstick) or (notes[PLAIN_START] and answered < yardstick)
    large = notes[TURN] > 2 and answered > max(3 * yardstick, asked)
    if small or large or max(asked, answered) > MOST_LOGIN_BYTES or notes[TURN] > MOST_LOGIN_TURNS:
        _conclude(out, session, Result.SUCCESS, 1)
    elif notes[TURN] == 2 or asked > yardstick + 8:
        notes[REFUSALS] += 1
        notes[PLAIN_START] |= notes[TURN] == 2 and answered <= yardstick + 32


@kernel
def finish(out: Record, session: Record) -> None:
    client = session.streams[session.client]
    if client.phase == FIRST_PACKET:
        _announce_client(out, session, out.scratch[:0])
    if not client.done:
        _end_turn(out, session)
    if not client.done and session.notes[REFUSALS]:
        # Most clients first ask which methods are allowed, and that is refused too.
        _conclude(out, session, Result.FAILURE, max(session.notes[REFUSALS] - 1, 1))


@kernel
def _banner(out: Record, session: Record, direction: int, data: Bytes) -> int:
    stream, end = session.streams[direction], find(data, 0, LF)
    if end == len(data):
        return WAIT
    banner = data[: trim(data, 0, end)[1]]
    stream.phase = FIRST_PACKET
    if direction == session.client:
        copy(session.user, 0, banner[:LONGEST_USER])
        session.user_length = min(len(banner), LONGEST_USER)
    else:
        emit(out, session, Kind.SSH_SERVER, (0, 0, 0, 0))
        add_field(out, banner, False)
    stream.done = not has(banner, 4, b"2.") and not has(banner, 4, b"1.99")
    return end + 1


@kernel
def parse(out: Record, session: Record, direction: int, data: Bytes, final: bool) -> int:
    stream, is_client = session.streams[direction], direction == session.client
    if stream.phase == BANNER:
        return _banner(out, session, direction, data)
    if stream.phase == ENCRYPTED:
        if is_client and stream.mark:
            _end_turn(out, session)
        stream.mark += len(data)
        if stream.mark > MOST_LOGIN_BYTES:
            _end_turn(out, session)
        return len(data)
    if len(data) < 6:
        return WAIT
    size = 4 + be32(data, 0)
    if not 6 <= size <= LARGEST_PACKET:
        return stop_parsing(stream)
    if stream.phase == FIRST_PACKET and is_client:
        if len(data) < size and not final:
            return WAIT
        _announce_client(out, session, data[5 : size if u8(data, 5) == KEXINIT and len(data) >= size else 0])
    stream.phase = ENCRYPTED if u8(data, 5) == NEWKEYS else KEY_EXCHANGE
    return size
