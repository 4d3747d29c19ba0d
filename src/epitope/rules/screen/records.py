"""The screen's memory, and what it hands on."""

from enum import IntEnum

from epitope.kernels.jit import record
from epitope.protocols.segments import POOL
from epitope.protocols.session import ENDS, App


class Field(IntEnum):
    """The numbers that a rule can test. One that a view lacks is -1."""

    PROTO = 0
    SAME_IP = 1
    AGE = 2
    CLIENT_BYTES = 3
    SERVER_BYTES = 4
    PAYLOAD_SIZE = 5
    REASSEMBLED = 6
    TTL = 7
    TOS = 8
    IP_ID = 9
    FRAGMENT_BITS = 10
    FRAGMENT_OFFSET = 11
    IP_OPTIONS = 12
    TCP_FLAGS = 13
    SEQ = 14
    ACK = 15
    WINDOW = 16
    MSS = 17
    ICMP_TYPE = 18
    ICMP_CODE = 19
    ICMP_ID = 20
    ICMP_SEQ = 21
    MTU = 22


FIELDS = len(Field)
FAILED = len(App)  # both ends have spoken, in no protocol that is known
_NAMED = (App.HTTP, App.DNS, App.TLS, App.QUIC, App.SSH, App.FTP, App.SMTP, App.DHCP, App.NTP, App.SMB, App.RDP)
APP_NUMBERS = {app.name.lower(): app.value for app in (*_NAMED, App.TELNET)} | {"failed": FAILED}

# A view's traits. The first six say which rules it is for.
FOR_PACKET_RULES, FOR_STREAM_RULES, IS_CHUNK, FIRST_THIS_WAY, APP_JUST_KNOWN = 1, 2, 4, 8, 16
LEFT_OPEN, TO_CLIENT, ESTABLISHED, HAS_PAYLOAD = 32, 64, 128, 256
IS_HEAD, HAS_BODY = 1, 2  # in place of those six, for an HTTP message
TRAITS = 512
# News for the protocol parsers.
TO_PARSE, AFTER_GAP, SIDE_CLOSED, FLOW_OVER, HAS_MESSAGES = 1, 2, 4, 8, 16

CHUNK_BYTES = 2560  # a stream is inspected whenever this much has gathered
STREAM_DEPTH = 1 << 20  # past this, packets are inspected one by one
PENDING_BUFFERS = 32768
EARLY_POOLS = 4
LONGEST_PAYLOAD = 1 << 18
VIEW_ROOM, BYTE_ROOM = 1 << 15, 8 << 20
SPARE_VIEWS, SPARE_BYTES = 1024, 1 << 20  # more than one packet can fill

VIEW = record(
    ends=ENDS,  # from its sender to its receiver
    micros="i8",
    number="i8",  # of the packet that gave rise to it
    slot="i4",
    ip_at="i4",  # its headers, if kept, lie just before its payload
    transport_at="i4",
    at="i4",
    end="i4",
    traits="u2",
    news="u1",
    app="u1",
    fields=("i8", FIELDS),
)

HALF = record(
    next="i8",  # as in the flow table's streams, which share the code for early segments
    acked="i8",
    skip="i8",
    early="i4",
    done="?",
    started="?",
    seen="?",
    app_told="?",
    spoke="?",
    after_gap="?",
    closed="?",
    framed="u1",  # bytes of a TLS record's or SSH packet's header that were read
    in_banner="?",
    ciphered="?",
    flags="u1",
    pending="i4",
    pending_size="i4",
    size="i8",
    header="i8",
    record_left="i8",
)

WATCH = record(
    halves=(HALF, 2),
    ends=ENDS,
    start="i8",
    micros="i8",
    number="i8",
    app="u1",
    known_app="u1",  # once the bytes that showed it are acknowledged
    client="u1",
    opened="?",
    established="?",
    encrypted="?",
)

SCREEN = record(
    tick="i8",
    swept="i8",  # the tick of the latest sweep for idle flows
    cursor="i8",  # of a sweep under way
    highest_slot="i8",
    idle="i8",
    parsed_apps="i8",  # a bit for each
    dns_sides="i8",  # whose datagrams are parsed
    keeps_headers="?",
    view_count="i8",
    used="i8",
    free="i8",
    taken="i8",
    exhausted="i8",
    too_deep="i8",
    blank=WATCH,
    pools=(POOL, EARLY_POOLS),
    next_free=("i4", PENDING_BUFFERS + 1),
    pending=("u1", (PENDING_BUFFERS + 1, CHUNK_BYTES)),
    views=(VIEW, VIEW_ROOM),
    data=("u1", BYTE_ROOM),
)

# The sieve's tables. An entry is one direction of one rule.
ENTRY = record(
    rule="i4",
    least_size="i4",
    first_test="i4",
    end_test="i4",
    first_needle="i4",
    end_needle="i4",
    sought="i4",  # the needle that holds its gram
    gram_at="i4",
    last_view="i8",
)
ANY_CASE = 0x20202020
GRAM, HASH_BITS, CHAIN_SHIFT = 4, 18, 3  # a hash has a byte of its own, and shares a chain with 7 others
LINK = record(gram="u4", next="i4")  # an entry's gram in lower case, and the next entry of its chain, plus one
TEST = record(field="i8", other="i8", mask="i8", low="i8", high="i8", negated="?")
NEEDLE = record(at="i4", size="i4", start="i4", end="i4", span="i2", nocase="?", negated="?")
BY_TRAITS, BY_PROTO, BY_APP, BY_SRC_PORT, BY_DEST_PORT = range(5)
