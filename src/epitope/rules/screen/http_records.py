"""The memory of the HTTP reader, and the messages that it makes."""

from epitope.kernels.jit import record
from epitope.protocols.outbox import LONGEST_MESSAGE
from epitope.rules.screen.chains import CHAIN, STORE
from epitope.rules.screen.records import CHUNK_BYTES, LONGEST_PAYLOAD, VIEW

LONGEST_HEAD, LONGEST_BODY, LONGEST_PATH = 2 * LONGEST_MESSAGE, 100 * 1024, 1024

# A message's spans, in order: where each buffer starts and ends. Names with no dot are not for rules.
_PARTS = (
    *("payload", "http.start", "http.header", "http.header.raw", "http.header_names", "http.protocol"),
    *("http.request_line", "http.method", "http.uri", "http.uri.raw", "http.host", "http.host.raw"),
    *("http.response_line", "http.stat_code", "http.stat_msg", "lines", "body", "path"),
)
RAW, START, HEADER, RAW_HEADER, HEADER_NAMES, PROTOCOL = range(6)
REQUEST_LINE, METHOD, URI, RAW_URI, HOST, RAW_HOST = range(6, 12)
RESPONSE_LINE, STATUS, STATUS_TEXT, LINES, BODY, PATH = range(12, 18)
_HEADERS = {
    b"cookie": "http.cookie",
    b"host": "host",
    b"content-length": "http.content_len",
    b"content-type": "http.content_type",
    b"transfer-encoding": "transfer",
    b"content-encoding": "coding",
    b"content-disposition": "disposition",
    b"connection": "http.connection",
    b"user-agent": "http.user_agent",
    b"referer": "http.referer",
    b"accept": "http.accept",
    b"accept-encoding": "http.accept_enc",
    b"accept-language": "http.accept_lang",
    b"server": "http.server",
    b"location": "http.location",
}
COOKIE, HOST_HEADER, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER, CODING, DISPOSITION = range(len(_PARTS), len(_PARTS) + 7)
HEADERS = tuple(_HEADERS)
SPAN_NAMES = (*_PARTS, *_HEADERS.values())
SPANS = len(SPAN_NAMES)

# Messages are taken once there are this many, or this many bytes. The spare room is more than one chunk can fill.
MESSAGE_ROOM, SPARE_MESSAGES, BYTE_ROOM, SPARE_BYTES = 1024, 1 << 17, 1 << 20, 16 << 20
_MESSAGES = MESSAGE_ROOM + SPARE_MESSAGES

LINE = record(name="i4", name_end="i4", value="i4", value_end="i4", next="i4", last="i4")  # `last` is -1 in a repeat
SIDE = record(left="i8", rest=CHAIN, head=CHAIN, body=CHAIN, path=CHAIN, state="u1", is_lost="?")
EXCHANGE = record(sides=(SIDE, 2), requests=CHAIN, started="?", is_tunnel="?")
READER = record(
    count="i8",
    used="i8",
    most_blocks="i8",
    heads_too_long="i8",
    bodies_cut="i8",
    cut_for_memory="i8",
    blank=EXCHANGE,
    store=STORE,
    joined=("u1", LONGEST_MESSAGE + CHUNK_BYTES + LONGEST_PAYLOAD),
    saved=("u1", LONGEST_HEAD),
    unfolded=("u1", LONGEST_HEAD),
    lines=(LINE, LONGEST_HEAD // 2 + 1),
    views=(VIEW, _MESSAGES),  # each has the header of the view that completed it, and the bytes worth searching
    causes=("i4", _MESSAGES),
    spans=("i4", (_MESSAGES, SPANS, 2)),  # from its view's `at`; a buffer that it lacks starts at -1
    data=("u1", BYTE_ROOM + SPARE_BYTES),
)
