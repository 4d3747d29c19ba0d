"""Where HTTP/1 messages and their bodies begin and end (RFC 9112)."""

import re
from collections.abc import Iterator

from epitope.protocols.outbox import LONGEST_MESSAGE
from epitope.rules.apps.http_bodies import LONGEST_BODY, read_body
from epitope.rules.apps.http_heads import Headers, read_head
from epitope.rules.apps.parser import Buffers, Message, Parser, Tools
from epitope.rules.apps.tls import Tls
from epitope.rules.buffers import EARLY, LATE

HEAD, BODY, CHUNK_SIZE, CHUNK, TRAILER, OPAQUE = range(6)
UNTIL_CLOSE = 1 << 62
MOST_PIPELINED, LONGEST_PATH = 256, 1024
_STARTS = (re.compile(rb"[\w-]{1,20}[ \t/]"), re.compile(rb"HTTP/", re.IGNORECASE))
_RESUMES = (re.compile(rb"[A-Z]{3,20} \S{1,4096} HTTP/1\.[01]\r?\n"), re.compile(rb"HTTP/1\.[01] \d{3}"))
_HEAD_END = re.compile(rb"\n\r?\n")
_BLANKS = re.compile(rb"\s*")
_LENGTH, _CHUNK_SIZE = re.compile(rb"\d{1,18}"), re.compile(rb"\s*([0-9a-fA-F]{1,15})")
ENOUGH_TO_TELL = 24
COPIES_OF_HEAD = 8
PIECE_COST = 48  # the memory that a piece of a body takes beyond its bytes


class _Side:
    __slots__ = ("body", "buffers", "headers", "is_lost", "kept", "left", "path", "size", "state")

    def __init__(self) -> None:
        self.state, self.left, self.path, self.is_lost = HEAD, 0, b"", False
        self.body: list[bytes] = []
        self.size = self.kept = 0  # the bytes of the body so far; the memory of its head and pieces
        self.buffers: Buffers = {}  # of the message whose body is still to be inspected
        self.headers: Headers = {}


class Http(Parser):
    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self._sides = _Side(), _Side()
        self._requests: list[tuple[bytes, bytes]] = []  # method and path

    @property
    def held(self) -> int:
        asking, answering = self._sides
        return len(self.rest[0]) + len(self.rest[1]) + asking.size + asking.kept + answering.size + answering.kept

    def feed(self, side: int, data: bytes) -> Iterator[Message]:
        own, data, at = self._sides[side], self.rest[side] + data, 0
        while at < len(data) and own.state != OPAQUE:
            if own.state in (BODY, CHUNK):
                size = min(own.left, len(data) - at)
                if own.buffers:
                    own.body.append(data[at : at + size])
                    own.size, own.kept = own.size + size, own.kept + PIECE_COST
                own.left, at = own.left - size, at + size
                if not own.left:
                    own.state = HEAD if own.state == BODY else CHUNK_SIZE
                if own.state == HEAD or own.size >= LONGEST_BODY:
                    yield from self._end_body(side)
            elif own.state == HEAD:
                at = self._find_start(side, data, at)
                end = _HEAD_END.search(data, at)
                if not end:
                    break
                yield self._begin(side, data[at : end.end()])
                at = end.end()
            elif line_end := data.find(b"\n", at) + 1:
                yield from self._framing_line(side, data[at:line_end])
                at = line_end
            else:
                break
        self.rest[side] = b"" if own.state == OPAQUE else data[at:]
        if len(self.rest[side]) > LONGEST_MESSAGE:
            self.tools.limits["rule_http_heads_too_long"] += 1
            yield from self.interrupt(side)

    def interrupt(self, side: int) -> Iterator[Message]:
        own, rest = self._sides[side], self.rest[side]
        if rest and own.state == HEAD and _STARTS[side].match(rest) and not own.is_lost:
            yield self._begin(side, rest)
        if own.buffers:
            yield from self._end_body(side)
        self.rest[side], own.is_lost, own.state = b"", True, OPAQUE if own.state == OPAQUE else HEAD

    def _find_start(self, side: int, data: bytes, at: int) -> int:
        own = self._sides[side]
        at += len(_BLANKS.findall(data, at, at + ENOUGH_TO_TELL)[0]) if data[at] <= 32 else 0
        if not own.is_lost and (_STARTS[side].match(data, at) or len(data) - at < ENOUGH_TO_TELL):
            return at
        found = _RESUMES[side].search(data, at)
        own.is_lost = not found
        return found.start() if found else len(data)

    def _framing_line(self, side: int, line: bytes) -> Iterator[Message]:
        own = self._sides[side]
        if own.state == TRAILER:
            own.state = TRAILER if line.strip() else HEAD
        elif line.strip():
            size = _CHUNK_SIZE.match(line)
            own.left = int(size[1], 16) if size else 0
            own.state = CHUNK if own.left else TRAILER if size else HEAD
            if not own.left:
                yield from self._end_body(side)

    def _begin(self, side: int, head: bytes) -> Message:
        own = self._sides[side]
        buffers, headers = read_head(head, side)
        length = _LENGTH.search(headers[b"content-length"]) if b"content-length" in headers else None
        is_chunked = b"transfer-encoding" in headers and b"chunked" in headers[b"transfer-encoding"].lower()
        own.left = int(length[0]) if length else UNTIL_CLOSE * side
        own.state = CHUNK_SIZE if is_chunked else BODY if own.left else HEAD
        if side:
            self._answer(buffers["http.stat_code"][0])
        else:
            own.path = b"".join(buffers["http.uri"]).partition(b"?")[0][:LONGEST_PATH]
            self._requests.append((buffers["http.method"][0][:ENOUGH_TO_TELL], own.path))
            del self._requests[:-MOST_PIPELINED]
        if own.state not in (HEAD, OPAQUE):
            own.buffers, own.headers, own.kept = buffers, headers, COPIES_OF_HEAD * len(head)
        return (("http", side, EARLY), buffers)

    def _answer(self, status: bytes) -> None:
        own, is_interim = self._sides[1], status.startswith(b"1")
        method, own.path = self._requests.pop(0) if self._requests and not is_interim else (b"", b"")
        if status == b"101" or (method == b"CONNECT" and status.startswith(b"2")):
            own.state = self._sides[0].state = OPAQUE
            self.successor = Tls(self.tools) if method == b"CONNECT" else None
        elif is_interim or method == b"HEAD" or status in (b"204", b"304"):
            own.state = HEAD

    def _end_body(self, side: int) -> Iterator[Message]:
        own = self._sides[side]
        buffers, body = own.buffers, b"".join(own.body)[:LONGEST_BODY]
        headers, own.buffers, own.headers, own.body = own.headers, {}, {}, []
        own.size = own.kept = 0
        if len(body) == LONGEST_BODY:
            self.tools.limits["rule_bodies_cut"] += 1
        if body:
            is_file = side or buffers["http.method"][0] in (b"POST", b"PUT")
            files = read_body(body, side, headers, own.path if is_file else None)
            files["payload"] = (buffers["payload"][0] + body,)
            yield (("http", side, LATE), buffers | files)
