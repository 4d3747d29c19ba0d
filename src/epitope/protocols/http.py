"""HTTP/1 (RFC 9112): message boundaries, the fields of each request and response, and logins."""

from epitope.kernels.jit import Bytes, Record, kernel
from epitope.kernels.octets import CR, LF, SPACE, contains, copy, find, has, is_capital, number, trim, u8
from epitope.protocols.forms import COLON, QUESTION, add_masked_uri, find_login
from epitope.protocols.logins import Result, Service, close_login, open_joined_login, unbase64
from epitope.protocols.outbox import Kind, add_field, attach, emit
from epitope.protocols.session import AGAIN, WAIT, App, hand_over, stop_parsing

HEAD, INSPECT, BODY, CHUNK, TRAILER = range(5)  # phases; a stream's mark is its body's length
CHUNKED, UNTIL_CLOSE = -1, -2
REQUESTS, RESPONSES, HEAD_REQUESTS, LAST_CONNECT, LOGIN_REQUEST = range(5)  # notes
INSPECTED_BYTES = 16384
LONGEST_METHOD = 20
NO, YES, UNSURE = 0, 1, 2


@kernel
def starts_request(data: Bytes, final: bool) -> int:
    at = 0
    while at < min(len(data), LONGEST_METHOD) and (
        is_capital(u8(data, at)) or (at > 0 and u8(data, at) in (0x2D, 0x5F))
    ):
        at += 1
    if at == len(data):
        return NO if final else UNSURE
    if at < 3 or u8(data, at) != SPACE:
        return NO
    end = find(data, at, LF)
    if end == len(data):
        return UNSURE if not final else YES if has(data, 0, b"get /") or has(data, 0, b"post /") else NO
    return YES if has(data, trim(data, 0, end)[1] - 9, b" http/1.") else NO


@kernel
def starts_response(data: Bytes, final: bool) -> int:
    if len(data) < 12:
        return UNSURE if not final and has(data, 0, b"h") else NO
    return YES if has(data, 0, b"http/1.") else NO


@kernel
def is_mid_request(stream: Record) -> bool:
    return stream.parser == App.HTTP.value and (stream.partial != 0 or stream.skip > 0 or stream.phase != HEAD)


@kernel
def head_end(data: Bytes, at: int) -> int:
    """The position after the empty line, or 0."""
    at = find(data, at, LF)
    while at < len(data):
        if has(data, at, b"\n\n") or has(data, at, b"\n\r\n"):
            return at + (2 if u8(data, at + 1) == LF else 3)
        at = find(data, at + 1, LF)
    return 0


@kernel
def _headers(head: Bytes) -> tuple[Bytes, Bytes, Bytes, Bytes, Bytes, int]:
    """Host, User-Agent, Authorization, Content-Type, Location, and the body's length."""
    host = agent = authorization = content_type = location = head[:0]
    length, at = UNTIL_CLOSE, find(head, 0, LF) + 1
    while at < len(head):
        line = head[at : find(head, at, LF)]
        colon = find(line, 0, COLON)
        start, end = trim(line, min(colon + 1, len(line)), len(line))
        if colon == 4 and has(line, 0, b"host"):
            host = line[start:end]
        elif colon == 10 and has(line, 0, b"user-agent"):
            agent = line[start:end]
        elif colon == 13 and has(line, 0, b"authorization"):
            authorization = line[start:end]
        elif colon == 12 and has(line, 0, b"content-type"):
            content_type = line[start:end]
        elif colon == 8 and has(line, 0, b"location"):
            location = line[start:end]
        elif colon == 14 and has(line, 0, b"content-length") and length != CHUNKED:
            length = max(number(line, start, 10), 0)
        elif colon == 17 and has(line, 0, b"transfer-encoding") and contains(line, b"chunked"):
            length = CHUNKED
        at += len(line) + 1
    return host, agent, authorization, content_type, location, length


@kernel
def _request(out: Record, session: Record, stream: Record, head: Bytes) -> None:
    notes = session.notes
    host, agent, authorization, content_type, _, length = _headers(head)
    line = head[: trim(head, 0, find(head, 0, LF))[1]]
    method = line[: find(line, 0, SPACE)]
    uri = line[len(method) + 1 : len(line) - 9 if has(line, len(line) - 9, b" http/") else len(line)]
    notes[REQUESTS] += 1
    bit = 1 << (notes[REQUESTS] & 63)
    notes[HEAD_REQUESTS] = notes[HEAD_REQUESTS] | bit if has(line, 0, b"head ") else notes[HEAD_REQUESTS] & ~bit
    if has(line, 0, b"connect "):
        notes[LAST_CONNECT] = notes[REQUESTS]
    stream.mark, stream.phase = 0 if length == UNTIL_CLOSE else length, BODY
    session.http_requests += 1
    emit(out, session, Kind.HTTP, (notes[REQUESTS], len(uri), stream.mark, 0))
    add_field(out, method, False)
    add_field(out, host, True)
    add_masked_uri(out, uri)
    add_field(out, agent, False)
    if has(authorization, 0, b"basic "):
        credentials = out.scratch[: unbase64(authorization[6:], out.scratch)]
        open_joined_login(out, session, Service.HTTP_BASIC, credentials, COLON)
        notes[LOGIN_REQUEST] = notes[REQUESTS]
    elif find_login(out, session, uri[find(uri, 0, QUESTION) :]):
        notes[LOGIN_REQUEST] = notes[REQUESTS]
    elif stream.mark and (not len(content_type) or contains(content_type, b"form") or contains(content_type, b"json")):
        stream.phase = INSPECT


