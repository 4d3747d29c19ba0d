"""The attachments of mail, decoded (RFC 5321, 2045)."""

import email
import re
from collections.abc import Iterable, Iterator

from epitope.rules.apps.parser import Message, Parser, Tools
from epitope.rules.apps.tls import Tls
from epitope.rules.buffers import LATE
from epitope.rules.model import TO_SERVER

_COMMAND = re.compile(rb"^(DATA|STARTTLS)[ \r]*\n", re.MULTILINE | re.IGNORECASE)
END, LONGEST_COMMAND = b"\r\n.\r\n", 16


def _mail(text: bytes) -> Iterator[Message]:
    try:
        parts = [part for part in email.message_from_bytes(text.replace(b"\n..", b"\n.")).walk() if part.get_filename()]
    except RecursionError:
        return
    contents = [content for part in parts if isinstance(content := part.get_payload(decode=True), bytes)]
    names = [str(part.get_filename()).encode(errors="replace") for part in parts]
    yield (("smtp", TO_SERVER, LATE), {"file.data": contents, "file.name": names, "payload": (text,)})


class Smtp(Parser):
    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self._in_mail = self._asked_for_tls = False

    def feed(self, side: int, data: bytes) -> Iterator[Message]:
        if side != TO_SERVER:
            self.successor = Tls(self.tools) if self._asked_for_tls and data.startswith(b"220") else None
            self._asked_for_tls = False
            return
        searched, data = max(len(self.rest[side]) - len(END), 0), self.rest[side] + data
        while True:
            if self._in_mail and (end := data.find(END, searched)) >= 0:
                yield from _mail(data[:end])
                self._in_mail, data = False, data[end + len(END) :]
            elif not self._in_mail and (command := _COMMAND.search(data)):
                self._in_mail, data, searched = command[1].upper() == b"DATA", data[command.end() :], 0
                self._asked_for_tls = not self._in_mail
            else:
                break
        self.rest[side] = data if self._in_mail else data[-LONGEST_COMMAND:]

    def interrupt(self, side: int) -> Iterable[Message]:
        if side != TO_SERVER:
            return ()
        text, self.rest[side], was_in_mail, self._in_mail = self.rest[side], b"", self._in_mail, False
        return _mail(text) if was_in_mail else ()
