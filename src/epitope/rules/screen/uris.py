"""The parts of a request's target, and its normal form."""

from epitope.kernels.jit import Bytes, kernel
from epitope.kernels.octets import copy, find, has, is_digit, lower, number, u8
from epitope.kernels.text import BACKSLASH, COLON, DOT, put

SLASH, QUESTION, PERCENT, AT_SIGN, NUMBER_SIGN, BRACKET, PLUS, MINUS = b"/?%@#]+-"


@kernel
def is_letter(byte: int) -> bool:
    return 0x61 <= lower(byte) <= 0x7A


@kernel
def _hex(data: Bytes, at: int, digits: int) -> int:
    """-1 unless all the digits are there."""
    for index in range(at, at + digits):
        if number(data[: index + 1], index, 16) < 0:
            return -1
    return number(data[: at + digits], at, 16)


@kernel
def _put_decoded(out: Bytes, to: int, data: Bytes) -> int:
    """`%XX` and `%uXXXX`. Full-width letters become plain ones, and other wide ones a question mark."""
    at = 0
    while at < len(data):
        byte, at = u8(data, at), at + 1
        if byte == PERCENT and _hex(data, at, 2) >= 0:
            byte, at = _hex(data, at, 2), at + 2
        elif byte == PERCENT and has(data, at, b"u") and _hex(data, at + 1, 4) >= 0:
            wide, at = _hex(data, at + 1, 4), at + 5
            byte = wide - 0xFEE0 if 0xFF00 < wide < 0xFF5F else QUESTION if wide > 0xFF else wide
        to = put(out, to, byte)
    return to


@kernel
def _resolve(path: Bytes) -> int:
    """Drop empty, `.` and `..` folders in place. Returns the new length."""
    for index in range(len(path)):
        if u8(path, index) == BACKSLASH:
            path[index] = SLASH
    at = to = root = 1 if has(path, 0, b"/") else 0
    while at < len(path):
        end = find(path, at, SLASH)
        if end - at == 2 and has(path, at, b".."):
            to = max(to - 1, root)
            while to > root and u8(path, to - 1) != SLASH:
                to -= 1
        elif end - at > 1 or (end > at and u8(path, at) != DOT):
            copy(path, to, path[at : end + 1])
            to += len(path[at : end + 1])
        at = end + 1
    return to


@kernel
def put_normal_uri(out: Bytes, to: int, uri: Bytes) -> int:
    query = find(uri, 0, QUESTION)
    to += _resolve(out[to : _put_decoded(out, to, uri[:query])])
    return _put_decoded(out, to, uri[query:])


@kernel
def authority(uri: Bytes) -> tuple[int, int]:
    """Where the host and port of an absolute URI start and end, or two zeros."""
    at = 0
    while at < len(uri) and (
        is_letter(u8(uri, at)) or (at > 0 and (is_digit(u8(uri, at)) or u8(uri, at) in (PLUS, DOT, MINUS)))
    ):
        at += 1
    if not at or not has(uri, at, b"://"):
        return 0, 0
    start = at + 3
    end = min(find(uri, start, SLASH), find(uri, start, QUESTION), find(uri, start, NUMBER_SIGN))
    user_end = find(uri[:end], start, AT_SIGN)
    return user_end + 1 if user_end < end else start, end


@kernel
def before_port(host: Bytes) -> int:
    at = len(host) - 1
    while at >= 0 and u8(host, at) not in (COLON, BRACKET):
        at -= 1
    return at if at >= 0 and u8(host, at) == COLON else len(host)
