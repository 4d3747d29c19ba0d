"""Where HTTP/1 messages and their bodies begin and end (RFC 9112). A head is one message, and with its body another."""

from epitope.kernels.jit import Bytes, Record, Records, entry_kernel, kernel
from epitope.kernels.octets import LF, SPACE, TAB, contains, copy, find, has, is_capital, is_digit, number, u8
from epitope.protocols.http import head_end
from epitope.protocols.outbox import LONGEST_MESSAGE
from epitope.protocols.session import App, turn
from epitope.rules.screen import http_records as h
from epitope.rules.screen import records as r
from epitope.rules.screen.chains import clear, extend, move_out
from epitope.rules.screen.http_heads import is_blank, is_word, mark, part, read_head, stripped
from epitope.rules.screen.uris import MINUS, QUESTION, SLASH, is_letter

HEAD, BODY, CHUNK_SIZE, CHUNK, TRAILER, OPAQUE = range(6)
ORDINARY, HEAD_ONLY, CONNECT = range(3)  # what a request asks for
UNTIL_CLOSE = 1 << 62
ENOUGH_TO_TELL, LONGEST_METHOD, LONGEST_URI = 24, 20, 4096
UNDERSCORE = ord("_")


@kernel
def _starts(data: Bytes, side: int) -> bool:
    if side:
        return has(data, 0, b"http/")
    for at in range(min(len(data), LONGEST_METHOD + 1)):
        byte = u8(data, at)
        if not (is_letter(byte) or is_digit(byte) or byte in (UNDERSCORE, MINUS)):
            return at > 0 and byte in (SPACE, TAB, SLASH)
    return False


@kernel
def _method_before(data: Bytes, end: int) -> int:
    """Where the request line starts whose target ends here, or -1."""
    at = end
    while at > max(end - LONGEST_URI, 0) and not is_blank(u8(data, at - 1)):
        at -= 1
    if at in (0, end) or u8(data, at - 1) != SPACE:
        return -1
    end = at = at - 1
    while at > max(end - LONGEST_METHOD, 0) and is_capital(u8(data, at - 1)):
        at -= 1
    return at if end - at >= 3 else -1


@kernel
def _resume(data: Bytes, side: int) -> int:
    """Where the next whole start line is, or the length of the data."""
    at = find(data, 0, SLASH)
    while at < len(data):
        if has(data, at - 4, b"http/1.0") or has(data, at - 4, b"http/1.1"):
            if side and has(data, at + 4, b" ") and number(data[: at + 8], at + 5, 10) >= 100:
                return at - 4
            is_last = has(data, at + 4, b"\n") or has(data, at + 4, b"\r\n")
            if not side and is_last and has(data, at - 5, b" ") and _method_before(data, at - 5) >= 0:
                return _method_before(data, at - 5)
        at = find(data, at + 1, SLASH)
    return len(data)


@kernel
def _add_message(reader: Record, cause: Record, side: int, head: Bytes, kind: int) -> tuple[Bytes, Records]:
    view, spans, out = reader.views[reader.count], reader.spans[reader.count], reader.data[reader.used :]
    reader.views[reader.count] = cause
    if (cause.traits & r.TO_CLIENT != 0) != side:
        turn(view.ends, cause.ends)
    view.traits, view.app = kind | cause.traits & r.ESTABLISHED | r.TO_CLIENT * side, App.HTTP.value
    view.at, view.end = reader.used, reader.used + read_head(reader, out, spans, head, side)
    reader.count, reader.used = reader.count + 1, reader.used + spans[h.RAW, 1]
    return out, spans


@kernel
def _ask(reader: Record, exchange: Record, method: Bytes, uri: Bytes) -> None:
    """Queue what the answer needs to know: two bytes for the request's kind and its path's length, then the path."""
    path = uri[: min(find(uri, 0, QUESTION), h.LONGEST_PATH)]
    extend(reader.store, exchange.sides[0].path, path)
    if exchange.requests.size < LONGEST_MESSAGE:
        kind = HEAD_ONLY if is_word(method, b"head") else CONNECT if is_word(method, b"connect") else ORDINARY
        reader.saved[0], reader.saved[1] = kind << 4 | len(path) >> 8, len(path) & 0xFF
        copy(reader.saved, 2, path)
        extend(reader.store, exchange.requests, reader.saved[: 2 + len(path)])


