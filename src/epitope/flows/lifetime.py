"""How flows leave the table: in slices while they last, and whole when they end, time out or are evicted."""

from epitope.capture.packets import TCP
from epitope.flows.measure import is_over, state_of
from epitope.flows.records import FLOW_ROOM, SLICE_ROOM, SLICE_SECONDS, WHEEL_SECONDS, Ending
from epitope.flows.timers import cancel, schedule
from epitope.kernels.jit import Record, Records, kernel
from epitope.protocols import http, streams
from epitope.protocols.outbox import is_crowded

LINGER_SECONDS = 10  # after the close, for stray retransmissions
ANSWERED_HEAD_START = 60  # in seconds, so that a flood evicts its own flows before real connections


@kernel
def must_empty(worker: Record, out: Record) -> bool:
    return worker.flow_count > FLOW_ROOM - 4 or worker.slice_count > SLICE_ROOM - 4 or is_crowded(out)


@kernel
def open_slice(flow: Record, packet: Record) -> None:
    before = flow.before_slice
    before.start, before.quiet_before = packet.micros, max(packet.micros - flow.end, 0)
    for side in range(2):
        before.pkts[side], before.bytes[side] = flow.pkts[side], flow.bytes[side]
        before.payload[side], before.data_pkts[side] = flow.payload[side], flow.data_pkts[side]
    flow.slice_due = packet.tick + SLICE_SECONDS


@kernel
def _close_slice(worker: Record, out: Record, flow: Record, session: Record, last: bool) -> None:
    flow.slice_due = 0
    flow.slices += 1
    if not worker.wants_slices:
        return
    row = worker.slices[worker.slice_count]
    worker.slice_count += 1
    tally, before = row.tally, flow.before_slice
    row.ends, row.number, row.flow_start, row.end = flow.ends, out.number, flow.start, flow.end
    row.index, row.last, row.state, row.icmp_type = flow.slices - 1, last, state_of(flow).value, flow.icmp_type
    tally.start, tally.quiet_before = before.start, before.quiet_before
    for side in range(2):
        row.flags[side] = flow.flags[side]
        tally.pkts[side], tally.bytes[side] = flow.pkts[side] - before.pkts[side], flow.bytes[side] - before.bytes[side]
        tally.payload[side] = flow.payload[side] - before.payload[side]
        tally.data_pkts[side] = flow.data_pkts[side] - before.data_pkts[side]
    row.app, row.stalled = 0, flow.window_shut
    if flow.has_session:
        row.app = session.app
        row.stalled |= http.is_mid_request(session.streams[session.client])


@kernel
def report(worker: Record, out: Record, flow: Record, session: Record, ending: Ending) -> None:
    if flow.slice_due:
        _close_slice(worker, out, flow, session, True)
    if flow.has_session:
        flow.app, flow.http_requests, flow.dns_queries = session.app, session.http_requests, session.dns_queries
    flow.state, flow.ending, flow.number = state_of(flow).value, ending.value, out.number
    worker.flows[worker.flow_count] = flow
    worker.flow_count += 1


@kernel
def retire(worker: Record, out: Record, shard: Record, table: tuple[Records, ...], slot: int, ending: Ending) -> None:
    flows, sessions, buckets = table
    flow = flows[slot]
    if flow.has_session and flow.ends.proto == TCP:
        out.micros = flow.end
        streams.finish(out, shard.pool, sessions[slot])
    report(worker, out, flow, sessions[slot], ending)
    cancel(shard, flows, slot)
    if buckets[flow.bucket] == slot:
        buckets[flow.bucket] = flow.chain
    else:
        previous = buckets[flow.bucket]
        while flows[previous].chain != slot:
            previous = flows[previous].chain
        flows[previous].chain = flow.chain
    flow.chain, shard.free = shard.free, slot
    shard.live -= 1


@kernel
def _expiry(worker: Record, flow: Record) -> int:
    if is_over(flow):
        return flow.touched + LINGER_SECONDS
    carries_data = flow.ends.proto == TCP and (flow.payload[0] + flow.payload[1] or min(flow.pkts[0], flow.pkts[1]))
    return flow.touched + (worker.tcp_idle if carries_data else worker.other_idle)


@kernel
def run_timers(worker: Record, out: Record, shard: Record, table: tuple[Records, ...], tick: int) -> bool:
    """Bring a shard up to a tick. Returns False if the worker's output must be emptied first."""
    flows, sessions, _ = table
    while shard.live:
        slot = shard.wheel[shard.cursor % WHEEL_SECONDS]
        if not slot:
            if shard.cursor >= tick:
                break
            shard.cursor += 1
            continue
        if must_empty(worker, out):
            return False
        flow = flows[slot]
        expiry = _expiry(worker, flow)
        if flow.ending == Ending.EVICTED.value:
            shard.evicted += 1
            retire(worker, out, shard, table, slot, Ending.EVICTED)
        elif expiry <= shard.cursor:
            retire(worker, out, shard, table, slot, Ending.CLOSED if is_over(flow) else Ending.IDLE)
        else:
            if flow.slice_due:
                _close_slice(worker, out, flow, sessions[slot], False)
            schedule(shard, flows, slot, expiry)
    shard.cursor = tick
    return True


@kernel
def _worth(flow: Record) -> float:
    return flow.end + (ANSWERED_HEAD_START * 1e6 if flow.payload[0] and flow.payload[1] and not is_over(flow) else 0.0)


@kernel
def mark_evictions(shard: Record, flows: Records) -> None:
    """Make the staler part of a full shard due at once."""
    total, least = 0.0, _worth(flows[1])
    for slot in range(1, len(flows)):
        total += _worth(flows[slot])
        least = min(least, _worth(flows[slot]))
    limit = max(total / (len(flows) - 1), least)
    for slot in range(1, len(flows)):
        if _worth(flows[slot]) <= limit:
            flows[slot].ending = Ending.EVICTED.value
            schedule(shard, flows, slot, shard.cursor)
