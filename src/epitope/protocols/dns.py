"""DNS over UDP and TCP (RFC 1035)."""

from epitope.kernels.jit import Bytes, Record, kernel
from epitope.kernels.octets import SPACE, be16, be32, be64, u8
from epitope.kernels.text import DOT, IPV4_PREFIX, put, put_address, put_escaped
from epitope.protocols.outbox import Kind, emit, end_field
from epitope.protocols.session import WAIT

PORT = 53
HEADER = 12
LONGEST_NAME = 255
MOST_ADDRESSES = 8
A, AAAA, POINTER = 1, 28, 0xC0


@kernel
def _skip_name(data: Bytes, at: int) -> int:
    """The position after a name, or past the data's end if it is cut or malformed."""
    start = at
    while at < len(data) and at - start < LONGEST_NAME:
        size = u8(data, at)
        if size == 0 or size >= POINTER:
            return at + (2 if size else 1)
        if size > 63:
            break
        at += 1 + size
    return len(data) + 1


@kernel
def _add_question(out: Record, data: Bytes, end: int) -> None:
    at, written = HEADER, out.text_end
    while at < end and 0 < u8(data, at) < POINTER:
        if at > HEADER:
            written = put(out.text, written, DOT)
        written = put_escaped(out.text, written, data[at + 1 : at + 1 + u8(data, at)], True)
        at += 1 + u8(data, at)
    end_field(out, written)


@kernel
def _add_addresses(out: Record, data: Bytes, at: int) -> None:
    written, found = out.text_end, 0
    for _ in range(be16(data, 6)):
        at = _skip_name(data, at) + 10
        if at > len(data) or at + be16(data, at - 2) > len(data) or found == MOST_ADDRESSES:
            break
        kind, size = be16(data, at - 10), be16(data, at - 2)
        if (kind == A and size == 4) or (kind == AAAA and size == 16):
            high, low = (0, IPV4_PREFIX | be32(data, at)) if kind == A else (be64(data, at), be64(data, at + 8))
            written = put_address(out.text, put(out.text, written, SPACE) if found else written, high, low)
            found += 1
        at += size
    end_field(out, written)


@kernel
def has_query_header(data: Bytes) -> bool:
    return len(data) >= HEADER and not be16(data, 2) & 0xFE4F and be64(data, 4) & ~1 == 1 << 48


@kernel
def is_query(data: Bytes) -> bool:
    """Strict, for ports that are not DNS's own."""
    if not has_query_header(data):
        return False
    end = _skip_name(data, HEADER) + 4
    return end <= len(data) and be16(data, end - 2) == 1 and (end == len(data)) == (be16(data, 10) == 0)


@kernel
def parse_message(out: Record, session: Record, direction: int, data: Bytes) -> bool:
    end = _skip_name(data, HEADER)
    if end + 4 > len(data) or not 0 < be16(data, 4) <= 16:
        return False
    flags, kind = be16(data, 2), be16(data, end)
    is_answer = flags >> 15
    session.client = direction ^ is_answer
    emit(out, session, Kind.DNS_ANSWER if is_answer else Kind.DNS, (kind, end - HEADER, len(data), flags & 15))
    _add_question(out, data, end)
    if is_answer:
        _add_addresses(out, data, end + 4)
    elif session.ends.dest_port == PORT or session.ends.src_port == PORT:
        session.dns_queries += 1
    return True


@kernel
def parse_stream(out: Record, session: Record, direction: int, data: Bytes, final: bool) -> int:
    if len(data) < 2 or (len(data) < 2 + be16(data, 0) and not final):
        return WAIT
    parse_message(out, session, direction, data[2 : 2 + be16(data, 0)])
    return 2 + be16(data, 0)
