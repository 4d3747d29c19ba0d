"""TCP streams as chunks. A chunk is cut when enough has gathered, at a hole or the end, and, in a known protocol, when
the other side answers. Nothing is cut once TLS or SSH has begun to encrypt.
"""

from epitope.capture.packets import ACK, FIN, RST, SYN, TCP
from epitope.kernels.jit import Bytes, Record, kernel
from epitope.kernels.octets import LF, copy, u8
from epitope.protocols.segments import hold, next_early, past
from epitope.protocols.session import App, turn
from epitope.protocols.ssh import NEWKEYS
from epitope.rules.screen import records as r
from epitope.rules.screen.records import Field

APPLICATION_DATA = 23


@kernel
def new_view(screen: Record, watch: Record, slot: int, side: int, traits: int) -> int:
    """A view from one side of a flow, with no bytes yet. Returns its index."""
    view, flow = screen.views[screen.view_count], watch.ends
    screen.view_count += 1
    view.ends = flow
    fields = view.fields
    if side:
        turn(view.ends, flow)
    view.micros, view.number, view.slot, view.app, view.news = watch.micros, watch.number, slot, watch.app, 0
    view.ip_at = view.transport_at = view.at = view.end = screen.used
    view.traits = traits | (r.TO_CLIENT if side != watch.client else 0) | (r.ESTABLISHED if watch.established else 0)
    for field in range(r.FIELDS):
        fields[field] = -1
    fields[Field.PROTO.value], fields[Field.AGE.value] = flow.proto, (watch.micros - watch.start) // 1_000_000
    fields[Field.SAME_IP.value] = flow.src[0] == flow.dest[0] and flow.src[1] == flow.dest[1]
    if flow.proto == TCP:  # a SYN and a FIN each count as a byte
        client, server = watch.halves[watch.client], watch.halves[1 - watch.client]
        fields[Field.CLIENT_BYTES.value] = client.size + client.seen + client.closed
        fields[Field.SERVER_BYTES.value] = server.size + server.seen + server.closed
    return screen.view_count - 1


@kernel
def append(screen: Record, view: Record, data: Bytes) -> None:
    copy(screen.data, screen.used, data)
    view.end = screen.used = screen.used + len(data)


@kernel
def is_parsed(screen: Record, app: int) -> bool:
    return screen.parsed_apps >> app & 1 != 0


@kernel
def cut(screen: Record, watch: Record, slot: int, side: int, more: Bytes, news: int) -> None:
    """Make a chunk of what has gathered, and `more`."""
    half, parsed = watch.halves[side], is_parsed(screen, watch.app)
    if not half.pending and not len(more) and not (news and parsed):
        return
    view = screen.views[new_view(screen, watch, slot, side, r.ESTABLISHED)]
    append(screen, view, screen.pending[half.pending][: half.pending_size])
    append(screen, view, more)
    view.traits |= r.IS_CHUNK | r.FOR_STREAM_RULES | r.HAS_PAYLOAD if view.end > view.at else 0
    view.news = r.TO_PARSE | news | (r.AFTER_GAP if half.after_gap else 0) if parsed else 0
    if half.pending:
        screen.next_free[half.pending], screen.free = screen.free, half.pending
    half.pending, half.pending_size, half.after_gap = 0, 0, False


@kernel
def _take_buffer(screen: Record) -> int:
    index = screen.free
    if index:
        screen.free = screen.next_free[index]
    elif screen.taken < r.PENDING_BUFFERS:
        index = screen.taken = screen.taken + 1
    else:
        screen.exhausted += 1
    return index


@kernel
def _follow_records(watch: Record, half: Record, data: Bytes) -> None:
    """Walk TLS records or SSH packets, to see where encryption starts."""
    is_ssh, at = watch.app == App.SSH.value, 0
    while at < len(data) and not half.ciphered:
        if half.record_left:
            step = min(half.record_left, len(data) - at)
            half.record_left, at = half.record_left - step, at + step
            continue
        byte, at = u8(data, at), at + 1
        if half.in_banner or (is_ssh and not half.framed and byte):  # a packet's length starts with a zero
            half.in_banner = byte != LF
        elif is_ssh or half.framed or 20 <= byte <= 24:
            half.header, half.framed = half.header << 8 & 0xFFFFFFFFFFFF | byte, half.framed + 1
        if half.framed == (6 if is_ssh else 5):
            half.ciphered = byte == NEWKEYS if is_ssh else half.header >> 24 & 0xFFFF == APPLICATION_DATA << 8 | 3
            half.record_left, half.framed = max((half.header >> 16) - 2, 0) if is_ssh else half.header & 0xFFFF, 0


