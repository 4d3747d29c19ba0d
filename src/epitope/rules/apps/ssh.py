"""SSH banners, and the HASSH of each side's key exchange (RFC 4253)."""

import re
from collections.abc import Iterator

from epitope.protocols.ssh import HASSH_LISTS, KEXINIT, LARGEST_PACKET
from epitope.rules.apps.parser import Buffers, Message, Parser, Tools, fingerprint
from epitope.rules.buffers import EARLY, LATE

_BANNER = re.compile(rb"^SSH-([^-\r\n]*)-?([^\r\n]*)\r*\n", re.MULTILINE)
LISTS_AT = 22


class Ssh(Parser):
    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self._banners: list[Buffers] = [{}, {}]
        self._done = [False, False]

    def feed(self, side: int, data: bytes) -> Iterator[Message]:
        if self._done[side]:
            return
        data = self.rest[side] + data
        if not self._banners[side] and (banner := _BANNER.search(data)):
            self._banners[side] = {"ssh.proto": (banner[1],), "ssh.software": (banner[2],), "payload": (banner[0],)}
            yield (("ssh", side, EARLY), self._banners[side])
            data = data[banner.end() :]
        is_whole = bool(self._banners[side]) and len(data) >= max(4 + int.from_bytes(data[:4]), LISTS_AT)
        if is_whole and data[5] == KEXINIT:
            lists, at = [], LISTS_AT
            for _ in range(8):
                lists.append(data[at + 4 : at + 4 + int.from_bytes(data[at : at + 4])])
                at += 4 + len(lists[-1])
            text = b";".join(lists[index + (side if index else 0)] for index in HASSH_LISTS)
            hassh = fingerprint("ssh.hassh.server" if side else "ssh.hassh", text)
            yield (("ssh", side, LATE), self._banners[side] | hassh)
        self._done[side] = is_whole or len(data) > LARGEST_PACKET
        self.rest[side] = b"" if self._done[side] else data