@kernel
def _answer(reader: Record, exchange: Record, status: Bytes) -> None:
    own, is_interim, kind = exchange.sides[1], has(status, 0, b"1"), ORDINARY
    if exchange.requests.size and not is_interim:
        queue = reader.saved[: move_out(reader.store, exchange.requests, reader.saved[:])]
        kind, end = u8(queue, 0) >> 4, 2 + ((u8(queue, 0) & 15) << 8 | u8(queue, 1))
        extend(reader.store, own.path, queue[2:end])
        extend(reader.store, exchange.requests, queue[end:])
    if is_word(status, b"101") or (kind == CONNECT and has(status, 0, b"2")):
        own.state = exchange.sides[0].state = OPAQUE
        exchange.is_tunnel = kind == CONNECT
    elif is_interim or kind == HEAD_ONLY or is_word(status, b"204") or is_word(status, b"304"):
        own.state = HEAD


@kernel
def _begin(reader: Record, exchange: Record, cause: Record, side: int, head: Bytes) -> None:
    own, head = exchange.sides[side], head[: h.LONGEST_HEAD]
    out, spans = _add_message(reader, cause, side, head, r.IS_HEAD)
    length = out[part(spans, h.CONTENT_LENGTH)]
    while len(length) and not is_digit(u8(length, 0)):
        length = length[1:]
    own.left = UNTIL_CLOSE * side if not len(length) else number(length, 0, 10)
    own.left = UNTIL_CLOSE if own.left < 0 else own.left
    own.state = CHUNK_SIZE if contains(out[part(spans, h.TRANSFER)], b"chunked") else BODY if own.left else HEAD
    if side:
        _answer(reader, exchange, out[part(spans, h.STATUS)])
    else:
        _ask(reader, exchange, out[part(spans, h.METHOD)], out[part(spans, h.URI)])
    if own.state in (HEAD, OPAQUE):
        clear(reader.store, own.path)
    else:
        extend(reader.store, own.head, head)


@kernel
def _end_body(reader: Record, own: Record, cause: Record, side: int) -> None:
    store = reader.store
    if own.body.size:
        reader.bodies_cut += own.body.size == h.LONGEST_BODY
        head = reader.saved[: move_out(store, own.head, reader.saved[:])]
        out, spans = _add_message(reader, cause, side, head, r.HAS_BODY)
        start = spans[h.RAW, 1] + 0
        end = spans[h.RAW, 1] = mark(spans, h.BODY, start, start + move_out(store, own.body, out[start:]))
        reader.used += mark(spans, h.PATH, end, end + move_out(store, own.path, out[end:])) - start
    clear(store, own.head)
    clear(store, own.path)


@kernel
def _interrupt(reader: Record, exchange: Record, cause: Record, side: int) -> None:
    """At a hole or the end: give what there is, and start afresh."""
    size = move_out(reader.store, exchange.sides[side].rest, reader.joined[:])
    _give_up(reader, exchange, cause, side, reader.joined[:size])


@kernel
def _give_up(reader: Record, exchange: Record, cause: Record, side: int, rest: Bytes) -> None:
    own = exchange.sides[side]
    if own.state == HEAD and not own.is_lost and _starts(rest, side):
        _begin(reader, exchange, cause, side, rest)
    _end_body(reader, own, cause, side)
    own.is_lost, own.state = True, OPAQUE if own.state == OPAQUE else HEAD


