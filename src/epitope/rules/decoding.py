"""A forgiving decoder for bytes from traffic."""

import binascii
import re

_BASE64 = re.compile(rb"[A-Za-z0-9+/]*")


def from_base64(data: bytes) -> bytes:
    """As far as it is valid."""
    valid = _BASE64.findall(data)[0]
    return binascii.a2b_base64(valid[: len(valid) - (len(valid) % 4 == 1)] + b"==")
