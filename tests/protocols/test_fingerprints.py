import hashlib
import hmac
from random import Random

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from epitope.protocols.quic import SALT_1, _expand
from epitope.synthetic.payloads import tls_hello, tls_record, vector
from epitope.synthetic.wire import Wire, udp
from tests.protocols.dialogues import play, ssh
from tests.support import CLIENT, SERVER, flows, has

H = bytes.fromhex
CONNECTION_ID = H("8394c8f03e515708")


def test_ja3_and_ja4_by_hand():
    extensions = {
        0x1A1A: b"",
        16: vector(b"\x02h2"),
        0: vector(b"\x00" + vector(b"a.example")),
        13: vector(H("0804 0403")),
        10: vector(H("2a2a 001d")),
        11: H("0100"),
        43: H("04 3a3a 0304"),
    }
    hello = (
        H("0303")
        + bytes(33)
        + vector(H("0a0a c02b 1301"))
        + H("0100")
        + vector(b"".join(kind.to_bytes(2) + vector(body) for kind, body in extensions.items()))
    )
    wire = Wire()
    wire.connect(0, CLIENT, SERVER, 443).say(0, tls_record(b"\x01" + vector(hello, 3), 22))
    ciphers, rest = (hashlib.sha256(text).hexdigest()[:12] for text in (b"1301,c02b", b"000a,000b,000d,002b_0804,0403"))
    has(
        flows(wire)[0],
        alpn="h2",
        ja3=hashlib.md5(b"771,49195-4865,16-0-13-10-11-43,29,0").hexdigest(),
        ja4=f"t13d0206h2_{ciphers}_{rest}",
    )


def test_hassh_by_hand():
    wire = Wire()
    play(wire.connect(0, CLIENT, SERVER, 22), ssh(0, True))
    assert flows(wire)[0]["hassh"] == hashlib.md5(b"kex;cipher;mac;none").hexdigest()


def initial(number, frames):
    secret = _expand(hmac.digest(SALT_1, CONNECTION_ID, "sha256"), b"client in", 32)
    key, iv, protection = (
        _expand(secret, b"quic " + label, size) for label, size in ((b"key", 16), (b"iv", 12), (b"hp", 16))
    )
    assert key == H("1f369613dd76d5467730efcbe3b1a22d")  # RFC 9001, appendix A.1
    frames = frames.ljust(1150, b"\x00")
    header = H("c0 00000001 08") + CONNECTION_ID + bytes(2) + (0x4000 + 17 + len(frames)).to_bytes(2) + bytes([number])
    sealed = AESGCM(key).encrypt(iv[:-1] + bytes([iv[-1] ^ number]), frames, header)
    mask = Cipher(algorithms.AES(protection), modes.ECB()).encryptor().update(sealed[3:19])
    return bytes([header[0] ^ mask[0] & 15]) + header[1:-1] + bytes([number ^ mask[1]]) + sealed


@pytest.mark.parametrize("order", [1, -1])
def test_quic_hello_across_packets(order):
    hello, wire = tls_hello("quic.example.com")[5:], Wire()
    pieces = [bytes([1, 6, at, len(piece)]) + piece for at, piece in ((0, hello[:40]), (40, hello[40:]))]
    for number, frames in enumerate(pieces[::order]):
        wire.send(number, CLIENT, SERVER, 17, udp((40000, 8443), initial(number, frames)))
    [flow] = flows(wire)
    has(flow, app_proto="quic", sni="quic.example.com")
    assert flow["ja4"].startswith("q13d")


def test_damaged_quic_gives_no_name_and_no_error():
    wire, chance, packet = Wire(), Random(1), initial(0, b"\x01")
    for at in range(40):
        for value in (0, 0x3F, 0xFF):
            wire.exchange(
                0,
                CLIENT,
                SERVER,
                443,
                (packet[:at] + bytes([value]) + packet[at + 1 :])[: chance.choice([64, 2000])],
                None,
            )
        wire.exchange(
            0, CLIENT, SERVER, 443, initial(0, chance.choice([b"\x02", b"\x06"]) + chance.randbytes(30)), None
        )
    assert {flow["sni"] for flow in flows(wire)} == {None}
