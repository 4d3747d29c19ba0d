"""Reading the page that answered a login form: one that asks for the password again is a refusal."""

import re
import zlib

MOST_INFLATED_BYTES = 256 << 10
PASSWORD_FIELD = re.compile(rb"""type\s{0,4}=\s{0,4}["']?password""", re.IGNORECASE)
GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def asks_for_password(body: bytes) -> bool:
    if body.startswith((b"\x1f\x8b", b"\x78")):
        try:
            body = zlib.decompressobj(GZIP_OR_ZLIB).decompress(body, MOST_INFLATED_BYTES)
        except zlib.error:
            return False
    return PASSWORD_FIELD.search(body) is not None
