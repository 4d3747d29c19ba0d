"""Finding the frames in a block of pcap or pcapng.

References: draft-ietf-opsawg-pcap and draft-ietf-opsawg-pcapng.
"""

from epitope.capture.packets import NANOS, Framing
from epitope.kernels.jit import Bytes, Record, Records, entry_kernel, kernel, record
from epitope.kernels.octets import be16, be32, le16, le32, u8

LARGEST_RECORD = 16 << 20
MOST_INTERFACES = 4096
LATEST_SECOND = 7_258_118_400  # the year 2200, well inside int64 nanoseconds

PCAP_MICROS, PCAP_NANOS, PCAP_EXTENDED = 0xA1B2C3D4, 0xA1B23C4D, 0xA1B2CD34
SECTION, INTERFACE, OLD_PACKET, SIMPLE_PACKET, ENHANCED_PACKET = 0x0A0D0D0A, 1, 2, 3, 6
BYTE_ORDER = 0x1A2B3C4D
RESOLUTION_OPTION, OFFSET_OPTION = 9, 14
MAGIC_NUMBERS = tuple(
    magic.to_bytes(4)[::order] for magic in (PCAP_MICROS, PCAP_NANOS, PCAP_EXTENDED, SECTION) for order in (1, -1)
)

FILE_STATE = record(
    magic="i8",
    big_endian="?",
    last_nanos="i8",
    interfaces="i8",
    link=("i8", MOST_INTERFACES),
    snap_length=("i8", MOST_INTERFACES),
    per_second=("i8", MOST_INTERFACES),
    offset=("i8", MOST_INTERFACES),
)


@kernel
def _u16(file: Record, data: Bytes, at: int) -> int:
    return be16(data, at) if file.big_endian else le16(data, at)


@kernel
def _u32(file: Record, data: Bytes, at: int) -> int:
    return be32(data, at) if file.big_endian else le32(data, at)


@kernel
def _set_frame(frame: Record, nanos: int, at: int, held: int, length: int, link: int) -> None:
    frame.nanos, frame.at, frame.held, frame.length, frame.link = nanos, at, held, max(length, held), link


@kernel
def _frame_pcap(file: Record, data: Bytes, at: int, frames: Records, count: int) -> tuple[int, int, Framing]:
    header = 24 if file.magic == PCAP_EXTENDED else 16
    scale = 1 if file.magic == PCAP_NANOS else 1000
    while at + header <= len(data):
        held = _u32(file, data, at + 8)
        if held > LARGEST_RECORD:
            return at, count, Framing.DAMAGED
        if at + header + held > len(data):
            break
        nanos = _u32(file, data, at) * NANOS + _u32(file, data, at + 4) * scale
        _set_frame(frames[count], nanos, at + header, held, _u32(file, data, at + 12), file.link[0])
        at, count = at + header + held, count + 1
    return at, count, Framing.NEEDS_MORE


@kernel
def _add_interface(file: Record, block: Bytes) -> bool:
    index = file.interfaces
    if len(block) < 20 or index == MOST_INTERFACES:
        return False
    file.link[index], file.snap_length[index] = _u16(file, block, 8), _u32(file, block, 12)
    file.per_second[index], file.offset[index] = 1_000_000, 0
    at = 16
    while at + 8 <= len(block):
        code, size = _u16(file, block, at), _u16(file, block, at + 2)
        if code == RESOLUTION_OPTION and size == 1:
            exponent = u8(block, at + 4)
            file.per_second[index] = 1 << min(exponent & 0x7F, 62) if exponent & 0x80 else 10 ** min(exponent, 18)
        elif code == OFFSET_OPTION and size == 8 and at + 12 <= len(block):
            first, second = _u32(file, block, at + 4), _u32(file, block, at + 8)
            file.offset[index] = first << 32 | second if file.big_endian else second << 32 | first
        at += 4 + (size + 3 & ~3)
    file.interfaces += 1
    return True


@kernel
def _nanos(file: Record, interface: int, units: int) -> int:
    per_second = file.per_second[interface]
    seconds = min(max(units // per_second + file.offset[interface], 0), LATEST_SECOND)
    rest = units % per_second
    return seconds * NANOS + (rest * NANOS // per_second if per_second <= NANOS else int(rest / per_second * NANOS))


@kernel
def _frame_block(file: Record, block: Bytes, kind: int, at: int, frame: Record) -> bool:
    header = 12 if kind == SIMPLE_PACKET else 28
    room = len(block) - header - 4
    if room < 0:
        return False
    interface = 0 if kind == SIMPLE_PACKET else _u16(file, block, 8) if kind == OLD_PACKET else _u32(file, block, 8)
    if interface >= file.interfaces:
        return False
    length = _u32(file, block, header - 4)
    if kind == SIMPLE_PACKET:  # it has no time of its own
        held = min(length, room, file.snap_length[0] if file.snap_length[0] else length)
    else:
        held = _u32(file, block, 20)
        file.last_nanos = _nanos(file, interface, _u32(file, block, 12) << 32 | _u32(file, block, 16))
    _set_frame(frame, file.last_nanos, at + header, held, length, file.link[interface])
    return held <= room


@kernel
def _frame_pcapng(file: Record, data: Bytes, at: int, frames: Records, count: int) -> tuple[int, int, Framing]:
    while at + 12 <= len(data):
        kind = _u32(file, data, at)
        if kind == SECTION:
            file.big_endian, file.interfaces = be32(data, at + 8) == BYTE_ORDER, 0
            if _u32(file, data, at + 8) != BYTE_ORDER:
                return at, count, Framing.DAMAGED
        size = _u32(file, data, at + 4)
        if size < 12 or size % 4 or size > LARGEST_RECORD:
            return at, count, Framing.DAMAGED
        if at + size > len(data):
            break
        block = data[at : at + size]
        if kind == INTERFACE and not _add_interface(file, block):
            return at, count, Framing.DAMAGED
        if kind in (ENHANCED_PACKET, SIMPLE_PACKET, OLD_PACKET):
            if not _frame_block(file, block, kind, at, frames[count]):
                return at, count, Framing.DAMAGED
            count += 1
        at += size
    return at, count, Framing.NEEDS_MORE


@entry_kernel
def find_frames(state: Records, data: Bytes, at: int, frames: Records, count: int) -> tuple[int, int, Framing]:
    """Add every whole record from `at` on to the `count` frames known. Returns the new `at` and `count`."""
    file = state[0]
    if not file.magic:
        if len(data) < 24:
            return at, count, Framing.NEEDS_MORE
        file.big_endian = u8(data, 0) == 0xA1
        file.magic = _u32(file, data, 0)
        if file.magic != SECTION:
            file.link[0], at = _u32(file, data, 20) & 0xFFFF, 24
    if file.magic == SECTION:
        return _frame_pcapng(file, data, at, frames, count)
    return _frame_pcap(file, data, at, frames, count)
