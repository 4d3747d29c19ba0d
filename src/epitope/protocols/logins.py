"""Login attempts, whatever the protocol.

Of a password only a tag is kept, to tell guessing from retrying one stale password. The tag's key dies with the
process.
"""

from enum import IntEnum

from epitope.kernels.hashing import hash_bytes
from epitope.kernels.jit import Bytes, Record, kernel
from epitope.kernels.octets import copy, find, is_capital, is_digit, u8
from epitope.protocols.outbox import Kind, add_field, emit
from epitope.protocols.session import LONGEST_USER


class Service(IntEnum):
    NONE = 0
    SSH = 1
    FTP = 2
    SMTP = 3
    TELNET = 4
    HTTP_FORM = 5
    HTTP_BASIC = 6


class Result(IntEnum):
    UNKNOWN = 0
    FAILURE = 1
    SUCCESS = 2


@kernel
def close_login(out: Record, session: Record, result: Result, attempts: int) -> None:
    if session.login:
        emit(out, session, Kind.LOGIN, (session.login & 0xFF, result.value, attempts, session.secret_tag))
        add_field(out, session.user[: session.user_length], False)
        session.login = Service.NONE.value


@kernel
def set_user(out: Record, session: Record, user: Bytes) -> None:
    close_login(out, session, Result.UNKNOWN, 1)
    copy(session.user, 0, user[:LONGEST_USER])
    session.user_length = min(len(user), LONGEST_USER)


@kernel
def open_login(out: Record, session: Record, service: Service, secret: Bytes) -> None:
    close_login(out, session, Result.UNKNOWN, 1)
    session.login = service.value
    session.secret_tag = hash_bytes(out.key, hash_bytes(out.key, 1, session.user[: session.user_length]), secret)


@kernel
def unbase64(text: Bytes, out: Bytes) -> int:
    """Decode as far as the alphabet goes. Returns the length."""
    size, bits, held = 0, 0, 0
    for at in range(len(text)):
        byte = u8(text, at)
        if is_capital(byte) or 0x61 <= byte <= 0x7A:
            value = byte - 0x41 if is_capital(byte) else byte - 0x61 + 26
        elif is_digit(byte) or byte == 0x2B or byte == 0x2F:
            value = byte - 0x30 + 52 if is_digit(byte) else 62 + (byte == 0x2F)
        else:
            break
        bits, held = (bits << 6 | value) & 0xFFFF, held + 6
        if held >= 8:
            held -= 8
            out[size] = bits >> held & 0xFF
            size += 1
    return size


@kernel
def open_joined_login(out: Record, session: Record, service: Service, credentials: Bytes, separator: int) -> None:
    """A user name and password in one string. With no password, the name is an API key, and so a secret itself."""
    split = find(credentials, 0, separator)
    is_key = split >= len(credentials) - 1 or (split > 19 and find(credentials[:split], 0, 0x40) == split)
    set_user(out, session, credentials[: 0 if is_key else split])
    open_login(out, session, service, credentials)