@kernel
def _judge_login(out: Record, session: Record, stream: Record, status: int, location: Bytes) -> None:
    if status >= 400:
        close_login(out, session, Result.FAILURE if status in (401, 403, 422, 429) else Result.UNKNOWN, 1)
    elif session.login == Service.HTTP_BASIC.value:
        close_login(out, session, Result.SUCCESS, 1)
    elif status >= 300:
        sent_back = False
        for word in (b"login", b"logon", b"signin", b"sign_in", b"error", b"fail"):
            sent_back |= contains(location, word)
        close_login(out, session, Result.FAILURE if sent_back else Result.SUCCESS, 1)
    else:
        stream.phase = INSPECT


@kernel
def _response(out: Record, session: Record, stream: Record, head: Bytes) -> None:
    notes, status = session.notes, number(head, 9, 10)
    if 100 <= status < 200 and status != 101:
        return
    _, _, _, content_type, location, length = _headers(head)
    notes[RESPONSES] = min(notes[RESPONSES] + 1, notes[REQUESTS])
    empty = status in (204, 304) or notes[HEAD_REQUESTS] >> (notes[RESPONSES] & 63) & 1
    stream.mark, stream.phase = 0 if empty else length, BODY
    emit(out, session, Kind.HTTP_RESPONSE, (notes[RESPONSES], status, stream.mark, 0))
    add_field(out, content_type, True)
    if status == 101 or (status // 100 == 2 and 0 < notes[LAST_CONNECT] == notes[RESPONSES]):
        hand_over(stream, App.UNKNOWN)
    elif session.login and notes[LOGIN_REQUEST] == notes[RESPONSES]:
        _judge_login(out, session, stream, status, location)


@kernel
def _body_start(out: Record, data: Bytes, length: int, final: bool) -> int:
    """Put the start of a body, unchunked, in the scratch space. Returns its size, or -1 to wait for more."""
    data = data[:INSPECTED_BYTES]
    whole, size = final or len(data) == INSPECTED_BYTES, 0
    if length != CHUNKED:
        size = len(data) if length == UNTIL_CLOSE else min(length, len(data))
        copy(out.scratch, 0, data[:size])
        return size if whole or size == length else -1
    at = 0
    while find(data, at, LF) < len(data):
        chunk, start = number(data, at, 16), find(data, at, LF) + 1
        if chunk <= 0:
            return size
        copy(out.scratch, size, data[start : start + chunk])
        size, at = size + min(chunk, len(data) - start), start + chunk + 2
    return size if whole else -1


@kernel
def _inspect(out: Record, session: Record, direction: int, data: Bytes, final: bool) -> int:
    stream = session.streams[direction]
    size = _body_start(out, data, stream.mark, final)
    if size < 0:
        return WAIT
    if direction == session.client:
        if find_login(out, session, out.scratch[:size]):
            session.notes[LOGIN_REQUEST] = session.notes[REQUESTS]
    elif session.login:
        close_login(out, session, Result.UNKNOWN, 1)
        attach(out, out.scratch[:size])
    stream.phase = BODY
    return AGAIN


@kernel
def _head(out: Record, session: Record, direction: int, data: Bytes, final: bool) -> int:
    stream, is_client = session.streams[direction], direction == session.client
    if u8(data, 0) == CR or u8(data, 0) == LF:
        return 1
    if not stream.scanned:
        verdict = starts_request(data, final) if is_client else starts_response(data, final)
        if verdict != YES:
            return WAIT if verdict == UNSURE else hand_over(stream, App.UNKNOWN)
    end = head_end(data, max(stream.scanned - 2, 0))
    if not end and not final:
        stream.scanned = len(data)
        return WAIT
    head, stream.scanned = data[:end] if end else data, 0
    if is_client:
        _request(out, session, stream, head)
    else:
        _response(out, session, stream, head)
    if stream.phase == BODY and not stream.mark:
        stream.phase = HEAD
    return len(head)


@kernel
def parse(out: Record, session: Record, direction: int, data: Bytes, final: bool) -> int:
    stream = session.streams[direction]
    if stream.phase == HEAD:
        return _head(out, session, direction, data, final)
    if stream.phase == INSPECT:
        return _inspect(out, session, direction, data, final)
    if stream.phase == BODY:
        if stream.mark == UNTIL_CLOSE:
            return stop_parsing(stream)
        stream.phase = CHUNK if stream.mark == CHUNKED else HEAD
        return stream.mark if stream.mark > 0 else AGAIN
    end = find(data, 0, LF) + 1
    if end > len(data):
        return WAIT
    if stream.phase == TRAILER:
        stream.phase = HEAD if end <= 2 else TRAILER
        return end
    size = number(data, 0, 16)
    if size < 0:
        return end if end <= 2 else hand_over(stream, App.UNKNOWN)
    stream.phase = CHUNK if size else TRAILER
    return end + size
