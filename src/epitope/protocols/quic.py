"""The ClientHello inside QUIC's Initial packets, whose keys anyone can derive (RFC 9000, 9001, 9369)."""

import hmac
from collections.abc import Iterator
from dataclasses import dataclass, field

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from epitope.protocols.datagrams import QUIC_2

SALT_1 = bytes.fromhex("38762cf7f55934b34d179ae6a4c80cadccbb7f0a")
SALT_2 = bytes.fromhex("0dede3def700a6db819381be6e269dcbf9bd2ed9")
SALT_DRAFT_29 = bytes.fromhex("afbfec289993d24c9e9786f19c6111e04390a899")
SALT_DRAFT_23 = bytes.fromhex("c3eef712c72ebb5a11a7d2432bb46365bef9f502")
PADDING, PING, ACK, ACK_WITH_ECN, CRYPTO = 0, 1, 2, 3, 6
LONGEST_HELLO = 16384


def _salt(version: int) -> bytes:
    if version in (1, QUIC_2):
        return SALT_1 if version == 1 else SALT_2
    return SALT_DRAFT_29 if 0xFF00001D <= version <= 0xFF000020 else SALT_1 if version > 0xFF000020 else SALT_DRAFT_23


def _expand(secret: bytes, label: bytes, size: int) -> bytes:
    info = b"%c%c%ctls13 %b\x00\x01" % (0, size, 6 + len(label), label)
    return hmac.digest(secret, info, "sha256")[:size]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    size = 1 << (data[at] >> 6)
    return int.from_bytes(data[at : at + size]) & (1 << 8 * size - 2) - 1, at + size


def _decrypt(packet: bytes, connection_id: bytes) -> tuple[bytes, int]:
    """A packet's frames, and its length within the datagram."""
    version = int.from_bytes(packet[1:5])
    at = 6 + packet[5]
    token, at = _varint(packet, at + 1 + packet[at])
    length, at = _varint(packet, at + token)
    secret = _expand(hmac.digest(_salt(version), connection_id, "sha256"), b"client in", 32)
    prefix = b"quicv2 " if version == QUIC_2 else b"quic "
    protection = Cipher(algorithms.AES(_expand(secret, prefix + b"hp", 16)), modes.ECB())
    mask = protection.encryptor().update(packet[at + 4 : at + 20])
    first = packet[0] ^ mask[0] & 0x0F
    size = (first & 3) + 1
    number = int.from_bytes(packet[at : at + size]) ^ int.from_bytes(mask[1 : 1 + size])
    nonce = (int.from_bytes(_expand(secret, prefix + b"iv", 12)) ^ number).to_bytes(12)
    header = bytes([first]) + packet[1:at] + number.to_bytes(size)
    frames = AESGCM(_expand(secret, prefix + b"key", 16)).decrypt(nonce, packet[at + size : at + length], header)
    return frames, at + length


def _crypto_frames(frames: bytes) -> Iterator[tuple[int, bytes]]:
    while frames := frames.lstrip(bytes([PADDING, PING])):
        if frames[0] == CRYPTO:
            offset, at = _varint(frames, 1)
            size, at = _varint(frames, at)
            yield offset, frames[at : at + size]
            at += size
        elif frames[0] in (ACK, ACK_WITH_ECN):
            ranges, at = _varint(frames, _varint(frames, _varint(frames, 1)[1])[1])
            for _ in range(1 + 2 * ranges + 3 * (frames[0] == ACK_WITH_ECN)):
                at = _varint(frames, at)[1]
        else:
            return
        frames = frames[at:]


@dataclass
class Handshake:
    """One connection's Initial packets, until they make a whole hello."""

    connection_id: bytes | None = None
    pieces: dict[int, bytes] = field(default_factory=dict)
    done: bool = False

    def add(self, datagram: bytes) -> bytes | None:
        """The hello's body, once, when this datagram completes it."""
        while not self.done and len(datagram) > 20 and datagram[0] & 0x80:
            datagram = datagram[self._add_packet(datagram) :]
            hello = b""
            for offset in sorted(self.pieces):
                if offset <= len(hello):
                    hello += self.pieces[offset][len(hello) - offset :]
            end = 4 + int.from_bytes(hello[1:4])
            if hello[:1] == b"\x01" and len(hello) >= end:
                self.done, self.pieces = True, {}
                return hello[4:end]
        return None

    def _add_packet(self, packet: bytes) -> int:
        own_id = packet[6 : 6 + packet[5]]  # keys come from the first id, or from a new one after a Retry
        for connection_id in dict.fromkeys((own_id if self.connection_id is None else self.connection_id, own_id)):
            try:
                frames, length = _decrypt(packet, connection_id)
                pieces = {at: piece for at, piece in _crypto_frames(frames) if at + len(piece) <= LONGEST_HELLO}
            except (InvalidTag, IndexError):
                continue
            self.connection_id, self.pieces = connection_id, pieces | self.pieces
            return length
        return len(packet)
