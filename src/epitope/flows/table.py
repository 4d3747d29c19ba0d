"""The flow table's main loop: find or start each packet's flow, measure the packet, and parse its payload."""

from epitope.capture.packets import ACK, SYN, TCP, Outcome
from epitope.flows.direction import is_from_server
from epitope.flows.lifetime import mark_evictions, must_empty, open_slice, report, retire, run_timers
from epitope.flows.measure import add_packet, is_over
from epitope.flows.records import LEAD, PLACES, SHARDS, Ending
from epitope.flows.timers import schedule
from epitope.kernels.hashing import GOLDEN, mix
from epitope.kernels.jit import Bytes, Record, Records, entry_kernel, hot_kernel, kernel
from epitope.kernels.prefetch import prefetch
from epitope.protocols import datagrams, streams


@kernel
def shard_of(packet: Record) -> int:
    pair = packet.src[0] ^ packet.dest[0] ^ packet.src[1] * GOLDEN ^ packet.dest[1] * GOLDEN
    return pair * GOLDEN >> 48 & SHARDS - 1


@hot_kernel
def _hash(key: int, packet: Record) -> int:
    """The same in both directions."""
    src = mix(key, mix(key, packet.src[0], packet.src[1]), packet.src_port)
    dest = mix(key, mix(key, packet.dest[0], packet.dest[1]), packet.dest_port)
    return mix(key, min(src, dest), max(src, dest) ^ packet.proto)


@hot_kernel
def _side(ends: Record, packet: Record) -> int:
    """0 to the server, 1 to the client, or -1 if the packet is another flow's."""
    if ends.proto != packet.proto:
        return -1
    for side in range(2):
        src, src_port = (packet.dest, packet.dest_port) if side else (packet.src, packet.src_port)
        dest, dest_port = (packet.src, packet.src_port) if side else (packet.dest, packet.dest_port)
        same_ports = ends.src_port == src_port and ends.dest_port == dest_port
        if (
            same_ports
            and not ends.src[1] ^ src[1] | ends.dest[1] ^ dest[1] | ends.src[0] ^ src[0] | ends.dest[0] ^ dest[0]
        ):
            return side
    return -1


@kernel
def _reuses_ports(flow: Record, side: int, packet: Record) -> bool:
    if packet.proto != TCP or packet.flags & (SYN | ACK) != SYN:
        return False
    if flow.first_seq[side] == packet.seq + 1:
        return is_over(flow) and flow.payload[0] + flow.payload[1] > 0
    return is_over(flow) or flow.flags[side] & ACK != 0


