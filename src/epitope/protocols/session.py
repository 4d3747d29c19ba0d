"""What the parsers remember about one flow."""

from enum import IntEnum

from epitope.capture.packets import ADDRESS
from epitope.kernels.jit import Record, kernel, record

WAIT, AGAIN = 0, -1  # a parser needs more bytes; or it changed state without consuming any
LONGEST_USER = 64


class App(IntEnum):
    UNKNOWN = 0
    HTTP = 1
    DNS = 2
    TLS = 3
    QUIC = 4
    SSH = 5
    FTP = 6
    SMTP = 7
    TELNET = 8
    DHCP = 9
    NTP = 10
    SMB = 11
    RDP = 12
    MDNS = 13
    STUN = 14
    DTLS = 15
    BITTORRENT = 16


ENDS = record(flow_id="i8", src=ADDRESS, dest=ADDRESS, src_port="u2", dest_port="u2", proto="u2")

STREAM = record(
    next="i8",  # the sequence number expected
    acked="i8",  # the peer's latest acknowledgement, or -1
    skip="i8",  # bytes that the parser does not want
    mark="i8",  # the parser's own
    partial="i4",  # buffers, or 0: an unfinished message, and segments that came early
    early="i4",
    scanned="i4",  # how much of the unfinished message was searched already
    tries="u1",  # at recognising the protocol
    parser="u1",
    phase="u1",
    started="?",
    hunting="?",  # a message may start at any segment, since the stream's start was missed
    opaque="?",  # unrecognised until the next turn
    done="?",
)

SESSION = record(
    streams=(STREAM, 2),
    ends=ENDS,
    app="u1",
    client="u1",  # the direction that speaks as the client; 1 if the flow table guessed wrongly
    speaker="u1",
    login="u1",  # the service whose login awaits its result, or 0
    user_length="u1",
    kinds_seen="u2",
    http_requests="i4",
    dns_queries="i4",
    turns="i4",
    notes=("i8", 5),  # each parser names its own
    secret_tag="i8",
    user=("u1", LONGEST_USER),
)


@kernel
def turn(turned: Record, ends: Record) -> None:
    """Give `turned` the addresses and ports of `ends`, the other way round."""
    turned.src_port, turned.dest_port = ends.dest_port, ends.src_port
    for word in range(2):
        turned.src[word], turned.dest[word] = ends.dest[word], ends.src[word]


@kernel
def hand_over(stream: Record, parser: App) -> int:
    stream.parser, stream.phase, stream.scanned, stream.mark = parser.value, 0, 0, 0
    return AGAIN


@kernel
def stop_parsing(stream: Record) -> int:
    stream.done = True
    return WAIT
