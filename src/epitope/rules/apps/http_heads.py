"""The buffers of an HTTP head, raw and normalised."""

import re

from epitope.rules.apps.parser import Buffers
from epitope.rules.decoding import from_percent

Headers = dict[bytes, tuple[bytes, bytes]]  # by the name in lower case: the name as sent, and the value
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
_ABSOLUTE = re.compile(rb"[A-Za-z][A-Za-z0-9+.-]*://(?:[^/?#@]*@)?([^/?#]*)")
_PORT = re.compile(rb":[^:\]]*$")
_TIDY = re.compile(rb"^([!-9;-~]++): ++(.*\S)\r\n", re.MULTILINE)
_FOLD = re.compile(rb"\r?\n(?=[ \t])")


def _headers(block: bytes) -> Headers:
    """Repeated headers are joined with commas."""
    pairs = _TIDY.findall(block)
    headers: Headers = {pair[0].lower(): pair for pair in pairs}
    if len(headers) == block.count(b"\n") - 1 and block.endswith(b"\n\r\n"):
        return headers
    headers = {}
    for line in (_FOLD.sub(b"", block) if b"\n " in block or b"\n\t" in block else block).split(b"\n"):
        name, colon, value = line.partition(b":")
        if not colon and not line.strip():
            continue
        name, value = (name.strip(), value.strip()) if colon else (b"", line.strip())
        key = name.lower()
        if key not in headers:
            headers[key] = name, value
        elif key != b"content-length":
            headers[key] = headers[key][0], headers[key][1] + b", " + value
    return headers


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
    method, target, *_ = *line.split(None, 1), b"", b""
    *before, protocol = target.rsplit(None, 1) or [b""]
    uri, protocol = (before[0], protocol) if before else (protocol, b"")
    absolute = _ABSOLUTE.match(uri)
    buffers: Buffers = {
        "http.request_line": (line,),
        "http.method": (method,),
        "http.uri.raw": (uri,),
        "http.uri": (normal_uri(uri[absolute.end() :] if absolute else uri),) if method != b"CONNECT" else (),
        "http.protocol": (protocol,) if protocol else (),
    }
    if absolute or b"host" in headers or method == b"CONNECT":
        host = _PORT.sub(b"", absolute[1] if absolute else uri) if absolute or method == b"CONNECT" else None
        host = headers[b"host"][1] if host is None else host
        buffers["http.host.raw"], buffers["http.host"] = (host,), (_PORT.sub(b"", host).lower().rstrip(b"."),)
    return buffers


def _response(line: bytes) -> Buffers:
    parts = zip(("http.protocol", "http.stat_code", "http.stat_msg"), line.split(None, 2), strict=False)
    return {"http.response_line": (line,), **{name: (part,) for name, part in parts}}


def read_head(head: bytes, side: int) -> tuple[Buffers, Headers]:
    line, _, block = head.partition(b"\n")
    line, headers = line.removesuffix(b"\r"), _headers(block)
    buffers = _response(line) if side else _request(line, headers)
    for key in OWN_BUFFERS[side].keys() & headers.keys():
        buffers[OWN_BUFFERS[side][key]] = (headers[key][1],)
    lines = buffers[EACH_HEADER[side]] = list(map(b": ".join, headers.values()))
    shown = lines.copy()
    if COOKIES[side] in headers:
        del shown[list(headers).index(COOKIES[side])]
    buffers["http.header"] = (b"\r\n".join([*shown, b""]),)
    buffers["http.header_names"] = (b"\r\n".join([b"", *[name for name, _ in headers.values()], b"\r\n"]),)
    buffers["http.start"] = (b"\r\n".join([line, *lines, b"\r\n"]),)
    buffers["http.header.raw"], buffers["payload"] = (block,), (head,)
    return buffers, headers
