"""TLS hellos and the server's certificate (RFC 8446, 5246), with the texts that JA3 and JA4 hash."""

from epitope.capture.packets import TCP
from epitope.kernels.jit import Bytes, Record, Records, entry_kernel, kernel
from epitope.kernels.octets import be16, be24, copy, is_digit, lower, u8
from epitope.kernels.text import HEX_DIGITS, put, put_decimal, put_hex
from epitope.protocols.outbox import MOST_LIST_ITEMS, Kind, add_field, attach, emit, end_field
from epitope.protocols.session import WAIT, stop_parsing

ALERT, HANDSHAKE = 21, 22
CLIENT_HELLO, SERVER_HELLO, CERTIFICATE = 1, 2, 11
SERVER_NAME, GROUPS, POINT_FORMATS, SIGNATURE_ALGORITHMS, ALPN, VERSIONS = 0, 10, 11, 13, 16, 43
TLS_1_3 = 0x0304
COMMA, DASH, UNDERSCORE, ZERO = b",-_0"
SEEN_SERVER_HELLO = 1  # a phase


@kernel
def starts_record(data: Bytes) -> bool:
    return len(data) >= 5 and 20 <= u8(data, 0) <= 23 and u8(data, 1) == 3 and u8(data, 2) <= 4


@kernel
def _is_grease(value: int) -> bool:
    return value & 0x0F0F == 0x0A0A and value >> 8 == value & 0xFF


@kernel
def _vector(data: Bytes, at: int, width: int) -> tuple[Bytes, int]:
    """A vector with a length of one or two bytes, cut to what is there, and the position after it.

    With a width of 0, it is all the rest.
    """
    if at + width > len(data) or not width:
        return data[at + width :], len(data)
    end = at + width + (u8(data, at) if width == 1 else be16(data, at))
    return data[at + width : end], end


@kernel
def _extension(extensions: Bytes, wanted: int, start: int, width: int) -> tuple[Bytes, int]:
    """The vector at `start` within an extension, which is empty if there is none."""
    at = 0
    while at + 4 <= len(extensions):
        body, end = _vector(extensions, at + 2, 2)
        if be16(extensions, at) == wanted:
            return _vector(body, start, width)
        at = end
    return extensions[:0], 0


@kernel
def _list(out: Record, data: Bytes, width: int) -> int:
    """Put a list's values in `out.items`, without GREASE. Width 4 lists the types of extensions."""
    at, count = 0, 0
    while at + width <= len(data) and count < MOST_LIST_ITEMS:
        out.items[count] = u8(data, at) if width == 1 else be16(data, at)
        count += not _is_grease(out.items[count])
        at += width + (be16(data, at + 2) if width == 4 else 0)
    return count


@kernel
def _put_ja3_list(out: Record, at: int, data: Bytes, width: int) -> int:
    at = put(out.text, at, COMMA)
    for index in range(_list(out, data, width)):
        at = put_decimal(out.text, put(out.text, at, DASH) if index else at, out.items[index])
    return at


@kernel
def _put_ja4_list(out: Record, at: int, data: Bytes, width: int, in_order: bool) -> int:
    items, count = out.items, _list(out, data, width)
    for index in range(count if in_order else 0):
        while index and items[index - 1] > items[index]:
            items[index - 1], items[index] = items[index], items[index - 1]
            index -= 1
    start = at = put(out.text, at, UNDERSCORE)
    for index in range(count):
        if width != 4 or items[index] not in (SERVER_NAME, ALPN):
            at = put_hex(out.text, put(out.text, at, COMMA) if at > start else at, items[index], 4)
    return at


@kernel
def _put_two_digits(text: Bytes, at: int, value: int) -> int:
    return put_decimal(text, put(text, at, ZERO) if value < 10 else at, min(value, 99))


@kernel
def _is_alphanumeric(byte: int) -> bool:
    return is_digit(byte) or 0x61 <= lower(byte) <= 0x7A


@kernel
def _put_ja4_start(out: Record, transport: int, version: int, named: bool, counts: tuple[int, int], alpn: Bytes) -> int:
    text = out.text
    at = put(text, out.text_end, transport)
    if version == 0x0300:
        at = put(text, put(text, at, 0x73), 0x33)  # s3
    else:
        at = _put_two_digits(text, at, version - 0x0301 + 10 if 0x0301 <= version <= TLS_1_3 else 0)
    at = put(text, at, 0x64 if named else 0x69)  # d for a domain, else i
    at = _put_two_digits(text, _put_two_digits(text, at, counts[0]), counts[1])
    first, last = (u8(alpn, 0), u8(alpn, len(alpn) - 1)) if len(alpn) else (ZERO, ZERO)
    if not _is_alphanumeric(first) or not _is_alphanumeric(last):
        first, last = HEX_DIGITS[first >> 4], HEX_DIGITS[last & 15]
    return put(text, put(text, at, first), last)


