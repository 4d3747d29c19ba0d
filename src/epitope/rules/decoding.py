"""Forgiving decoders for bytes from traffic."""

import binascii
import re
from urllib.parse import unquote_to_bytes

_BASE64 = re.compile(rb"[A-Za-z0-9+/]*")
_WIDE_ESCAPE = re.compile(rb"%[uU]([0-9a-fA-F]{2})([0-9a-fA-F]{2})")


def from_base64(data: bytes) -> bytes:
    """As far as it is valid."""
    valid = _BASE64.findall(data)[0]
    return binascii.a2b_base64(valid[: len(valid) - (len(valid) % 4 == 1)] + b"==")


def _narrowed(escape: re.Match[bytes]) -> bytes:
    high, low = int(escape[1], 16), int(escape[2], 16)
    is_full_width_ascii = high == 0xFF and 0 < low < 0x5F
    return b"%%%02x" % (low + 0x20 if is_full_width_ascii else ord("?") if high else low)


def from_percent(data: bytes, wide: bool = False) -> bytes:
    """`wide` reads `%uXXXX` too."""
    if b"%" not in data:
        return data
    return unquote_to_bytes(_WIDE_ESCAPE.sub(_narrowed, data) if wide else data)
