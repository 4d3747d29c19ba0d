"""A network interface as a pcap stream. libpcap hands each packet to its own writer, so Python sees none of them.

Reference: pcap(3PCAP).
"""

import ctypes
import ctypes.util
import fcntl
import os
import select
from contextlib import ExitStack, suppress
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_void_p
from functools import cache
from threading import Event
from typing import Any

from epitope.errors import EpitopeError

SNAP_BYTES = 262_144
RING_BYTES = 64 << 20
PIPE_BYTES = 1 << 20
DELIVERY_MILLIS = 100
PACKETS_AT_ONCE = 1 << 16
MESSAGE_BYTES = 256
NO_PERMISSION = -8
UNKNOWN_NETMASK = 0xFFFFFFFF
# The result of each function, and its arguments.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "pcap_create": (c_void_p, c_char_p, c_char_p),
    "pcap_set_snaplen": (c_int, c_void_p, c_int),
    "pcap_set_promisc": (c_int, c_void_p, c_int),
    "pcap_set_timeout": (c_int, c_void_p, c_int),
    "pcap_set_buffer_size": (c_int, c_void_p, c_int),
    "pcap_activate": (c_int, c_void_p),
    "pcap_setnonblock": (c_int, c_void_p, c_int, c_char_p),
    "pcap_get_selectable_fd": (c_int, c_void_p),
    "pcap_compile": (c_int, c_void_p, c_void_p, c_char_p, c_int, c_uint),
    "pcap_setfilter": (c_int, c_void_p, c_void_p),
    "pcap_freecode": (None, c_void_p),
    "pcap_dispatch": (c_int, c_void_p, c_int, c_void_p, c_void_p),
    "pcap_dump_fopen": (c_void_p, c_void_p, c_void_p),
    "pcap_dump_flush": (c_int, c_void_p),
    "pcap_dump_close": (None, c_void_p),
    "pcap_stats": (c_int, c_void_p, c_void_p),
    "pcap_geterr": (c_char_p, c_void_p),
    "pcap_statustostr": (c_char_p, c_int),
    "pcap_close": (None, c_void_p),
    "fdopen": (c_void_p, c_int, c_char_p),
    "setvbuf": (c_int, c_void_p, c_void_p, c_int, c_size_t),
}


@cache
def _libpcap() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(ctypes.util.find_library("pcap") or "libpcap.so.1")
    except OSError:
        raise EpitopeError("capturing needs libpcap: install your system's package, such as libpcap0.8") from None
    for name, (result, *arguments) in PROTOTYPES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


class Interface(ExitStack):
    """Capture starts at once. `pump` writes it to a pipe, whose other end is `stream`."""

    def __init__(self, name: str, capture_filter: str = "") -> None:
        super().__init__()
        self.name, self._pcap = name, _libpcap()
        self.dropped = 0  # by the kernel, for want of room, and by the interface
        self._last_dropped = 0
        message = ctypes.create_string_buffer(MESSAGE_BYTES)
        self._handle = self._pcap.pcap_create(os.fsencode(name), message)
        if not self._handle:
            raise EpitopeError(f"{name}: {message.value.decode(errors='replace')}")
        with ExitStack() as undo:
            undo.callback(self._pcap.pcap_close, self._handle)
            self._activate()
            self._set_filter(capture_filter)
            self._check(self._pcap.pcap_setnonblock(self._handle, 1, message))
            self.push(undo.pop_all())
        self.stream, self._sink = os.pipe()
        with suppress(OSError, AttributeError):  # a smaller pipe is only slower
            fcntl.fcntl(self._sink, fcntl.F_SETPIPE_SZ, PIPE_BYTES)

    def _activate(self) -> None:
        options = {"snaplen": SNAP_BYTES, "promisc": 1, "timeout": DELIVERY_MILLIS, "buffer_size": RING_BYTES}
        for option, value in options.items():
            getattr(self._pcap, f"pcap_set_{option}")(self._handle, value)
        status = self._pcap.pcap_activate(self._handle)
        if status == NO_PERMISSION:
            raise EpitopeError(f"{self.name}: capturing needs root, or the CAP_NET_RAW capability")
        self._check(status)

    def _set_filter(self, text: str) -> None:
        if text:
            program = (c_void_p * 2)()  # a struct bpf_program
            status = self._pcap.pcap_compile(self._handle, program, os.fsencode(text), 1, UNKNOWN_NETMASK)
            self._check(status, f"filter {text}: ")
            status = self._pcap.pcap_setfilter(self._handle, program)
            self._pcap.pcap_freecode(program)
            self._check(status)

    def _check(self, status: int, what: str = "") -> int:
        if status < 0:
            cause = self._pcap.pcap_geterr(self._handle) or self._pcap.pcap_statustostr(status)
            raise EpitopeError(f"{self.name}: {what}{cause.decode(errors='replace')}")
        return status

    def pump(self, stopping: Event) -> None:
        """Until `stopping` is set, or the interface is gone. Then the stream ends."""
        pcap, buffer = self._pcap, ctypes.create_string_buffer(PIPE_BYTES // 4)
        file = pcap.fdopen(self._sink, b"wb")
        pcap.setvbuf(file, buffer, 0, len(buffer))
        if not (writer := pcap.pcap_dump_fopen(self._handle, file)):
            os.close(self._sink)
            self._check(-1)
        ready, write = select.poll(), ctypes.cast(pcap.pcap_dump, c_void_p)
        ready.register(pcap.pcap_get_selectable_fd(self._handle), select.POLLIN)
        try:
            rounds_left = 3  # after the stop, for what the kernel has not yet handed over
            while rounds_left:
                rounds_left -= stopping.is_set()
                ready.poll(DELIVERY_MILLIS)
                self._check(pcap.pcap_dispatch(self._handle, PACKETS_AT_ONCE, write, writer))
                if pcap.pcap_dump_flush(writer):  # nobody reads
                    return
                self._count_drops()
        finally:
            pcap.pcap_dump_close(writer)

    def _count_drops(self) -> None:
        stats = (c_uint * 3)()  # a struct pcap_stat, whose counts wrap
        if self._pcap.pcap_stats(self._handle, stats) == 0:
            self.dropped += (stats[1] + stats[2] - self._last_dropped) % 2**32
            self._last_dropped = stats[1] + stats[2]
