"""Community ID, version 1 with seed 0. Its SHA-1 always fits one block, so a kernel does it without a call per flow."""

import numpy as np
import polars as pl

from epitope.capture.internet import icmp_pairing
from epitope.capture.packets import ICMP, ICMPV6, SCTP, TCP, UDP
from epitope.flows.text_columns import lines
from epitope.kernels.jit import Bytes, Record, Records, entry_kernel, kernel
from epitope.kernels.octets import LF, be24, be32
from epitope.kernels.text import is_ipv4, put

BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
LINE_LENGTH = 31
WORD = 0xFFFFFFFF
SIGN = -(1 << 63)
SHA1_START = (0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0)


@kernel
def _pack(block: Bytes, at: int, value: int, size: int) -> int:
    for index in range(size):
        block[at + index] = value >> 8 * (size - 1 - index) & 0xFF
    return at + size


@kernel
def _rotate(word: int, bits: int) -> int:
    low = np.uint32(word)
    return int(np.uint32(low << bits | low >> 32 - bits)) & WORD


@kernel
def _round(a: int, b: int, c: int, d: int, mixed: int) -> tuple[int, int, int, int, int]:
    return _rotate(a, 5) + mixed, a, _rotate(b, 30), c, d


@kernel
def _sha1(block: Bytes, size: int, schedule: Records) -> None:
    """Replace the start of the block with the digest of its first `size` bytes."""
    for at in range(size, 64):
        block[at] = 0
    block[size] = 0x80
    _pack(block, 62, 8 * size, 2)
    for step in range(16):
        schedule[step] = be32(block, 4 * step)
    for step in range(16, 80):
        schedule[step] = _rotate(schedule[step - 3] ^ schedule[step - 8] ^ schedule[step - 14] ^ schedule[step - 16], 1)
    a, b, c, d, e = SHA1_START
    for step in range(20):
        a, b, c, d, e = _round(a, b, c, d, e + schedule[step] + 0x5A827999 + (b & c | ~b & d))
    for step in range(20, 40):
        a, b, c, d, e = _round(a, b, c, d, e + schedule[step] + 0x6ED9EBA1 + (b ^ c ^ d))
    for step in range(40, 60):
        a, b, c, d, e = _round(a, b, c, d, e + schedule[step] + 0x8F1BBCDC + (b & c | b & d | c & d))
    for step in range(60, 80):
        a, b, c, d, e = _round(a, b, c, d, e + schedule[step] + 0xCA62C1D6 + (b ^ c ^ d))
    for index, word in enumerate((a, b, c, d, e)):
        _pack(block, 4 * index, SHA1_START[index] + word, 4)
    block[20] = 0


@kernel
def _pack_ends(block: Bytes, ends: Record) -> int:
    first = ends.src[0] ^ SIGN, ends.src[1] ^ SIGN, ends.src_port & 0xFFFF
    second = ends.dest[0] ^ SIGN, ends.dest[1] ^ SIGN, ends.dest_port & 0xFFFF
    is_icmp = ends.proto in (ICMP, ICMPV6)
    if second < first and not (is_icmp and icmp_pairing(ends.proto, first[2])[0] < 0):
        first, second = second, first
    at = _pack(block, 0, 0, 2)
    for high, low, _ in (first, second):
        if is_ipv4(ends.src[0], ends.src[1]):
            at = _pack(block, at, low, 4)
        else:
            at = _pack(block, _pack(block, at, high ^ SIGN, 8), low ^ SIGN, 8)
    at = _pack(block, at, ends.proto << 8, 2)
    return _pack(block, at, first[2] << 16 | second[2], 4) if is_icmp or ends.proto in (TCP, UDP, SCTP) else at


@entry_kernel
def _write_ids(all_ends: Records, out: Bytes, block: Bytes, schedule: Records) -> int:
    at = 0
    for ends in all_ends:
        if ends.proto <= 0xFF:
            _sha1(block, _pack_ends(block, ends), schedule)
            at = put(out, put(out, at, 0x31), 0x3A)  # 1:
            for start in range(0, 21, 3):
                group = be24(block, start)
                for shift in range(18, -6, -6):
                    at = put(out, at, BASE64[group >> shift & 63])
            out[at - 1] = 0x3D  # =
        at = put(out, at, LF)
    return at


def community_ids(ends: Records) -> pl.Series:
    """Empty for what is not an IP protocol."""
    out = np.empty(len(ends) * LINE_LENGTH, np.uint8)
    return lines(out[: _write_ids(ends, out, np.zeros(64, np.uint8), np.zeros(80, np.int64))])
