"""Telnet logins (RFC 854), judged by the server's prompts. A stream's mark holds its last seven characters."""

from epitope.kernels.hashing import mix
from epitope.kernels.jit import Bytes, Record, kernel
from epitope.kernels.octets import CR, LF, is_printable, lower, u8
from epitope.protocols.logins import Result, Service, close_login, open_login, set_user
from epitope.protocols.session import LONGEST_USER

IAC, WILL, SUBNEGOTIATION, END_SUBNEGOTIATION = 255, 251, 250, 240
TEXT, AFTER_IAC, OPTION, IN_SUBNEGOTIATION = range(4)  # phases
EXPECTING = 0  # a note, which holds one of:
NOTHING, USER, PASSWORD = range(3)


def _endings(*words: bytes) -> tuple[tuple[int, int], ...]:
    return tuple((int.from_bytes(word), (1 << 8 * len(word)) - 1) for word in words)


USER_PROMPTS = _endings(b"login:", b"name:", b"user:")
PASSWORD_PROMPTS = _endings(b"ssword:", b"ssword ")
REFUSALS = _endings(b"correct", b"failed", b"invalid", b"denied", b"bad pas")
WELCOMES = _endings(b"st logi", b"welcome", b"$", b"#", b">")


@kernel
def _ends_with(recent: int, endings: tuple[tuple[int, int], ...]) -> bool:
    found = False
    for word, mask in endings:
        found |= recent & mask == word
    return found


@kernel
def _server_says(out: Record, session: Record, recent: int) -> None:
    if session.login:
        if _ends_with(recent, WELCOMES):
            close_login(out, session, Result.SUCCESS, 1)
            session.streams[0].done = session.streams[1].done = True
        elif _ends_with(recent, REFUSALS) or _ends_with(recent, USER_PROMPTS) or recent == PASSWORD_PROMPTS[0][0]:
            close_login(out, session, Result.FAILURE, 1)
    if session.login:
        return
    if _ends_with(recent, USER_PROMPTS):
        set_user(out, session, out.scratch[:0])
        session.notes[EXPECTING] = USER
    elif _ends_with(recent, PASSWORD_PROMPTS):
        session.notes[EXPECTING], session.secret_tag = PASSWORD, 0


@kernel
def _client_says(out: Record, session: Record, byte: int, line_ends: bool) -> None:
    expecting = session.notes[EXPECTING]
    if line_ends:
        if expecting == PASSWORD:
            typed = session.secret_tag
            open_login(out, session, Service.TELNET, out.scratch[:0])
            session.secret_tag ^= typed
        session.notes[EXPECTING] = NOTHING
    elif is_printable(byte) and expecting == PASSWORD:
        session.secret_tag = mix(out.key, session.secret_tag, byte)
    elif is_printable(byte) and expecting == USER and session.user_length < LONGEST_USER:
        session.user[session.user_length] = byte
        session.user_length += 1


@kernel
def parse(out: Record, session: Record, direction: int, data: Bytes, final: bool) -> int:
    stream = session.streams[direction]
    for at in range(len(data)):
        byte = u8(data, at)
        if stream.done:
            break
        if stream.phase == AFTER_IAC:
            stream.phase = IN_SUBNEGOTIATION if byte == SUBNEGOTIATION else OPTION if WILL <= byte < IAC else TEXT
        elif stream.phase != TEXT:
            stream.phase = TEXT if stream.phase == OPTION or byte == END_SUBNEGOTIATION else IN_SUBNEGOTIATION
        elif byte == IAC:
            stream.phase = AFTER_IAC
        else:
            line_ends = byte == CR or (byte == LF and stream.mark & 0xFF != CR)
            stream.mark = (stream.mark << 8 | lower(byte)) & (1 << 56) - 1
            if direction == session.client:
                _client_says(out, session, byte, line_ends)
            else:
                _server_says(out, session, stream.mark)
    return len(data)
