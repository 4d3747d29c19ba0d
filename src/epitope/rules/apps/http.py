"""The buffers of an HTTP message: those that the screen marked in its head, and its body, decompressed and split."""

import re
from typing import Any

from isal import isal_zlib as zlib

from epitope.rules.apps.parser import Buffers
from epitope.rules.screen import http_records as h
from epitope.rules.screen.http_reader import HttpMessage

EACH_HEADER, BODIES = ("http.request_header", "http.response_header"), ("http.request_body", "http.response_body")
MOST_LAYERS = 2
WRAPPINGS = (zlib.MAX_WBITS | 16, zlib.MAX_WBITS, -zlib.MAX_WBITS)  # with a gzip header, a zlib header or none
DAMAGE: Any = zlib.error  # the library mistypes it
_BOUNDARY = re.compile(rb'multipart/.*boundary="?([^";\s]+)', re.IGNORECASE)
_FILE_NAME = re.compile(rb'filename=(?:"([^"]*)|([^;\s]*))', re.IGNORECASE)


def _part(message: HttpMessage, span: int) -> bytes:
    return message.data[message.starts[span] : message.ends[span]]


def head_buffers(message: HttpMessage) -> Buffers:
    data, spans = message.data, zip(h.SPAN_NAMES, message.starts, message.ends, strict=True)
    buffers: Buffers = {name: (data[start:end],) for name, start, end in spans if start >= 0}
    buffers[EACH_HEADER[message.side]] = _part(message, h.LINES).split(b"\r\n")[:-1]
    return buffers


def _inflated(body: bytes) -> bytes:
    """A body that only claims to be compressed is left as it is."""
    for wrapping in WRAPPINGS:
        try:
            return zlib.decompressobj(wrapping).decompress(body, h.LONGEST_BODY)
        except DAMAGE:
            continue
    return body


def _file_name(header: bytes) -> bytes | None:
    found = _FILE_NAME.search(header)
    return found and (found[1] or found[2] or b"")


def _uploads(body: bytes, boundary: bytes) -> list[tuple[bytes, bytes]]:
    parts = (part.partition(b"\r\n\r\n") for part in body.split(b"--" + boundary)[1:])
    return [(name, content.removesuffix(b"\r\n")) for head, _, content in parts if (name := _file_name(head))]


def body_buffers(message: HttpMessage) -> Buffers:
    body = _part(message, h.BODY)
    if message.ends[h.CODING]:
        for coding in _part(message, h.CODING).lower().split(b",")[:MOST_LAYERS]:
            body = _inflated(body) if b"gzip" in coding or b"deflate" in coding else body
    buffers: Buffers = {BODIES[message.side]: (body,), "payload": (_part(message, h.RAW),)}
    if not message.side and (form := _BOUNDARY.match(_part(message, h.CONTENT_TYPE))):
        files = _uploads(body, form[1])
        buffers["file.name"], buffers["file.data"] = [name for name, _ in files], [content for _, content in files]
    elif message.side or _part(message, h.METHOD) in (b"POST", b"PUT"):
        name = message.ends[h.DISPOSITION] and _file_name(_part(message, h.DISPOSITION))
        buffers["file.name"], buffers["file.data"] = (name or _part(message, h.PATH),), (body,)
    return buffers
