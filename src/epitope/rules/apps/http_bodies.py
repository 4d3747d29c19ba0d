"""The buffers of an HTTP body: decompressed, and split into the files that a form uploads."""

import re
from typing import Any

from isal import isal_zlib as zlib

from epitope.rules.apps.http_heads import Headers
from epitope.rules.apps.parser import Buffers

LONGEST_BODY = 100 * 1024
MOST_LAYERS = 2
WRAPPINGS = (zlib.MAX_WBITS | 16, zlib.MAX_WBITS, -zlib.MAX_WBITS)  # with a gzip header, a zlib header or none
DAMAGE: Any = zlib.error  # the library mistypes it
_BOUNDARY = re.compile(rb'multipart/.*boundary="?([^";\s]+)', re.IGNORECASE)
_FILE_NAME = re.compile(rb'filename=(?:"([^"]*)|([^;\s]*))', re.IGNORECASE)


def _inflated(body: bytes) -> bytes:
    """A body that only claims to be compressed is left as it is."""
    for wrapping in WRAPPINGS:
        try:
            return zlib.decompressobj(wrapping).decompress(body, LONGEST_BODY)
        except DAMAGE:
            continue
    return body


def _file_name(header: bytes) -> bytes | None:
    found = _FILE_NAME.search(header)
    return found and (found[1] or found[2] or b"")


def _uploads(body: bytes, boundary: bytes) -> list[tuple[bytes, bytes]]:
    parts = (part.partition(b"\r\n\r\n") for part in body.split(b"--" + boundary)[1:])
    return [(name, content.removesuffix(b"\r\n")) for head, _, content in parts if (name := _file_name(head))]


def read_body(body: bytes, side: int, headers: Headers, path: bytes | None) -> Buffers:
    """`path` names the body as a file, if it counts as one."""

    if b"content-encoding" in headers:
        for coding in headers[b"content-encoding"].lower().split(b",")[:MOST_LAYERS]:
            body = _inflated(body) if b"gzip" in coding or b"deflate" in coding else body
    form = not side and _BOUNDARY.match(headers.get(b"content-type", b""))
    whole = [] if path is None else [(_file_name(headers.get(b"content-disposition", b"")) or path, body)]
    files = _uploads(body, form[1]) if form else whole
    names, contents = zip(*files, strict=True) if files else ((), ())
    return {"http.response_body" if side else "http.request_body": (body,), "file.name": names, "file.data": contents}