@kernel
def _name(flow: Record, packet: Record) -> None:
    flow.ends.flow_id = (packet.micros // 1_000_000 & 0x7FFFF) << 32 | packet.number & 0xFFFFFFFF  # 51 bits, for EVE
    flow.start = flow.end = packet.micros
    flow.born, flow.vlan = packet.tick, packet.vlan


@kernel
def _begin(worker: Record, shard: Record, table: tuple[Records, ...], bucket: int, packet: Record) -> tuple[int, int]:
    flows, _, buckets = table
    slot = shard.free
    if slot:
        shard.free = flows[slot].chain
    else:
        slot = shard.used = shard.used + 1
    shard.live += 1
    flows[slot] = worker.blank
    flow, side = flows[slot], 1 if is_from_server(packet) else 0
    ends = flow.ends
    for word in range(2):
        ends.src[word], ends.dest[word] = (
            (packet.dest[word], packet.src[word]) if side else (packet.src[word], packet.dest[word])
        )
    ends.src_port, ends.dest_port = (packet.dest_port, packet.src_port) if side else (packet.src_port, packet.dest_port)
    flow.src_mac, flow.dest_mac = (packet.dest_mac, packet.src_mac) if side else (packet.src_mac, packet.dest_mac)
    ends.proto, flow.icmp_type, flow.icmp_code = packet.proto, ends.src_port, packet.icmp_code
    flow.bucket, flow.chain, buckets[bucket] = bucket, buckets[bucket], slot
    _name(flow, packet)
    return slot, side


@kernel
def _continue(worker: Record, out: Record, flow: Record, session: Record, packet: Record) -> None:
    """At the active timeout: report the flow, and count afresh under a new id with the same ends and session."""
    report(worker, out, flow, session, Ending.ACTIVE)
    flow.slices, flow.prefix_length, flow.continued, flow.ending = 0, 0, True, 0
    flow.detail = worker.blank.detail
    for side in range(2):
        flow.pkts[side] = flow.bytes[side] = flow.payload[side] = flow.data_pkts[side] = flow.size_max[side] = 0
        flow.size_squares[side] = flow.gap_sum[side] = flow.gap_squares[side] = flow.gap_max[side] = 0
        for bit in range(flow.flag_counts.shape[1]):
            flow.flag_counts[side, bit] = 0
    for position in range(len(flow.first_sizes)):
        flow.first_sizes[position] = 0
    _name(flow, packet)
    if flow.has_session:
        session.ends = flow.ends
        session.kinds_seen = session.http_requests = session.dns_queries = 0


@hot_kernel
def _parse(
    out: Record, shard: Record, flow: Record, sessions: Records, slot: int, side: int, packet: Record, payload: Bytes
) -> None:
    session = sessions[slot]
    if not flow.has_session:
        sessions[slot] = sessions[0]
        session.ends, flow.has_session = flow.ends, True
        for each in range(2):
            streams.start_stream(session.streams[each], flow.first_seq[each] if flow.flags[each] & SYN else -1)
    out.micros = packet.micros
    if packet.proto == TCP:
        streams.receive(out, shard.pool, session, side, packet, payload)
        flow.parsed = session.streams[0].done and session.streams[1].done
    else:
        flow.parsed = not datagrams.receive(out, session, side, packet, payload)


@hot_kernel
def _track(
    worker: Record, out: Record, shard: Record, table: tuple[Records, ...], bucket: int, packet: Record, data: Bytes
) -> tuple[int, int]:
    """Returns the flow's slot, which is 0 if the shard is full, and the packet's side."""
    flows, sessions, buckets = table
    slot, side = buckets[bucket] + 0, -1
    while slot:
        side = _side(flows[slot].ends, packet)
        if side >= 0:
            break
        slot = flows[slot].chain
    if slot and _reuses_ports(flows[slot], side, packet):
        retire(worker, out, shard, table, slot, Ending.REUSED)
        slot = 0
    if not slot:
        if shard.live == len(flows) - 1:
            return 0, 0
        slot, side = _begin(worker, shard, table, bucket, packet)
    flow, payload = flows[slot], data[packet.at : packet.end]
    if packet.tick - flow.born >= worker.active and not is_over(flow):
        _continue(worker, out, flow, sessions[slot], packet)
    if not flow.slice_due:
        open_slice(flow, packet)
        schedule(shard, flows, slot, flow.slice_due)
    flow.touched = packet.tick
    add_packet(flow, side, packet, payload)
    if not flow.parsed and (flow.has_session or packet.wire_end > packet.at or packet.proto < TCP):
        _parse(out, shard, flow, sessions, slot, side, packet, payload)
    return slot, side


@kernel
def _place(placement: Record, flow: Record, session: Record, slot: int, side: int) -> None:
    placement.flow_id, placement.continued = flow.ends.flow_id, flow.continued
    placement.slot, placement.side = slot, side
    if flow.has_session:
        placement.app, placement.client = session.app, session.client


@hot_kernel
def _look_ahead(
    worker: Record, tables: tuple[Records, Records, Records], packets: Records, data: Bytes, index: int
) -> None:
    """Waiting for memory is most of the table's cost, so a packet's bucket, then its flow, are asked for early."""
    flows, sessions, buckets = tables
    prefetch(packets, index + 4 * LEAD, 2)
    if index + 2 * LEAD < len(packets):
        packet = packets[index + 2 * LEAD]
        each, bucket = shard_of(packet), _hash(worker.key, packet) & buckets.shape[1] - 1
        worker.places[(index + 2 * LEAD) % PLACES] = bucket * SHARDS + each
        prefetch(buckets[each], bucket, 1)
    if 0 <= index + LEAD < len(packets):
        packet = packets[index + LEAD]
        bucket, each = worker.places[(index + LEAD) % PLACES] // SHARDS, worker.places[(index + LEAD) % PLACES] % SHARDS
        prefetch(flows[each], buckets[each, bucket], 7)
        prefetch(sessions[each], buckets[each, bucket], 3)
        prefetch(data, packet.at, 1)


@entry_kernel
def track(
    workers: Records,
    outboxes: Records,
    shards: Records,
    tables: tuple[Records, Records, Records],
    packets: Records,
    data: Bytes,
    placements: Records,
) -> int:
    """Track the packets of one worker's shards. Returns how many were done before its output had to be emptied."""
    worker, out = workers[0], outboxes[0]
    flows, sessions, buckets = tables
    for index in range(-2 * LEAD, len(packets)):
        _look_ahead(worker, tables, packets, data, index)
        if index < 0:
            continue
        packet = packets[index]
        out.number = 2 * packet.number  # orders all output: timers come before their packet
        if packet.tick > worker.tick:
            for each in range(worker.first_shard, worker.end_shard):
                if not run_timers(worker, out, shards[each], (flows[each], sessions[each], buckets[each]), packet.tick):
                    return index
            worker.tick = packet.tick
        bucket, each = worker.places[index % PLACES] // SHARDS, worker.places[index % PLACES] % SHARDS
        if packet.outcome != Outcome.DECODED.value or not worker.first_shard <= each < worker.end_shard:
            continue
        out.number += 1
        shard, table = shards[each], (flows[each], sessions[each], buckets[each])
        while True:
            if shard.evicting and not run_timers(worker, out, shard, table, packet.tick):
                return index
            shard.evicting = False
            if must_empty(worker, out):
                return index
            slot, side = _track(worker, out, shard, table, bucket, packet, data)
            if slot:
                if len(placements):
                    _place(placements[index], flows[each, slot], sessions[each, slot], slot * SHARDS + each, side)
                break
            mark_evictions(shard, flows[each])
            shard.evicting = True
    return len(packets)