@kernel
def client_hello(out: Record, session: Record, hello: Bytes) -> None:
    if len(hello) < 38:
        return
    ciphers, at = _vector(hello, _vector(hello, 34, 1)[1], 2)
    extensions = _vector(hello, _vector(hello, at, 1)[1], 2)[0]
    name = _extension(extensions, SERVER_NAME, 3, 2)[0]
    alpn = _extension(extensions, ALPN, 2, 1)[0]
    version = 0
    for index in range(_list(out, _extension(extensions, VERSIONS, 0, 1)[0], 2)):
        version = max(version, out.items[index] if out.items[index] <= TLS_1_3 else TLS_1_3)
    version = version if version else be16(hello, 0)
    emit(out, session, Kind.TLS, (version, 0, 0, 0))
    add_field(out, name, True)
    add_field(out, alpn, False)

    at = _put_ja3_list(out, put_decimal(out.text, out.text_end, be16(hello, 0)), ciphers, 2)
    at = _put_ja3_list(out, _put_ja3_list(out, at, extensions, 4), _extension(extensions, GROUPS, 0, 2)[0], 2)
    end_field(out, _put_ja3_list(out, at, _extension(extensions, POINT_FORMATS, 0, 1)[0], 1))

    transport = 0x74 if session.ends.proto == TCP else 0x71  # t, or q for QUIC
    counts = _list(out, ciphers, 2), _list(out, extensions, 4)
    at = _put_ja4_start(out, transport, version, len(name) > 0, counts, alpn)
    at = _put_ja4_list(out, _put_ja4_list(out, at, ciphers, 2, True), extensions, 4, True)
    algorithms = _extension(extensions, SIGNATURE_ALGORITHMS, 0, 2)[0]
    end_field(out, _put_ja4_list(out, at, algorithms, 2, False) if len(algorithms) else at)


@kernel
def _server_hello(out: Record, session: Record, hello: Bytes) -> int:
    at = _vector(hello, 34, 1)[1]
    if at + 2 > len(hello):
        return 0
    chosen = _extension(_vector(hello, at + 3, 2)[0], VERSIONS, 0, 0)[0]
    version = be16(chosen if len(chosen) == 2 else hello, 0)
    emit(out, session, Kind.TLS_SERVER, (version, be16(hello, at), 0, 0))
    return version


@kernel
def _gather(out: Record, data: Bytes) -> tuple[int, bool]:
    """Join the handshake records in the scratch space. Returns their size, and whether something else follows."""
    at, size = 0, 0
    while at + 5 <= len(data):
        if u8(data, at) != HANDSHAKE and u8(data, at) != ALERT:
            return size, True
        body, end = _vector(data, at + 3, 2)
        if u8(data, at) == HANDSHAKE:
            copy(out.scratch, size, body)
            size += len(body)
        at = end
    return size, False


@kernel
def parse(out: Record, session: Record, direction: int, data: Bytes, final: bool) -> int:
    """Consumes nothing: it waits until the messages that it wants are whole, then stops."""
    stream = session.streams[direction]
    size, over = _gather(out, data)
    handshake, last_chance = out.scratch[:size], final or over
    if size >= 4:
        kind, end = u8(handshake, 0), 4 + be24(handshake, 1)
        if kind not in (CLIENT_HELLO, SERVER_HELLO):
            return stop_parsing(stream)
        if end > size and not last_chance:
            return WAIT
        session.client = direction ^ (kind == SERVER_HELLO)
        if kind == CLIENT_HELLO:
            if end <= size:  # a cut hello would give a wrong name and fingerprints
                client_hello(out, session, handshake[4:end])
            return stop_parsing(stream)
        if stream.phase != SEEN_SERVER_HELLO and _server_hello(out, session, handshake[4:end]) >= TLS_1_3:
            return stop_parsing(stream)
        stream.phase, rest = SEEN_SERVER_HELLO, handshake[end:]
        if len(rest) and u8(rest, 0) != CERTIFICATE:
            return stop_parsing(stream)
        if len(rest) >= 10 and len(rest) >= 10 + be24(rest, 7):
            emit(out, session, Kind.CERTIFICATE, (0, 0, 0, 0))
            attach(out, rest[10 : 10 + be24(rest, 7)])
            return stop_parsing(stream)
    return stop_parsing(stream) if last_chance else WAIT


@entry_kernel
def parse_hellos(outbox: Records, sessions: Records, origins: Records, hellos: Bytes) -> None:
    """Client hellos that came out of QUIC. Each of `origins` is a message whose blob is one hello."""
    out, session = outbox[0], sessions[0]
    for origin in origins:
        session.ends, session.kinds_seen = origin.ends, 0
        out.micros, out.number = origin.micros, origin.number
        client_hello(out, session, hellos[origin.blob_at : origin.blob_end])
