"""IP fragment reassembly in a fixed ring, oldest out first. Where fragments overlap, the first bytes win."""

from epitope.capture.packets import FRAGMENTS, PACKET, Outcome
from epitope.kernels.hashing import mix
from epitope.kernels.jit import Bytes, Record, Records, kernel, record
from epitope.kernels.octets import copy

MOST_DATAGRAMS = 1024
LARGEST_DATAGRAM = 65536
PATIENCE_SECONDS = 30
UNIT = 8  # fragments start on multiples of this

DATAGRAM = record(size="i8", units="i8", held="i8", frames="i8", frame_bytes="i8", seen=("i8", LARGEST_DATAGRAM // 512))
REASSEMBLY = record(
    key="i8",
    oldest="i8",
    next="i8",
    displaced="i8",
    spare_at="i8",  # whole datagrams are appended to the batch's bytes, from here
    tags=("i8", MOST_DATAGRAMS),  # 0 once a slot is finished
    first_packets=(PACKET, MOST_DATAGRAMS),
    datagrams=(DATAGRAM, MOST_DATAGRAMS),
    payloads=("u1", (MOST_DATAGRAMS, LARGEST_DATAGRAM)),
)


@kernel
def give_up(ring: Record, tick: int, patience: int, packets: Records, count: int) -> int:
    """Report datagrams that waited too long, or whose slot is needed, as packets without ports. Returns the count."""
    while ring.oldest < ring.next:
        slot = ring.oldest % MOST_DATAGRAMS
        if ring.tags[slot]:
            waiting = ring.first_packets[slot].tick + patience > tick
            if waiting and ring.next - ring.oldest < MOST_DATAGRAMS:
                break
            ring.displaced += waiting
            packets[count] = ring.first_packets[slot]
            packet, datagram = packets[count], ring.datagrams[slot]
            packet.frame, packet.frames, packet.frame_bytes = -1, datagram.frames, datagram.frame_bytes
            packet.proto, packet.tick, packet.outcome = FRAGMENTS, tick, Outcome.DECODED.value
            packet.at = packet.end = packet.src_port = packet.dest_port = 0
            packet.wire_end = datagram.units * UNIT
            count += 1
        ring.oldest += 1
    return count


@kernel
def _slot(ring: Record, packets: Records, index: int, identity: int) -> int:
    packet = packets[index]
    ends = mix(ring.key, mix(ring.key, packet.src[0], packet.src[1]), mix(ring.key, packet.dest[0], packet.dest[1]))
    tag = mix(ring.key, ends, identity) | 1
    for position in range(ring.next - 1, ring.oldest - 1, -1):
        if ring.tags[position % MOST_DATAGRAMS] == tag:
            return position % MOST_DATAGRAMS
    if ring.next - ring.oldest == MOST_DATAGRAMS:  # only when one frame holds fragments within fragments
        return -1
    slot = ring.next % MOST_DATAGRAMS
    ring.next += 1
    ring.tags[slot] = tag
    ring.first_packets[slot] = packet
    datagram = ring.datagrams[slot]
    datagram.units = datagram.frames = datagram.frame_bytes = 0
    datagram.size, datagram.held = -1, LARGEST_DATAGRAM
    for word in range(len(datagram.seen)):
        datagram.seen[word] = 0
    return slot


@kernel
def reassemble(
    ring: Record, data: Bytes, packets: Records, index: int, identity: int, offset: int, more: bool
) -> Outcome:
    """Add a fragment. If it is the last one missing, the packet then stands for the whole datagram."""
    packet = packets[index]
    end, held_end = offset + packet.wire_end - packet.at, offset + packet.end - packet.at
    if end > LARGEST_DATAGRAM:
        return Outcome.BAD_FRAGMENT
    slot = _slot(ring, packets, index, identity)
    if slot < 0:
        return Outcome.BAD_FRAGMENT
    datagram, payload = ring.datagrams[slot], ring.payloads[slot]
    datagram.frames += packet.frames
    datagram.frame_bytes += packet.frame_bytes
    if held_end < end:
        datagram.held = min(datagram.held, held_end)
    if not more and datagram.size < 0:
        datagram.size = end
    for unit in range(offset // UNIT, (end if more else end + UNIT - 1) // UNIT):
        if not datagram.seen[unit >> 6] >> (unit & 63) & 1:
            datagram.seen[unit >> 6] |= 1 << (unit & 63)
            datagram.units += 1
            start = packet.at + unit * UNIT - offset
            copy(payload, unit * UNIT, data[start : min(start + UNIT, packet.end)])
    needed = (datagram.size + UNIT - 1) // UNIT
    if datagram.size < 0 or datagram.units < needed:
        return Outcome.AWAITING_FRAGMENTS
    for unit in range(needed):
        if not datagram.seen[unit >> 6] >> (unit & 63) & 1:
            return Outcome.AWAITING_FRAGMENTS
    held = min(datagram.size, datagram.held, len(data) - ring.spare_at)
    copy(data, ring.spare_at, payload[:held])
    packet.at, packet.end, packet.wire_end = ring.spare_at, ring.spare_at + held, ring.spare_at + datagram.size
    packet.frames, packet.frame_bytes = datagram.frames, datagram.frame_bytes
    ring.spare_at += held
    ring.tags[slot] = 0
    return Outcome.DECODED
