"""Where parsers put their messages: a row of numbers, then a fixed number of text fields for each kind."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from epitope.kernels.jit import Bytes, Record, Records, kernel, record
from epitope.kernels.octets import LF, copy
from epitope.kernels.text import put, put_escaped
from epitope.protocols.session import ENDS, turn

LONGEST_FIELD = 1024
LONGEST_MESSAGE = 32768  # the most of a stream that a parser sees at once
MOST_LIST_ITEMS = 512
# Half of each is kept free, which is more than any one packet can produce.
MESSAGE_ROOM, TEXT_ROOM, BLOB_ROOM = 1 << 18, 32 << 20, 16 << 20


class Kind(IntEnum):
    DNS = 0
    DNS_ANSWER = 1
    HTTP = 2
    HTTP_RESPONSE = 3
    TLS = 4
    TLS_SERVER = 5
    CERTIFICATE = 6
    SSH = 7
    SSH_SERVER = 8
    LOGIN = 9
    ARP = 10
    DHCP = 11
    ECHO = 12
    QUIC_INITIAL = 13


MESSAGE = record(
    ends=ENDS, micros="i8", number="i8", values=("i8", 4), line="i4", blob_at="i4", blob_end="i4", kind="u1", first="?"
)

OUTBOX = record(
    key="i8",
    micros="i8",  # of the packet being parsed
    number="i8",
    count="i8",
    lines="i8",
    text_end="i8",
    blob_end="i8",
    items=("i8", MOST_LIST_ITEMS),
    scratch=("u1", LONGEST_MESSAGE),
    messages=(MESSAGE, MESSAGE_ROOM),
    text=("u1", TEXT_ROOM),
    blobs=("u1", BLOB_ROOM),  # bytes that a library has to finish: certificates, QUIC packets, replies to logins
)


class Mail(NamedTuple):
    messages: Records
    text: Bytes
    blobs: bytes


def take_mail(outboxes: Records) -> Mail:
    """Empty an outbox."""
    out = outboxes[0]
    messages = out["messages"][: out["count"]].view(np.uint8).copy().view(MESSAGE)
    mail = Mail(messages, out["text"][: out["text_end"]].copy(), out["blobs"][: out["blob_end"]].tobytes())
    out["count"] = out["lines"] = out["text_end"] = out["blob_end"] = 0
    return mail


@kernel
def is_crowded(out: Record) -> bool:
    return out.count > MESSAGE_ROOM // 2 or out.text_end > TEXT_ROOM // 2 or out.blob_end > BLOB_ROOM // 2


@kernel
def emit(out: Record, session: Record, kind: Kind, values: tuple[int, int, int, int]) -> None:
    message, ends = out.messages[out.count], session.ends
    out.count += 1
    message.ends = ends
    if session.client:
        turn(message.ends, ends)
    message.micros, message.number, message.kind, message.line = out.micros, out.number, kind.value, out.lines
    message.blob_at = message.blob_end = 0
    for index in range(4):
        message.values[index] = values[index]
    message.first = not session.kinds_seen >> kind.value & 1
    session.kinds_seen |= 1 << kind.value


@kernel
def end_field(out: Record, at: int) -> None:
    out.text_end = put(out.text, at, LF)
    out.lines += 1


@kernel
def add_field(out: Record, data: Bytes, fold_case: bool) -> None:
    end_field(out, put_escaped(out.text, out.text_end, data[:LONGEST_FIELD], fold_case))


@kernel
def attach(out: Record, data: Bytes) -> None:
    message = out.messages[out.count - 1]
    copy(out.blobs, out.blob_end, data)
    message.blob_at, message.blob_end = out.blob_end, out.blob_end + len(data)
    out.blob_end += len(data)
