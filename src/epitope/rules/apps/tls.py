"""TLS hellos and certificates."""

from collections.abc import Iterable, Iterator

from epitope.protocols import tls
from epitope.rules.apps.certificates import certificate_buffers
from epitope.rules.apps.parser import Buffers, Message, Parser, Tools, fingerprint
from epitope.rules.buffers import EARLY, LATE

LONGEST_HANDSHAKE = 1 << 17
SSL2_HELLO = 1
RANDOM_END = 34


def _vector(data: bytes, at: int, width: int) -> tuple[bytes, int]:
    end = at + width + int.from_bytes(data[at : at + width])
    return data[at + width : end], end


def _extensions(data: bytes) -> dict[int, bytes]:
    extensions, at = {}, 0
    while at + 4 <= len(data):
        kind = data[at] << 8 | data[at + 1]
        extensions[kind], at = _vector(data, at + 2, 2)
    return extensions


def _common(hello: bytes, version: bytes) -> Buffers:
    return {
        "tls.version": (b"%d" % int.from_bytes(version),),
        "tls.random": (hello[2:RANDOM_END],),
        "tls.random_time": (hello[2:6],),
        "tls.random_bytes": (hello[6:RANDOM_END],),
    }


def _server_hello(hello: bytes) -> Buffers:
    at = _vector(hello, RANDOM_END, 1)[1]
    extensions = _extensions(_vector(hello, at + 3, 2)[0])
    kinds = b"-".join(b"%d" % kind for kind in extensions)
    text = b"%d,%d,%b" % (int.from_bytes(hello[:2]), int.from_bytes(hello[at : at + 2]), kinds)
    return _common(hello, extensions.get(tls.VERSIONS, hello)[:2]) | fingerprint("ja3s", text)


def _chain(body: bytes) -> Iterator[bytes]:
    at = 3
    while at + 3 < len(body):
        certificate, at = _vector(body, at, 3)
        yield certificate


class Tls(Parser):
    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self._handshakes, self._done = [b"", b""], [False, False]
        self._hellos: list[Buffers] = [{}, {}]

    @property
    def held(self) -> int:
        return super().held + len(self._handshakes[0]) + len(self._handshakes[1])

    def feed(self, side: int, data: bytes) -> Iterator[Message]:
        if self._done[side]:
            return
        data, at, parts = self.rest[side] + data, 0, [self._handshakes[side]]
        if len(data) > 4 and data[0] & 0x80 and data[2] == SSL2_HELLO and not self._hellos[side]:
            at = 2 + (int.from_bytes(data[:2]) & 0x7FFF)
            self._hellos[side] = {"tls.version": (b"%d" % 0x200,)}
            yield (("tls", side, EARLY), self._hellos[side])
        while at + 5 <= len(data) and not self._done[side]:
            body, end = _vector(data, at + 3, 2)
            self._done[side] = data[at] not in (tls.HANDSHAKE, tls.ALERT)
            if end > len(data):
                break
            parts.append(body if data[at] == tls.HANDSHAKE else b"")
            at = end
        handshake, rest, at = b"".join(parts), data[at:], 0
        while at + 4 <= len(handshake):
            body, end = _vector(handshake, at + 1, 3)
            if end > len(handshake):
                break
            yield from self._messages(side, handshake[at], body, data)
            at = end
        self._done[side] |= len(handshake) - at > LONGEST_HANDSHAKE
        self.rest[side], self._handshakes[side] = rest, handshake[at:]
        if self._done[side]:
            self.interrupt(side)

    def interrupt(self, side: int) -> Iterable[Message]:
        self._done[side], self._handshakes[side], self._hellos[side] = True, b"", {}
        return super().interrupt(side)

    def _messages(self, side: int, kind: int, body: bytes, payload: bytes) -> Iterator[Message]:
        if kind in (tls.CLIENT_HELLO, tls.SERVER_HELLO) and "tls.random" not in self._hellos[side]:
            self._hellos[side] = self._client_hello(body) if kind == tls.CLIENT_HELLO else _server_hello(body)
            yield (("tls", side, EARLY), self._hellos[side] | {"payload": (payload,)})
        elif kind == tls.CERTIFICATE and (chain := list(_chain(body))):
            whole: Buffers = {"tls.certs": chain, "tls.cert_chain_len": (b"%d" % len(chain),), "payload": (payload,)}
            yield (("tls", side, LATE), self._hellos[side] | whole | certificate_buffers(chain[0]))

    def _client_hello(self, hello: bytes) -> Buffers:
        at = _vector(hello, _vector(hello, _vector(hello, RANDOM_END, 1)[1], 2)[1], 1)[1]
        buffers, extensions = _common(hello, hello[:2]), _extensions(_vector(hello, at, 2)[0])
        if tls.SERVER_NAME in extensions:
            buffers["tls.sni"] = (_vector(extensions[tls.SERVER_NAME], 3, 2)[0],)
        wanted = self.tools.wanted
        if any(name in wanted for name in ("ja3.hash", "ja3.string", "ja4.hash")) and (
            prints := self.tools.hellos.read(hello)
        ):
            buffers |= fingerprint("ja3", prints[0].encode()) | {"ja4.hash": (prints[1].encode(),)}
        return buffers
