"""The screen's first pass: packets, placed in their flows, become views."""

from epitope.capture.packets import ACK, ARP, ICMP, ICMPV6, RST, SCTP, SYN, TCP, UDP, Outcome
from epitope.kernels.jit import Bytes, Record, Records, entry_kernel, kernel
from epitope.kernels.octets import be16, be32, be64, u8
from epitope.kernels.text import IPV4_PREFIX
from epitope.protocols.dns import PORT as DNS_PORT
from epitope.protocols.session import App
from epitope.rules.screen import records as r
from epitope.rules.screen.chunks import append, cut, drain, new_view, receive
from epitope.rules.screen.fields import ip_header_size, read_ip, read_transport, transport_size

SWEEP_SECONDS = 30  # a stream that is quiet for this long is inspected as it stands
FLOWING = (TCP, UDP, ICMP, ICMPV6, SCTP, 50)  # rules take each packet of any other protocol by itself; 50 is ESP


@kernel
def _is_crowded(screen: Record) -> bool:
    return screen.view_count > r.VIEW_ROOM - r.SPARE_VIEWS or screen.used > r.BYTE_ROOM - r.SPARE_BYTES


@kernel
def _flush(screen: Record, watch: Record, slot: int, is_over: bool) -> None:
    for side in (watch.client + 0, 1 - watch.client):
        drain(screen, watch, slot, side, True)
        cut(screen, watch, slot, side, screen.data[:0], 0)
    if is_over:
        first, second = watch.halves[0], watch.halves[1]
        if watch.ends.proto == TCP and not (first.closed and second.closed) and not (first.flags | second.flags) & RST:
            for side in range(2):
                new_view(screen, watch, slot, side, r.LEFT_OPEN)
        screen.views[new_view(screen, watch, slot, watch.client + 0, 0)].news = r.FLOW_OVER


@kernel
def _sweep(screen: Record, watches: Records, touched: Records) -> bool:
    """Returns False if the views must be taken first."""
    while screen.cursor <= screen.highest_slot:
        slot = screen.cursor
        quiet = screen.tick - touched[slot] + 1
        is_over = quiet > screen.idle
        if touched[slot] and (is_over or SWEEP_SECONDS < quiet <= SWEEP_SECONDS + screen.tick - screen.swept):
            if _is_crowded(screen):
                return False
            _flush(screen, watches[slot], slot, is_over)
            touched[slot] *= not is_over
        screen.cursor += 1
    screen.cursor, screen.swept = 0, screen.tick
    return True


@kernel
def _begin(screen: Record, watches: Records, slot: int, side: int, packet: Record) -> None:
    watches[slot] = screen.blank
    watch = watches[slot]
    ends = watch.ends
    for word in range(2):
        ends.src[word] = packet.dest[word] if side else packet.src[word]
        ends.dest[word] = packet.src[word] if side else packet.dest[word]
        watch.halves[word].acked = -1
    if packet.proto not in (ICMP, ICMPV6):
        ends.src_port = packet.dest_port if side else packet.src_port
        ends.dest_port = packet.src_port if side else packet.dest_port
    ends.proto, watch.start = packet.proto, packet.micros
    screen.highest_slot = max(screen.highest_slot, slot)


@kernel
def _follow(watch: Record, side: int, packet: Record, placement: Record) -> int:
    """Note what a packet says about its flow. Returns the traits that this gives its view."""
    half, other, traits = watch.halves[side], watch.halves[1 - side], r.FOR_PACKET_RULES
    watch.ends.flow_id, watch.client = placement.flow_id, placement.client
    watch.micros, watch.number = packet.micros, packet.number
    if packet.proto != TCP or (other.spoke and packet.flags & ACK):
        watch.known_app = watch.app
    half.spoke |= packet.wire_end > packet.at
    has_failed = half.spoke and (other.spoke or packet.proto != TCP)
    is_stray = placement.app == App.DNS.value and packet.src_port != DNS_PORT != packet.dest_port
    app = 0 if is_stray else placement.app + 0
    watch.app = app if app or not has_failed else r.FAILED
    if packet.proto != TCP:
        watch.known_app, watch.established = watch.app, other.seen
    else:  # from the packet after the handshake's end, or after the first of a stream picked up in its middle
        watch.established = watch.opened
        is_in_turn = other.flags & SYN != 0 or not half.flags & SYN or half.flags & ACK != 0
        watch.opened |= is_in_turn and packet.flags & (SYN | ACK | RST) == ACK
    traits |= 0 if half.seen else r.FIRST_THIS_WAY
    traits |= r.APP_JUST_KNOWN if watch.known_app and half.spoke and not half.app_told else 0
    half.seen, half.flags = packet.proto in FLOWING, half.flags | packet.flags
    half.app_told |= traits & r.APP_JUST_KNOWN != 0
    return traits


