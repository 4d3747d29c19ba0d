"""Writing text in kernels: one value a line, which Polars then takes as a column in a single call.

Each writer takes the position to write at, and returns the position after what it wrote.
"""

from epitope.kernels.jit import Bytes, kernel
from epitope.kernels.octets import is_printable, lower, u8

HEX_DIGITS = b"0123456789abcdef"
DOT, COLON, BACKSLASH = b".:\\"
IPV4_PREFIX = 0xFFFF << 32  # addresses are two int64s, with IPv4 mapped into IPv6


@kernel
def put(out: Bytes, at: int, byte: int) -> int:
    out[at] = byte
    return at + 1


@kernel
def put_decimal(out: Bytes, at: int, value: int) -> int:
    digits, bound = 1, 10
    while value >= bound:
        digits, bound = digits + 1, bound * 10
    for place in range(digits - 1, -1, -1):
        out[at + place] = 0x30 + value % 10
        value //= 10
    return at + digits


@kernel
def put_hex(out: Bytes, at: int, value: int, digits: int) -> int:
    for place in range(digits):
        out[at + place] = HEX_DIGITS[value >> 4 * (digits - 1 - place) & 15]
    return at + digits


@kernel
def put_escaped(out: Bytes, at: int, data: Bytes, fold_case: bool) -> int:
    """Bytes from traffic as printable ASCII, so that they stay text wherever they are shown."""
    for index in range(len(data)):
        byte = u8(data, index)
        if is_printable(byte) and byte != BACKSLASH:
            at = put(out, at, lower(byte) if fold_case else byte)
        else:
            at = put_hex(out, put(out, put(out, at, BACKSLASH), 0x78), byte, 2)
    return at


@kernel
def put_mac(out: Bytes, at: int, mac: int) -> int:
    for shift in range(40, -8, -8):
        at = put(out, put_hex(out, at, mac >> shift, 2), COLON)
    return at - 1


@kernel
def is_ipv4(high: int, low: int) -> bool:
    return high == 0 and low >> 32 == 0xFFFF


@kernel
def _group(high: int, low: int, index: int) -> int:
    return (high if index < 4 else low) >> 48 - 16 * (index & 3) & 0xFFFF


@kernel
def put_address(out: Bytes, at: int, high: int, low: int) -> int:
    """Dotted IPv4, or IPv6 in the form of RFC 5952."""
    if is_ipv4(high, low):
        for shift in range(24, -8, -8):
            at = put(out, put_decimal(out, at, low >> shift & 0xFF), DOT)
        return at - 1
    gap_start, gap_length, zeros = -1, 1, 0
    for index in range(8):
        zeros = zeros + 1 if _group(high, low, index) == 0 else 0
        if zeros > gap_length:
            gap_start, gap_length = index - zeros + 1, zeros
    index = 0
    while index < 8:
        if index == gap_start:
            at = put(out, put(out, at, COLON), COLON)
            index += gap_length
            continue
        if index > 0 and (gap_start < 0 or index != gap_start + gap_length):
            at = put(out, at, COLON)
        group = _group(high, low, index)
        at = put_hex(out, at, group, 1 + (group > 0xF) + (group > 0xFF) + (group > 0xFFF))
        index += 1
    return at
