"""What each packet adds to its flow, and the state that a flow is in."""

from epitope.capture.packets import ACK, FIN, RST, SYN, TCP
from epitope.flows.detail import add_detail
from epitope.flows.records import COUNTED_FLAGS, FIRST_PACKETS, PREFIX_BYTES, State
from epitope.kernels.jit import Bytes, Record, hot_kernel, kernel
from epitope.kernels.octets import SPACE, is_capital, is_printable, u8

MASK = 0x2A
LONGEST_COMMAND = 8


@kernel
def _keep_prefix(flow: Record, payload: Bytes) -> None:
    """Any text may be a credential, so all is masked but an opening command word and lone printable bytes."""
    payload, command = payload[:PREFIX_BYTES], 0
    while command < len(payload) and is_capital(u8(payload, command)):
        command += 1
    if command > LONGEST_COMMAND or command == len(payload) or u8(payload, command) != SPACE:
        command = 0
    for at in range(len(payload)):
        byte = u8(payload, at)
        before = at > 0 and is_printable(u8(payload, at - 1))
        after = at + 1 == len(payload) or is_printable(u8(payload, at + 1))
        flow.prefix[at] = MASK if at >= command and is_printable(byte) and (before or after) else byte
    flow.prefix_length = len(payload)


@kernel
def _note_first_packet(flow: Record, side: int, packet: Record, size: int) -> None:
    flow.ttl[side], flow.window[side], flow.size_min[side] = packet.ttl, packet.window, size
    if side == 0:
        flow.tcp_options = packet.tcp_options


@hot_kernel
def add_packet(flow: Record, side: int, packet: Record, payload: Bytes) -> None:
    size, now = packet.wire_end - packet.at, packet.micros
    add_detail(flow, side, packet)
    if flow.pkts[side]:
        gap = max(now - flow.last_at[side], 0) * 1e-6
        flow.gap_sum[side] += gap
        flow.gap_squares[side] += gap * gap
        flow.gap_min[side] = min(flow.gap_min[side], gap) if flow.pkts[side] > 1 else gap
        flow.gap_max[side] = max(flow.gap_max[side], gap)
    else:
        _note_first_packet(flow, side, packet, size)
    flow.start, flow.end, flow.last_at[side] = min(flow.start, now), max(flow.end, now), now
    flow.pkts[side] += packet.frames
    flow.bytes[side] += packet.frame_bytes
    flow.size_min[side] = min(flow.size_min[side], size)
    if size:
        position = flow.data_pkts[0] + flow.data_pkts[1]
        if position < FIRST_PACKETS:
            flow.first_sizes[position] = -size if side else size
            flow.first_gaps[position] = max(now - (flow.last_data_at if position else flow.start), 0) * 1e-6
        flow.last_data_at = now
        if side == 0 and not flow.data_pkts[0] and (packet.proto != TCP or flow.flag_counts[0, 1]):
            _keep_prefix(flow, payload)
        flow.data_pkts[side] += 1
        flow.payload[side] += size
        flow.size_squares[side] += float(size) * size
        flow.size_max[side] = max(flow.size_max[side], size)
    if packet.proto == TCP:
        flow.flags[side] |= packet.flags
        for bit in range(len(COUNTED_FLAGS)):
            flow.flag_counts[side, bit] += packet.flags >> bit & 1
        if packet.flags & SYN:
            flow.first_seq[side] = packet.seq + 1
        if side == 0:
            flow.window_shut = packet.window == 0 and packet.flags == ACK


@kernel
def is_over(flow: Record) -> bool:
    return (flow.flags[0] | flow.flags[1]) & RST != 0 or flow.flags[0] & flow.flags[1] & FIN != 0


@kernel
def state_of(flow: Record) -> State:
    client, server = flow.flags[0], flow.flags[1]
    if not flow.pkts[0] or not flow.pkts[1]:
        return State.UNANSWERED if flow.pkts[0] else State.UNSOLICITED
    if flow.ends.proto != TCP:
        return State.ESTABLISHED
    if server & RST and not server & (SYN | FIN) and flow.flag_counts[1, 2] == flow.pkts[1]:
        return State.REJECTED
    if server & SYN and not flow.payload[0] and flow.flag_counts[0, 1] + flow.flag_counts[0, 2] >= flow.pkts[0]:
        return State.HALF_OPEN
    if client & server & FIN:
        return State.CLOSED
    return State.RESET if (client | server) & RST else State.ESTABLISHED
