"""Application messages."""

import struct

from epitope.synthetic.wire import packed


def dns_query(name: str, kind: int = 1) -> bytes:
    labels = b"".join(bytes([len(label)]) + label for label in name.encode().split(b"."))
    return struct.pack(">6H", 7, 0x0100, 1, 0, 0, 0) + labels + struct.pack(">BHH", 0, kind, 1)


def dns_answer(name: str, address: str) -> bytes:
    kind = 28 if ":" in address else 1
    record = struct.pack(">HHHIH", 0xC00C, kind, 1, 300, len(packed(address))) + packed(address)
    return struct.pack(">6H", 7, 0x8180, 1, 1, 0, 0) + dns_query(name, kind)[12:] + record


def http_request(host: str, path: str = "/", body: bytes = b"", headers: str = "") -> bytes:
    method, length = ("POST", f"Content-Length: {len(body)}\r\n") if body else ("GET", "")
    return f"{method} {path} HTTP/1.1\r\nHost: {host}\r\n{headers}{length}\r\n".encode() + body


def http_response(body: bytes = b"", status: int = 200, headers: str = "") -> bytes:
    return f"HTTP/1.1 {status} -\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body


def vector(data: bytes, width: int = 2) -> bytes:
    return len(data).to_bytes(width) + data


def tls_record(body: bytes, kind: int = 23) -> bytes:
    return bytes([kind, 3, 3]) + vector(body)


def tls_hello(name: str) -> bytes:
    extensions = b"\x00\x00" + vector(vector(b"\x00" + vector(name.encode()))) + b"\x00\x2b" + vector(b"\x02\x03\x04")
    hello = b"\x03\x03" + bytes(33) + vector(b"\x13\x01\x13\x02") + b"\x01\x00" + vector(extensions)
    return tls_record(b"\x01" + vector(hello, 3), 22)
