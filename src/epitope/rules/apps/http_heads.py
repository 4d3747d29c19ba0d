"""The buffers of an HTTP head, raw and normalised."""

import re
from itertools import repeat

from epitope.rules.apps.parser import Buffers
from epitope.rules.decoding import from_percent

Headers = dict[bytes, bytes]  # by the name in lower case
_SHARED = {
    b"connection": "http.connection",
    b"content-length": "http.content_len",
    b"content-type": "http.content_type",
}
OWN_BUFFERS = (
    _SHARED
    | {
        b"cookie": "http.cookie",
        b"user-agent": "http.user_agent",
        b"referer": "http.referer",
        b"accept": "http.accept",
        b"accept-encoding": "http.accept_enc",
        b"accept-language": "http.accept_lang",
    },
    _SHARED | {b"set-cookie": "http.cookie", b"server": "http.server", b"location": "http.location"},
)
COOKIES, EACH_HEADER = (b"cookie", b"set-cookie"), ("http.request_header", "http.response_header")
WHOLE_HEAD = "http.head"  # no rule names it; it holds each of these somewhere
PARTS_OF_HEAD = {"payload", "http.start", "http.header", "http.header.raw", *EACH_HEADER, "http.uri.raw"}
PARTS_OF_HEAD |= {"http.request_line", "http.response_line", "http.cookie", "http.referer", "http.location"}
_ABSOLUTE = re.compile(rb"[A-Za-z][A-Za-z0-9+.-]*://(?:[^/?#@]*@)?([^/?#]*)")
_PORT = re.compile(rb":[^:\]]*$")
_FOLD = re.compile(rb"\r?\n(?=[ \t])")
_ABNORMAL = re.compile(rb"[%\\]|/[/.]|^\.")
COLON = ord(":")
_IN_NAMES = bytes(byte for byte in b"\r\n" + bytes(range(0x21, 0x7F)) if byte != COLON)


def _tidied(block: bytes) -> list[bytes]:
    """Each header as `Name: value`. Folded lines are joined, and so are repeated headers, with commas."""
    lines: dict[bytes, bytes] = {}
    for line in filter(bytes.strip, _FOLD.sub(b"", block).split(b"\n")):
        name, colon, value = line.partition(b":")
        name, value = (name.strip(), value.strip()) if colon else (b"", line.strip())
        key = name.lower()
        if key not in lines:
            lines[key] = name + b": " + value
        elif key != b"content-length":
            lines[key] += b", " + value
    return list(lines.values())


def _headers(lines: list[bytes]) -> tuple[bytes, Headers]:
    """Their names, a line each, and their values."""
    names, _, values = zip(*map(bytes.partition, lines, repeat(b": ")), strict=True) if lines else ((), (), ())
    listed = b"\r\n".join(names)
    return listed, dict(zip(listed.lower().split(b"\r\n"), values, strict=False))


def normal_uri(uri: bytes) -> bytes:
    path, mark, query = uri.partition(b"?")
    path = from_percent(path, wide=True).replace(b"\\", b"/")
    if b"//" in path or b"./" in path or path.endswith(b"."):
        kept: list[bytes] = []
        *folders, last = path.split(b"/")
        for part in (*folders, *([last] if last in (b".", b"..") else [])):
            if part == b"..":
                del kept[-1:]
            elif part not in (b"", b"."):
                kept.append(part)
        path = b"/" * path.startswith(b"/") + b"/".join([*kept, b"" if last in (b".", b"..") else last])
    return path + mark + from_percent(query, wide=True)


def _request(line: bytes, headers: Headers) -> Buffers:
    method, uri, protocol, *_ = *line.split(None, 2), b"", b"", b""
    host, path = headers.get(b"host"), uri
    if method == b"CONNECT":
        host = _PORT.sub(b"", uri)
    elif uri[:1] != b"/" and (absolute := _ABSOLUTE.match(uri)):
        host, path = _PORT.sub(b"", absolute[1]), uri[absolute.end() :]
    buffers: Buffers = {
        "http.request_line": (line,),
        "http.method": (method,),
        "http.uri.raw": (uri,),
        "http.uri": (normal_uri(path) if _ABNORMAL.search(path) else path,) if method != b"CONNECT" else (),
        "http.protocol": (protocol,) if protocol else (),
    }
    if host is not None:
        name = _PORT.sub(b"", host) if COLON in host else host
        buffers["http.host.raw"], buffers["http.host"] = (host,), (name.lower(),)
    return buffers


def _response(line: bytes) -> Buffers:
    protocol, code, text, *_ = *line.split(None, 2), b"", b"", b""
    buffers: Buffers = {"http.response_line": (line,), "http.protocol": (protocol,), "http.stat_code": (code,)}
    if text:
        buffers["http.stat_msg"] = (text,)
    return buffers


def read_head(head: bytes, side: int) -> tuple[Buffers, Headers]:
    line, _, block = head.partition(b"\n")
    line, lines = line.removesuffix(b"\r"), block.split(b"\r\n")[:-2]
    names, headers = _headers(lines)
    # Nearly every sender writes its headers just as they are normalised, and checking that is quicker.
    is_tidy = len(headers) == len(lines) == block.count(b"\n") - 1 and block.endswith(b"\r\n\r\n")
    values = list(headers.values())
    if not is_tidy or not all(values) or names.translate(None, _IN_NAMES) or list(map(bytes.strip, values)) != values:
        lines = _tidied(block)
        names, headers = _headers(lines)
    buffers = _response(line) if side else _request(line, headers)
    for key, name in OWN_BUFFERS[side].items():
        if key in headers:
            buffers[name] = (headers[key],)
    shown = every = b"\r\n".join([*lines, b""])
    if COOKIES[side] in headers:
        at = list(headers).index(COOKIES[side])
        shown = b"\r\n".join([*lines[:at], *lines[at + 1 :], b""])
    buffers["http.header"], buffers[EACH_HEADER[side]] = (shown,), lines
    buffers["http.header_names"] = (b"\r\n%b\r\n\r\n" % names if lines else b"\r\n\r\n",)
    start = b"%b\r\n%b\r\n" % (line, every)
    buffers["http.start"] = (start,)
    buffers[WHOLE_HEAD] = ((head if start == head else head + start) + (b"" if shown is every else shown),)
    buffers["http.header.raw"], buffers["payload"] = (block,), (head,)
    return buffers, headers
