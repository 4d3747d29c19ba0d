"""Writing frames as pcapng, which alone can hold several link types."""

import struct
from typing import BinaryIO

from epitope.capture.framing import BYTE_ORDER, ENHANCED_PACKET, INTERFACE, RESOLUTION_OPTION, SECTION


class CaptureWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._interfaces: dict[int, int] = {}
        self._block(SECTION, struct.pack("<IHHq", BYTE_ORDER, 1, 0, -1))

    def write(self, nanos: int, frame: bytes, length: int, link: int) -> None:
        if link not in self._interfaces:
            self._interfaces[link] = len(self._interfaces)
            self._block(INTERFACE, struct.pack("<HHIHHB3xI", link, 0, 0, RESOLUTION_OPTION, 1, 9, 0))
        header = struct.pack("<5I", self._interfaces[link], nanos >> 32, nanos & 0xFFFFFFFF, len(frame), length)
        self._block(ENHANCED_PACKET, header + frame)

    def _block(self, kind: int, body: bytes) -> None:
        padding = bytes(-len(body) % 4)
        size = struct.pack("<I", 12 + len(body) + len(padding))
        self._file.write(struct.pack("<I", kind) + size + body + padding + size)
