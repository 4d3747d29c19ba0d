"""What each packet adds to the measures that only the feature views need. It runs before the flow counts the packet."""

import math

from epitope.capture.packets import ACK, FIN, SYN, TCP
from epitope.kernels.jit import Record, hot_kernel, kernel

ECE, CWR = 64, 128
# CICFlowMeter's thresholds.
PAUSE_SECONDS, IDLE_SECONDS, BULK_PACKETS = 1.0, 5.0, 4
SEQ_MASK = 0xFFFFFFFF


@kernel
def _add_spell(spells: Record, seconds: float) -> None:
    spells.count += 1
    step = seconds - spells.mean
    spells.scatter += step * step * (1 - 1 / spells.count)
    spells.mean += step / spells.count
    spells.min = min(spells.min, seconds) if spells.count > 1 else seconds
    spells.max = max(spells.max, seconds)


@kernel
def _add_pause(flow: Record, now: int, seconds: float) -> None:
    flow.detail.pauses += 1
    if seconds > IDLE_SECONDS:
        active = flow.end - max(flow.active_since, flow.start)
        if active > 0:
            _add_spell(flow.detail.active, active * 1e-6)
        _add_spell(flow.detail.idle, seconds)
        flow.active_since = now


@hot_kernel
def _add_to_run(flow: Record, side: int, now: int, size: int) -> None:
    run, detail, gap = flow.run, flow.detail, max(now - flow.last_data_at, 0) * 1e-6
    if run.side != side or gap > PAUSE_SECONDS or not flow.data_pkts[side]:
        run.side, run.pkts, run.bytes, run.seconds = side, 1, size, 0
    elif run.pkts == BULK_PACKETS:
        detail.bulk_pkts[side] += 1
        detail.bulk_bytes[side] += size
        detail.bulk_seconds[side] += gap
    else:
        run.pkts, run.bytes, run.seconds = run.pkts + 1, run.bytes + size, run.seconds + gap
        if run.pkts == BULK_PACKETS:
            detail.bulks[side] += 1
            detail.bulk_pkts[side] += BULK_PACKETS
            detail.bulk_bytes[side] += run.bytes
            detail.bulk_seconds[side] += run.seconds


@kernel
def _add_opening(flow: Record, side: int, packet: Record) -> None:
    """For the packets of a side that has acknowledged nothing yet."""
    detail = flow.detail
    if not flow.flags[side]:
        detail.initial_seq[side] = flow.next_seq[side] = packet.seq
    if packet.flags & ACK and flow.flags[1 - side] & SYN:
        wait = max(packet.micros - flow.last_at[1 - side], 0) * 1e-6
        if side == 0:
            detail.synack_to_ack = wait
        elif packet.flags & SYN:
            detail.syn_to_synack = wait


@hot_kernel
def _add_segment(flow: Record, side: int, packet: Record, size: int) -> None:
    detail = flow.detail
    if not flow.flags[side] & ACK:
        _add_opening(flow, side, packet)
    detail.option_bytes[side] += packet.tcp_options
    if side == 0 and (packet.tcp_options < detail.least_options or not flow.pkts[0]):
        detail.least_options = packet.tcp_options
    if packet.flags & (ECE | CWR):
        detail.ece += packet.flags & ECE != 0
        detail.cwr += packet.flags & CWR != 0
    length = size + (packet.flags & (SYN | FIN) != 0)
    if length:
        end = (packet.seq + length) & SEQ_MASK
        if 0 < (end - flow.next_seq[side]) & SEQ_MASK <= SEQ_MASK // 2:
            flow.next_seq[side] = end
        else:
            detail.resent[side] += 1


@hot_kernel
def add_detail(flow: Record, side: int, packet: Record) -> None:
    detail, size = flow.detail, packet.wire_end - packet.at
    if flow.pkts[0] + flow.pkts[1]:
        gap = max(packet.micros - flow.end, 0) * 1e-6
        detail.any_gap_squares += gap * gap
        detail.any_gap_min = min(detail.any_gap_min, gap)
        detail.any_gap_max = max(detail.any_gap_max, gap)
        if gap > PAUSE_SECONDS:
            _add_pause(flow, packet.micros, gap)
    else:
        detail.any_gap_min = math.inf
    if size:
        _add_to_run(flow, side, packet.micros, size)
    if packet.proto == TCP:
        _add_segment(flow, side, packet, size)
