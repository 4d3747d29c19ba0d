"""Reading, searching and copying bytes.

Every read widens to int64, since Numba's unsigned arithmetic wraps. Parsers work on a slice that ends where the packet
does, so the bounds check guards the packet and not only the block around it.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from epitope.kernels.jit import Bytes, kernel

TAB, LF, CR, SPACE = 9, 10, 13, 32


@intrinsic  # type: ignore[untyped-decorator]
def _load(context: Any, data: Any, at: Any, width: Any) -> Any:
    """An unaligned little-endian load of 2, 4 or 8 bytes. Unchecked: callers touch the last byte first."""
    if not isinstance(width, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.gep(context.make_array(data)(context, builder, args[0]).data, [args[1]])
        word = context.get_value_type(types.Integer.from_bitwidth(8 * width.literal_value))
        loaded = builder.load(builder.bitcast(start, word.as_pointer()), align=1)
        return builder.zext(loaded, context.get_value_type(types.int64))

    return types.int64(data, types.int64, width), generate


@intrinsic  # type: ignore[untyped-decorator]
def _swap(context: Any, value: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.bswap(args[0])


@intrinsic  # type: ignore[untyped-decorator]
def _move(context: Any, target: Any, to: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into = context.make_array(target)(context, builder, args[0])
        out_of = context.make_array(source)(context, builder, args[2])
        cgutils.raw_memmove(builder, builder.gep(into.data, [args[1]]), out_of.data, out_of.nitems, 1)

    return types.none(target, types.int64, source), generate


@kernel
def _require(data: Bytes, at: int, size: int) -> None:
    if at < 0 or at > len(data) - size:
        raise IndexError("index is out of bounds")


@kernel
def u8(data: Bytes, at: int) -> int:
    _require(data, at, 1)
    return int(data[at]) & 0xFF


@kernel
def le16(data: Bytes, at: int) -> int:
    _require(data, at, 2)
    return _load(data, at, 2)


@kernel
def le32(data: Bytes, at: int) -> int:
    _require(data, at, 4)
    return _load(data, at, 4)


@kernel
def le64(data: Bytes, at: int) -> int:
    _require(data, at, 8)
    return _load(data, at, 8)


@kernel
def be64(data: Bytes, at: int) -> int:
    return _swap(le64(data, at))


@kernel
def be16(data: Bytes, at: int) -> int:
    return _swap(le16(data, at)) >> 48 & 0xFFFF


@kernel
def be24(data: Bytes, at: int) -> int:
    return u8(data, at) << 16 | be16(data, at + 1)


@kernel
def be32(data: Bytes, at: int) -> int:
    return _swap(le32(data, at)) >> 32 & 0xFFFFFFFF


@kernel
def be48(data: Bytes, at: int) -> int:
    return be16(data, at) << 32 | be32(data, at + 2)


@kernel
def copy(target: Bytes, to: int, source: Bytes) -> None:
    """Copy all of `source` to `target[to:]`. They may overlap."""
    _require(target, to, len(source))
    _move(target, to, source)


@kernel
def equal(one: Bytes, other: Bytes) -> bool:
    at = 0
    while at + 8 <= len(one) == len(other) and le64(one, at) == le64(other, at):
        at += 8
    while at < len(one) == len(other) and u8(one, at) == u8(other, at):
        at += 1
    return at == len(one) == len(other)


@kernel
def lower(byte: int) -> int:
    return byte | 0x20 if 0x41 <= byte <= 0x5A else byte


@kernel
def is_digit(byte: int) -> bool:
    return 0x30 <= byte <= 0x39


@kernel
def is_capital(byte: int) -> bool:
    return 0x41 <= byte <= 0x5A


@kernel
def is_printable(byte: int) -> bool:
    return SPACE <= byte < 0x7F


@kernel
def has(data: Bytes, at: int, word: bytes) -> bool:
    """Whether the lower-case `word` stands at `at`, in any letter case."""
    if at < 0 or at + len(word) > len(data):
        return False
    matched = 0
    while matched < len(word) and lower(u8(data, at + matched)) == word[matched]:
        matched += 1
    return matched == len(word)


@kernel
def contains(data: Bytes, word: bytes) -> bool:
    at = 0
    while at < len(data) and not has(data, at, word):
        at += 1
    return at < len(data)


@kernel
def find(data: Bytes, at: int, byte: int) -> int:
    """Where `byte` next stands, or the length of the data."""
    ones = 0x0101010101010101
    while 0 <= at <= len(data) - 8:
        word = _load(data, at, 8) ^ byte * ones
        if (word - ones) & ~word & ones << 7:  # one of the eight bytes is zero
            break
        at += 8
    while at < len(data) and u8(data, at) != byte:
        at += 1
    return min(at, len(data))


@kernel
def trim(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """The span without white space at either end."""
    while start < end and u8(data, start) <= SPACE:
        start += 1
    while end > start and u8(data, end - 1) <= SPACE:
        end -= 1
    return start, end


@kernel
def number(data: Bytes, at: int, base: int) -> int:
    """The decimal or hexadecimal number at `at`, or -1 if there is none or it is absurd."""
    value = -1
    while at < len(data) and value < 1 << 48:
        byte = lower(u8(data, at))
        digit = byte - 0x30 if is_digit(byte) else byte - 0x57 if byte >= 0x61 else base
        if digit >= base:
            break
        value = max(value, 0) * base + digit
        at += 1
    return value if value < 1 << 48 else -1
