"""The kernel that sorts a batch's packets into lanes, each with the bytes that its packets need."""

from epitope.capture.packets import Outcome
from epitope.flows.records import SHARDS
from epitope.flows.table import shard_of
from epitope.kernels.hashing import GOLDEN, mix
from epitope.kernels.jit import Bytes, Record, Records, entry_kernel, kernel
from epitope.kernels.octets import copy

PACKETS, BYTES = 0, 1  # the columns of `ends`


@kernel
def _lane_of(packet: Record, lanes: int) -> int:
    """`lanes` is a power of two. Up to `SHARDS` of them hold whole shards, so even evictions are the same."""
    finer = mix(GOLDEN, packet.src[0], packet.src[1]) + mix(GOLDEN, packet.dest[0], packet.dest[1])
    return shard_of(packet) + SHARDS * (finer >> 24 & 0xFFFFFF) & lanes - 1


@entry_kernel
def route(
    batch: tuple[Bytes, Records, Records], out: tuple[Bytes, Records, Records], ends: Records, rules: bool
) -> None:
    """Move each lane's `ends` past its packets and bytes. With no room in `out`, it only counts.

    The flow table needs only payloads. `rules` also see frames, and fragments before they are joined.
    """
    data, frames, packets = batch
    out_data, out_frames, out_packets = out
    last_wanted = Outcome.AWAITING_FRAGMENTS.value if rules else Outcome.DECODED.value
    for packet in packets:
        if packet.outcome > last_wanted:
            continue
        lane = _lane_of(packet, len(ends))
        index, to, has_frame = ends[lane, PACKETS], ends[lane, BYTES], rules and packet.frame >= 0
        first = frames[packet.frame].at + 0 if has_frame else 0
        held = frames[packet.frame].held + 0 if has_frame else 0
        is_inside = has_frame and first <= packet.at <= first + held
        payload = data[packet.at : packet.at if is_inside else packet.end]
        ends[lane, PACKETS], ends[lane, BYTES] = index + 1, to + held + len(payload)
        if not len(out_packets):
            continue
        copy(out_data, to, data[first : first + held])
        copy(out_data, to + held, payload)
        out_packets[index] = packet
        moved, shift = out_packets[index], to - first if is_inside else to + held - packet.at
        moved.at, moved.end, moved.wire_end = packet.at + shift, packet.end + shift, packet.wire_end + shift
        if has_frame:
            out_frames[index], moved.frame = frames[packet.frame], index
            out_frames[index].at = to
