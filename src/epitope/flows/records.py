"""The flow table's memory. Fields of length two are per direction: to the server, then to the client."""

from enum import IntEnum

from epitope.kernels.jit import record
from epitope.protocols.segments import POOL
from epitope.protocols.session import ENDS

SHARDS = 16
LEAD, PLACES = 6, 16  # packets of look-ahead, and room for twice as many
WHEEL_SECONDS = 4096  # more than the longest timeout
SLICE_SECONDS = 3
FIRST_PACKETS = 8
PREFIX_BYTES = 16
COUNTED_FLAGS = ("fin", "syn", "rst", "psh", "ack", "urg")  # in the order of their bits
FLOW_ROOM, SLICE_ROOM = 1 << 15, 1 << 17


class State(IntEnum):
    UNANSWERED = 0
    REJECTED = 1
    HALF_OPEN = 2
    ESTABLISHED = 3
    CLOSED = 4
    RESET = 5
    UNSOLICITED = 6


class Ending(IntEnum):
    IDLE = 0
    CLOSED = 1
    ACTIVE = 2
    REUSED = 3
    EVICTED = 4


TALLY = record(start="i8", quiet_before="i8", pkts=("i8", 2), bytes=("i8", 2), payload=("i8", 2), data_pkts=("i8", 2))

# Stretches of time, in seconds. `scatter` is the sum of squared differences from the mean.
SPELLS = record(count="u4", mean="f4", scatter="f4", min="f4", max="f4")

# What only the feature views need. Each field becomes a column; those that every packet touches come first.
DETAIL = record(
    any_gap_squares="f8",
    any_gap_min="f4",
    any_gap_max="f4",
    option_bytes=("u4", 2),
    least_options="u4",
    pauses="u4",
    resent=("u4", 2),
    bulk_bytes=("i8", 2),
    bulk_pkts=("u4", 2),
    bulk_seconds=("f4", 2),
    bulks=("u4", 2),
    ece="u4",
    cwr="u4",
    syn_to_synack="f4",
    synack_to_ack="f4",
    initial_seq=("u4", 2),
    active=SPELLS,
    idle=SPELLS,
)

# Payload packets in a row from one side. Its bytes and seconds are those not yet counted as a bulk.
RUN = record(pkts="u1", side="u1", bytes="u4", seconds="f4")

FLOW = record(
    ends=ENDS,
    chain="i4",  # the next flow with the same hash, or the next free slot
    bucket="i4",
    touched="i8",
    born="i8",
    due="i8",
    slice_due="i8",  # 0 while no slice is open
    timer_before="i4",
    timer_after="i4",
    start="i8",
    end="i8",
    pkts=("i8", 2),
    bytes=("i8", 2),
    payload=("i8", 2),
    data_pkts=("i8", 2),
    last_at=("i8", 2),
    size_squares=("f8", 2),
    gap_sum=("f8", 2),
    gap_squares=("f8", 2),
    gap_min=("f4", 2),
    gap_max=("f4", 2),
    size_min=("i4", 2),
    size_max=("i4", 2),
    flag_counts=("u4", (2, len(COUNTED_FLAGS))),
    flags=("u1", 2),
    ttl=("u1", 2),
    window=("u2", 2),
    tcp_options="u1",
    icmp_type="u1",
    icmp_code="u1",
    prefix_length="u1",
    vlan="u2",
    app="u1",
    state="u1",
    ending="u1",
    has_session="?",
    parsed="?",  # its payloads are of no further interest
    window_shut="?",
    continued="?",
    slices="i4",
    http_requests="i4",
    dns_queries="i4",
    run=RUN,
    next_seq=("u4", 2),
    last_data_at="i8",
    detail=DETAIL,
    active_since="i8",
    first_seq=("i8", 2),
    before_slice=TALLY,
    first_sizes=("i4", FIRST_PACKETS),
    first_gaps=("f4", FIRST_PACKETS),
    prefix=("u1", PREFIX_BYTES),
    src_mac="i8",
    dest_mac="i8",
    number="i8",
)

SLICE = record(
    ends=ENDS,
    number="i8",
    flow_start="i8",
    end="i8",
    tally=TALLY,
    index="i4",
    flags=("u1", 2),
    app="u1",
    state="u1",
    icmp_type="u1",
    last="?",
    stalled="?",
)

# Which flow a packet joined. `slot` is unique among live flows, and 0 for a packet that joined none.
PLACEMENT = record(flow_id="i8", slot="i4", side="u1", client="u1", app="u1", continued="?")

SHARD = record(
    cursor="i8", live="i8", used="i8", free="i8", evicted="i8", evicting="?", wheel=("i4", WHEEL_SECONDS), pool=POOL
)

WORKER = record(
    key="i8",
    first_shard="i8",
    end_shard="i8",
    tick="i8",
    tcp_idle="i8",
    other_idle="i8",
    active="i8",
    wants_slices="?",
    flow_count="i8",
    slice_count="i8",
    places=("i8", PLACES),
    blank=FLOW,
    flows=(FLOW, FLOW_ROOM),
    slices=(SLICE, SLICE_ROOM),
)