@kernel
def _add_bytes(screen: Record, view: Record, ip: Bytes, transport: Bytes, payload: Bytes) -> None:
    if screen.keeps_headers:
        append(screen, view, ip)
        view.transport_at = screen.used
        append(screen, view, transport)
        view.at = screen.used
    append(screen, view, payload[: r.LONGEST_PAYLOAD])
    view.traits |= r.HAS_PAYLOAD if len(payload) else 0


@kernel
def _view_carrier(screen: Record, watches: Records, packet: Record, placement: Record, ip: Bytes, traits: int) -> None:
    """A packet that has no flow of its own: a fragment, or the outside of a tunnel. Slot 0 stands in."""
    size = ip_header_size(ip)
    if not 20 <= size <= len(ip):
        return
    watches[0] = screen.blank
    watch, is_v4 = watches[0], u8(ip, 0) >> 4 == 4
    ends = watch.ends
    ends.flow_id, ends.proto = placement.flow_id, u8(ip, 9 if is_v4 else 6)
    ends.src[0], ends.src[1] = (0, IPV4_PREFIX | be32(ip, 12)) if is_v4 else (be64(ip, 8), be64(ip, 16))
    ends.dest[0], ends.dest[1] = (0, IPV4_PREFIX | be32(ip, 16)) if is_v4 else (be64(ip, 24), be64(ip, 32))
    is_tunnel = packet.outcome == Outcome.DECODED.value
    end = size + 8 if is_tunnel and ends.proto == UDP and size + 8 <= len(ip) else size
    if end > size:
        ends.src_port, ends.dest_port = be16(ip, size), be16(ip, size + 2)
    watch.start = watch.micros = packet.micros
    watch.number = packet.number
    traits |= r.FIRST_THIS_WAY if is_tunnel and ends.proto not in FLOWING else 0
    view = screen.views[new_view(screen, watch, 0, 0, traits)]
    read_ip(view.fields, ip, False)
    _add_bytes(screen, view, ip[:size], ip[size:end], ip[end : len(ip) if is_tunnel else end])


@kernel
def _view_packet(screen: Record, watch: Record, packet: Record, placement: Record, ip: Bytes, data: Bytes) -> None:
    slot, side, payload = placement.slot + 0, placement.side + 0, data[packet.at : packet.end]
    traits, hidden = _follow(watch, side, packet, placement), watch.encrypted
    if packet.proto != TCP or not receive(screen, watch, slot, side, packet, payload[: r.LONGEST_PAYLOAD]):
        traits |= r.FOR_STREAM_RULES
    view = screen.views[new_view(screen, watch, slot, side, traits)]
    view.app = watch.known_app
    is_dns = packet.proto == UDP and watch.app == App.DNS.value
    view.news = r.TO_PARSE if is_dns and screen.dns_sides >> (side ^ watch.client) & 1 else 0
    is_whole = packet.frames > 1
    transport = data[max(packet.at - transport_size(packet), 0) : packet.at]
    read_ip(view.fields, ip, is_whole)
    read_transport(view.fields, packet, transport)
    if hidden:
        view.fields[r.Field.PAYLOAD_SIZE.value] = -1
    size = ip_header_size(ip)
    if size == 40 and not is_whole:  # with its extension headers
        size = max(len(ip) - len(payload) - len(transport), size)
    _add_bytes(screen, view, ip[:size], transport, payload[:0] if hidden else payload)


@entry_kernel
def make_views(
    screens: Records,
    watches: Records,
    touched: Records,
    packets: Records,
    placements: Records,
    frames: Records,
    data: Bytes,
) -> int:
    """Returns how many packets were done before the views had to be taken."""
    screen = screens[0]
    for index in range(len(packets)):
        packet, placement = packets[index], placements[index]
        screen.tick = max(screen.tick, packet.tick)
        if (screen.tick >= screen.swept + SWEEP_SECONDS and not _sweep(screen, watches, touched)) or _is_crowded(
            screen
        ):
            return index
        slot = placement.slot + 0
        if slot and touched[slot] and watches[slot].ends.flow_id != placement.flow_id and not placement.continued:
            _flush(screen, watches[slot], slot, True)
            touched[slot] = 0
        if packet.frame < 0 or packet.proto == ARP or packet.outcome > Outcome.AWAITING_FRAGMENTS.value:
            continue
        frame = frames[packet.frame]
        whole = data[frame.at : packet.end if slot and packet.frames == 1 else frame.at + frame.held]
        if not slot:
            _view_carrier(screen, watches, packet, placement, whole[frame.ip_at :], r.FOR_PACKET_RULES)
            continue
        if not touched[slot]:
            _begin(screen, watches, slot, placement.side + 0, packet)
        touched[slot] = screen.tick + 1
        if frame.outer_ip_at != frame.ip_at:
            first = 0 if watches[slot].halves[placement.side].seen else r.FIRST_THIS_WAY
            traits = r.FOR_PACKET_RULES | r.FOR_STREAM_RULES | first
            _view_carrier(screen, watches, packet, placement, whole[frame.outer_ip_at :], traits)
        _view_packet(screen, watches[slot], packet, placement, whole[frame.ip_at :], data)
    return len(packets)
