"""DNS questions, in the letter case that they were sent in."""

from collections.abc import Iterable, Iterator

from epitope.protocols.dns import HEADER, LONGEST_NAME, POINTER
from epitope.rules.apps.parser import Buffers, Message, Parser
from epitope.rules.buffers import EARLY

MOST_QUESTIONS = 16


def _name(data: bytes, at: int) -> tuple[bytes, int]:
    labels, end = [], 0
    for _ in range(LONGEST_NAME):
        size = data[at]
        if not size:
            break
        if size >= POINTER:
            end, at = end or at + 2, (size - POINTER) << 8 | data[at + 1]
        else:
            labels.append(data[at + 1 : at + 1 + size])
            at += 1 + size
    return b".".join(labels), end or at + 1


class Dns(Parser):
    def datagram(self, side: int, data: bytes) -> Iterable[Message]:
        if len(data) < HEADER:
            return ()
        names, at = [], HEADER
        try:
            for _ in range(0 if side else min(data[4] << 8 | data[5], MOST_QUESTIONS)):
                name, at = _name(data, at)
                names.append(name)
                at += 4
        except IndexError:
            return ()
        buffers: Buffers = {"dns.query": names, "dns.opcode": [b"%d" % (data[2] >> 3 & 15)], "payload": [data]}
        return ((("dns", side, EARLY), buffers),)

    def feed(self, side: int, data: bytes) -> Iterator[Message]:
        data, at = self.rest[side] + data, 0
        while (end := at + 2 + int.from_bytes(data[at : at + 2])) <= len(data):
            yield from self.datagram(side, data[at + 2 : end])
            at = end
        self.rest[side] = data[at:]