@kernel
def _deliver(screen: Record, watch: Record, slot: int, side: int, data: Bytes) -> None:
    half, none = watch.halves[side], data[:0]
    half.next, half.size = half.next + len(data), half.size + len(data)
    if not len(data) or watch.encrypted:
        return
    if 0 < watch.app < r.FAILED:
        cut(screen, watch, slot, 1 - side, none, 0)
    if watch.app in (App.TLS.value, App.SSH.value):
        _follow_records(watch, half, data)
        watch.encrypted = watch.halves[0].ciphered and watch.halves[1].ciphered
    if half.size >= r.STREAM_DEPTH:
        half.done = True
        screen.too_deep += 1
    gathers = half.pending_size + len(data) < r.CHUNK_BYTES and not half.done and not watch.encrypted
    if gathers and not half.pending:
        half.pending = _take_buffer(screen)
    if gathers and half.pending:
        copy(screen.pending[half.pending], half.pending_size, data)
        half.pending_size += len(data)
    else:
        cut(screen, watch, slot, side, data, r.SIDE_CLOSED if half.done else 0)


@kernel
def _jump(screen: Record, watch: Record, slot: int, side: int, missing: int) -> None:
    half = watch.halves[side]
    cut(screen, watch, slot, side, screen.data[:0], 0)
    half.next, half.size, half.after_gap = half.next + missing, half.size + missing, True
    half.record_left, half.framed = max(half.record_left - missing, 0), 0


@kernel
def drain(screen: Record, watch: Record, slot: int, side: int, give_up: bool) -> None:
    half = watch.halves[side]
    while half.early:
        ready, missing = next_early(screen.pools[slot % r.EARLY_POOLS], half, give_up)
        if len(ready):
            _deliver(screen, watch, slot, side, ready)
        elif missing:
            _jump(screen, watch, slot, side, missing)
        else:
            break


@kernel
def _add_segment(screen: Record, watch: Record, slot: int, side: int, seq: int, size: int, data: Bytes) -> None:
    half = watch.halves[side]
    if past(seq + size, half.next) <= 0:
        return
    if half.early or past(seq, half.next) > 0:
        held = len(data) == size and hold(screen.pools[slot % r.EARLY_POOLS], half, seq, data)
        drain(screen, watch, slot, side, not held)
        if held:
            return
    if past(seq, half.next) > 0:
        _jump(screen, watch, slot, side, past(seq, half.next))
    _deliver(screen, watch, slot, side, data[past(half.next, seq) :])
    if past(seq + size, half.next) > 0:  # cut off by the snap length
        _jump(screen, watch, slot, side, past(seq + size, half.next))


@kernel
def receive(screen: Record, watch: Record, slot: int, side: int, packet: Record, data: Bytes) -> bool:
    """Returns whether the stream takes care of this packet's payload."""
    half, other = watch.halves[side], watch.halves[1 - side]
    if packet.flags & ACK:
        other.acked = packet.ack
        drain(screen, watch, slot, 1 - side, False)
    size, seq = packet.wire_end - packet.at, packet.seq + (1 if packet.flags & SYN else 0)
    if packet.flags & RST:
        return False
    if (not half.started and size) or (packet.flags & SYN and not half.size):
        half.started, half.next = True, seq
    taken = not half.done
    if size and taken:
        _add_segment(screen, watch, slot, side, seq, size, data)
    if packet.flags & FIN and not half.early and not half.closed:
        half.closed = True
        if 0 < watch.app < r.FAILED:
            cut(screen, watch, slot, 1 - side, data[:0], 0)
        cut(screen, watch, slot, side, data[:0], r.SIDE_CLOSED)
    return taken
