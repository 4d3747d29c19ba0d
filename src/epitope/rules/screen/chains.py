"""Bytes that must wait for later packets, in chains of blocks from one store. Block 0 stands for none."""

from epitope.kernels.jit import Bytes, Record, kernel, record
from epitope.kernels.octets import copy

BLOCK_BYTES = 1024
MOST_BLOCKS, SPARE_BLOCKS = 1 << 17, 1024  # the spare ones are more than one chunk can take
_BLOCKS = MOST_BLOCKS + SPARE_BLOCKS

CHAIN = record(first="i4", last="i4", size="i4")
STORE = record(free="i8", taken="i8", in_use="i8", next=("i4", _BLOCKS), blocks=("u1", (_BLOCKS, BLOCK_BYTES)))


@kernel
def _add_block(store: Record, chain: Record) -> None:
    block = store.free or store.taken + 1
    store.free, store.taken, store.in_use = store.next[block], max(store.taken, block), store.in_use + 1
    if chain.size:
        store.next[chain.last] = block
    else:
        chain.first = block
    chain.last = block


@kernel
def extend(store: Record, chain: Record, data: Bytes) -> None:
    while len(data):
        at = chain.size % BLOCK_BYTES
        if not at:
            _add_block(store, chain)
        piece = data[: BLOCK_BYTES - at]
        copy(store.blocks[chain.last], at, piece)
        chain.size, data = chain.size + len(piece), data[len(piece) :]


@kernel
def clear(store: Record, chain: Record) -> None:
    if chain.size:
        store.next[chain.last], store.free = store.free, chain.first
        store.in_use, chain.size = store.in_use - (chain.size - 1) // BLOCK_BYTES - 1, 0


@kernel
def move_out(store: Record, chain: Record, out: Bytes) -> int:
    """Empty a chain into the start of `out`. Returns its size."""
    block, size = chain.first + 0, chain.size + 0
    for at in range(0, size, BLOCK_BYTES):
        copy(out, at, store.blocks[block][: size - at])
        block = store.next[block] + 0
    clear(store, chain)
    return size
