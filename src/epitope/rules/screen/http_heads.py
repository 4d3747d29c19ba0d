"""The buffers of an HTTP head, raw and normalised, written to a message's own bytes."""

from epitope.kernels.jit import Bytes, Record, Records, kernel
from epitope.kernels.octets import CR, LF, SPACE, TAB, copy, equal, find, has, lower, u8
from epitope.kernels.text import COLON, put
from epitope.rules.screen import http_records as h
from epitope.rules.screen.uris import authority, before_port, put_normal_uri

COMMA = ord(",")
MOST_JOINED = 256  # a repeat of any later header stays a line of its own


@kernel
def is_blank(byte: int) -> bool:
    return byte == SPACE or TAB <= byte <= CR


@kernel
def stripped(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """Unlike `trim`, it keeps control characters, which rules look for."""
    while start < end and is_blank(u8(data, start)):
        start += 1
    while end > start and is_blank(u8(data, end - 1)):
        end -= 1
    return start, end


@kernel
def mark(spans: Records, span: int, start: int, end: int) -> int:
    spans[span, 0], spans[span, 1] = start, end
    return end


@kernel
def part(spans: Records, span: int) -> slice:
    return slice(max(spans[span, 0], 0), spans[span, 1])


@kernel
def is_word(data: Bytes, word: bytes) -> bool:
    return len(data) == len(word) and has(data, 0, word)


@kernel
def _put_all(out: Bytes, to: int, data: Bytes) -> int:
    copy(out, to, data)
    return to + len(data)


@kernel
def _put_end(out: Bytes, to: int) -> int:
    return put(out, put(out, to, CR), LF)


@kernel
def _line_end(data: Bytes, at: int) -> tuple[int, int]:
    """Where a line's text ends, and where the next line starts."""
    end = find(data, at, LF)
    return end - 1 if end > at and u8(data, end - 1) == CR else end, min(end + 1, len(data))


@kernel
def _unfold(block: Bytes, out: Bytes) -> int:
    at = to = 0
    while at < len(block):
        end, after = _line_end(block, at)
        is_folded = after < len(block) and u8(block, after) in (SPACE, TAB)
        at, to = after, _put_all(out, to, block[at : end if is_folded else after])
    return to


@kernel
def _same_name(one: Bytes, other: Bytes) -> bool:
    at = 0
    while at < len(one) == len(other) and lower(u8(one, at)) == lower(u8(other, at)):
        at += 1
    return at == len(one) == len(other)


@kernel
def _split(block: Bytes, lines: Records) -> int:
    """Note each header's name and value, and chain the repeats of a name. Returns their number."""
    at = count = 0
    while at < len(block):
        end = find(block, at, LF)
        start, at, line = stripped(block, at, end)[0], end + 1, lines[count]
        if start == end:
            continue
        colon = find(block[:end], start, COLON)
        line.name, line.name_end = stripped(block, start, colon if colon < end else start)
        line.value, line.value_end = stripped(block, colon + 1 if colon < end else start, end)
        line.next, line.last = 0, count
        for index in range(min(count, MOST_JOINED)):
            first = lines[index]
            if first.last >= 0 and _same_name(block[first.name : first.name_end], block[line.name : line.name_end]):
                lines[first.last].next, first.last, line.last = count, count, -1
                break
        count += 1
    return count


@kernel
def _span_of(name: Bytes, side: int) -> int:
    """That of a header with a buffer of its own, or -1."""
    if side and is_word(name, b"set-cookie"):
        return h.COOKIE
    for index in range(side, len(h.HEADERS)):
        if is_word(name, h.HEADERS[index]):
            return h.COOKIE + index
    return -1


@kernel
def _put_headers(out: Bytes, to: int, spans: Records, block: Bytes, lines: Records, side: int) -> int:
    """Each as `Name: value`, with repeats joined by commas; then the same without the cookie; then the names."""
    start, cookie = to, -1
    for index in range(len(lines)):
        line = lines[index]
        if line.last >= 0:
            span, line_at = _span_of(block[line.name : line.name_end], side), to
            value_at = put(out, put(out, _put_all(out, to, block[line.name : line.name_end]), COLON), SPACE)
            to = _put_all(out, value_at, block[line.value : line.value_end])
            while line.next and span != h.CONTENT_LENGTH:
                line = lines[line.next]
                to = _put_all(out, put(out, put(out, to, COMMA), SPACE), block[line.value : line.value_end])
            if span >= 0 and spans[span, 0] < 0:
                mark(spans, span, value_at, to)
                cookie = line_at if span == h.COOKIE else cookie
            to = _put_end(out, to)
    end = mark(spans, h.LINES, start, mark(spans, h.HEADER, start, to))
    to = spans[h.START, 1] = _put_end(out, to)
    if cookie >= 0:
        after = out[spans[h.COOKIE, 1] + 2 : end]
        to = mark(spans, h.HEADER, to, _put_all(out, _put_all(out, to, out[start:cookie]), after))
    start, to = to, _put_end(out, to)
    for index in range(len(lines)):
        if lines[index].last >= 0:
            to = _put_end(out, _put_all(out, to, block[lines[index].name : lines[index].name_end]))
    return mark(spans, h.HEADER_NAMES, start, _put_end(out, to))


@kernel
def _mark_words(line: Bytes, spans: Records, words: tuple[int, int, int]) -> None:
    """Two words, and the rest if there is any."""
    at = 0
    for place in range(3):
        start = at = stripped(line, at, len(line))[0]
        while at < len(line) and (place == 2 or not is_blank(u8(line, at))):
            at += 1
        if place < 2 or at > start:
            mark(spans, words[place], start, at)


@kernel
def _put_target(out: Bytes, to: int, spans: Records) -> int:
    uri, at = out[part(spans, h.RAW_URI)], spans[h.RAW_URI, 0]
    is_tunnel = is_word(out[part(spans, h.METHOD)], b"connect")
    start, end = (0, len(uri)) if is_tunnel else authority(uri)
    if is_tunnel or end:
        mark(spans, h.RAW_HOST, at + start, at + start + before_port(uri[start:end]))
    else:
        mark(spans, h.RAW_HOST, spans[h.HOST_HEADER, 0], spans[h.HOST_HEADER, 1])
    if not is_tunnel:
        to = mark(spans, h.URI, to, put_normal_uri(out, to, uri[end:]))
    if spans[h.RAW_HOST, 0] >= 0:
        host, start = out[part(spans, h.RAW_HOST)], to
        for index in range(before_port(host)):
            to = put(out, to, lower(u8(host, index)))
        mark(spans, h.HOST, start, to)
    return to


@kernel
def read_head(reader: Record, out: Bytes, spans: Records, head: Bytes, side: int) -> int:
    """The raw head comes last, so that a body can follow it. Returns how many bytes are worth searching."""
    for span in range(h.SPANS):
        mark(spans, span, -1, 0)
    line_end, after = _line_end(head, 0)
    to = mark(spans, h.RESPONSE_LINE if side else h.REQUEST_LINE, 0, _put_all(out, 0, head[:line_end]))
    _mark_words(out[:to], spans, (h.PROTOCOL, h.STATUS, h.STATUS_TEXT) if side else (h.METHOD, h.RAW_URI, h.PROTOCOL))
    block, spans[h.START, 0] = reader.unfolded[: _unfold(head[after:], reader.unfolded[:])], 0
    to = _put_headers(out, _put_end(out, to), spans, block, reader.lines[: _split(block, reader.lines[:])], side)
    to = to if side else _put_target(out, to, spans)
    end = mark(spans, h.RAW_HEADER, to + after, mark(spans, h.RAW, to, _put_all(out, to, head)))
    return to if equal(head, out[part(spans, h.START)]) else end