@kernel
def _take_body(reader: Record, own: Record, cause: Record, side: int, data: Bytes) -> int:
    size = min(own.left, len(data))
    if own.head.size:
        extend(reader.store, own.body, data[: min(size, h.LONGEST_BODY - own.body.size)])
    own.left -= size
    if not own.left:
        own.state = HEAD if own.state == BODY else CHUNK_SIZE
    if own.state == HEAD or own.body.size == h.LONGEST_BODY:
        _end_body(reader, own, cause, side)
    return size


@kernel
def _take_line(reader: Record, own: Record, cause: Record, side: int, line: Bytes) -> None:
    start, end = stripped(line, 0, len(line))
    if own.state == TRAILER:
        own.state = TRAILER if start < end else HEAD
    elif start < end:
        size = number(line, start, 16)
        own.left, own.state = max(size, 0), CHUNK if size > 0 else HEAD if size else TRAILER
        if size <= 0:
            _end_body(reader, own, cause, side)


@kernel
def _find_start(own: Record, side: int, data: Bytes) -> int:
    at = stripped(data, 0, min(len(data), ENOUGH_TO_TELL))[0]
    if own.is_lost or not (_starts(data[at:], side) or len(data) - at < ENOUGH_TO_TELL):
        at += _resume(data[at:], side)
        own.is_lost = at == len(data)
    return at


@kernel
def _feed(reader: Record, exchange: Record, cause: Record, side: int, data: Bytes) -> None:
    own = exchange.sides[side]
    if own.rest.size:
        size = move_out(reader.store, own.rest, reader.joined[:])
        copy(reader.joined, size, data)
        data = reader.joined[: size + len(data)]
    while len(data) and own.state != OPAQUE:
        if own.state in (BODY, CHUNK):
            used = _take_body(reader, own, cause, side, data)
        elif own.state == HEAD:
            data = data[_find_start(own, side, data) :]
            used = head_end(data, 0)
            if not used:
                break
            _begin(reader, exchange, cause, side, data[:used])
        else:
            used = find(data, 0, LF) + 1
            if used > len(data):
                break
            _take_line(reader, own, cause, side, data[:used])
        data = data[used:]
    if own.state != OPAQUE and len(data) > LONGEST_MESSAGE:
        reader.heads_too_long += 1
        _give_up(reader, exchange, cause, side, data)
    elif own.state != OPAQUE:
        extend(reader.store, own.rest, data)


@kernel
def _read(reader: Record, exchange: Record, view: Record, data: Bytes) -> None:
    side = 1 if view.traits & r.TO_CLIENT else 0
    if view.news & r.AFTER_GAP:
        _interrupt(reader, exchange, view, side)
    _feed(reader, exchange, view, side, data)
    is_too_much = reader.store.in_use > reader.most_blocks
    reader.cut_for_memory += is_too_much
    is_over = is_too_much or view.news & r.FLOW_OVER != 0 or exchange.is_tunnel
    for each in range(2):
        if is_over or (each == side and view.news & r.SIDE_CLOSED):
            _interrupt(reader, exchange, view, each)
    if is_over:
        clear(reader.store, exchange.requests)


@entry_kernel
def read_messages(readers: Records, exchanges: Records, views: Records, data: Bytes, first: int) -> int:
    """Take the news from HTTP's views, from `first` on, until the messages must be taken. Returns the next view."""
    reader = readers[0]
    reader.count = reader.used = 0
    for index in range(first, len(views)):
        view, before = views[index], reader.count
        if reader.count >= h.MESSAGE_ROOM or reader.used >= h.BYTE_ROOM:
            return index
        if not view.news or view.traits & r.FOR_PACKET_RULES:
            continue
        exchange = exchanges[view.slot]
        if exchange.is_tunnel:
            view.app = App.TLS.value
        elif exchange.started or view.app == App.HTTP.value:
            exchange.started = True
            _read(reader, exchange, view, data[view.at : view.end])
            view.news &= r.FLOW_OVER
        if view.news & r.FLOW_OVER and exchange.started:
            exchanges[view.slot] = reader.blank
        for message in range(before, reader.count):
            reader.causes[message] = index
    return len(views)
