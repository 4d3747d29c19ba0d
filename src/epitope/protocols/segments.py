"""Sequence numbers, and a fixed pool of buffers for segments that come early. The first bytes to arrive win."""

from epitope.kernels.jit import Bytes, Record, kernel, record
from epitope.kernels.octets import copy

BUFFERS = 256  # in one shard's pool
MOST_EARLY_BYTES = 65536
MOST_EARLY_SEGMENTS = 64

BUFFER = record(
    next_free="i4", length="i4", count="i4", segments=("i4", (MOST_EARLY_SEGMENTS, 3)), data=("u1", MOST_EARLY_BYTES)
)
POOL = record(free="i8", used="i8", exhausted="i8", gaps="i8", overlong="i8", buffers=(BUFFER, BUFFERS + 1))
SEQ, AT, SIZE = range(3)


@kernel
def past(seq: int, of: int) -> int:
    """How far one sequence number is past another, across the wrap."""
    return (seq - of + (1 << 31) & 0xFFFFFFFF) - (1 << 31)


@kernel
def take(pool: Record) -> int:
    index = pool.free
    if index:
        pool.free = pool.buffers[index].next_free
    elif pool.used < BUFFERS:
        index = pool.used = pool.used + 1
    else:
        pool.exhausted += 1
    pool.buffers[index].length = pool.buffers[index].count = 0
    return index


@kernel
def give_back(pool: Record, index: int) -> int:
    if index:
        pool.buffers[index].next_free, pool.free = pool.free, index
    return 0


@kernel
def hold(pool: Record, stream: Record, seq: int, data: Bytes) -> bool:
    stream.early = stream.early if stream.early else take(pool)
    buffer = pool.buffers[stream.early]
    if not stream.early or buffer.count == MOST_EARLY_SEGMENTS or buffer.length + len(data) > MOST_EARLY_BYTES:
        return False
    copy(buffer.data, buffer.length, data)
    segment = buffer.segments[buffer.count]
    segment[SEQ], segment[AT], segment[SIZE] = seq, buffer.length, len(data)
    buffer.count, buffer.length = buffer.count + 1, buffer.length + len(data)
    return True


@kernel
def next_early(pool: Record, stream: Record, give_up: bool) -> tuple[Bytes, int]:
    """The held bytes that come next, or else the size of a hole to pass; neither, if the stream must wait.

    A hole is passed once the peer has acknowledged it, or on giving up.
    """
    buffer, nearest = pool.buffers[stream.early], 1 << 31
    for index in range(0 if stream.done else buffer.count):
        ahead = past(buffer.segments[index, SEQ], stream.next)
        at, size = buffer.segments[index, AT], buffer.segments[index, SIZE]
        if ahead <= 0 < ahead + size:
            return buffer.data[at - ahead : at + size][:nearest], 0
        nearest = min(nearest, ahead) if ahead > 0 else nearest
    if nearest == 1 << 31:
        stream.early = give_back(pool, stream.early)
    elif give_up or nearest <= stream.skip or (stream.acked >= 0 and past(stream.acked, stream.next) >= nearest):
        return buffer.data[:0], nearest
    return buffer.data[:0], 0
