"""The kernel that takes rows down trees. Inner nodes come first, and a child always comes after its parent.

Rows go down together: each node parts its list of rows in two. No step then waits on a guessed branch or on a node
being fetched, which is most of the cost of walking one row at a time.
"""

from typing import Any

import numpy as np

from epitope.kernels.jit import Record, Records, entry_kernel, hot_kernel, record

# A row goes to `next[1]` if its value's key is at most `span` above `low`, and otherwise, or if missing, to `next[0]`.
NODE = record(low="i8", span="u4", column="u4", next=("u4", 2))
ROWS = 4096  # in every column, however many are used
LAST = ROWS - 1  # as a mask, it lets the compiler drop bounds checks
VISIT = record(node="u4", start="u2", end="u2", side="u1")  # the rows at a node are `lists[side, start:end]`
SCRATCH = record(lists=("u2", (2, ROWS)), waiting=(VISIT, ROWS))


@entry_kernel
def put_keys(bits: Records, keys: Records) -> None:
    """From the bits of float32s, and transposed: whole numbers in the same order, with NaN beyond the infinities."""
    for start in range(0, len(bits), 16):
        for column in range(bits.shape[1]):
            for row in range(start, min(start + 16, len(bits))):
                value = bits[row, column]
                keys[column, row] = value if value >= 0 else -(value & 0x7FFFFFFF)


@hot_kernel
def _part(rows: Records, column: Records, node: Record, parted: Records, start: int) -> int:
    """Put the rows within the node's range first, from `start` on. Returns where they end."""
    low, span, front, back = node.low, np.uint64(node.span), start, start + len(rows) - 1
    if len(column) == ROWS:
        for row in rows:
            is_within: Any = np.uint64(column[row & LAST] - low) <= span
            parted[(front if is_within else back) & LAST] = row
            front, back = front + is_within, back + is_within - 1
    return front


@hot_kernel
def _add(totals: Records, rows: Records, amount: float) -> None:
    if amount and len(totals) == ROWS:
        for row in rows:
            totals[row & LAST] += amount


@hot_kernel
def _wait(scratch: Record, count: int, node: int, start: int, end: int, side: int) -> int:
    if start == end:
        return count
    visit = scratch.waiting[count]
    visit.node, visit.start, visit.end, visit.side = node, start, end, side
    return count + 1


@entry_kernel
def walk(
    nodes: Records,
    roots: Records,
    outputs: Records,
    columns: Records,
    size: int,
    totals: Records,
    credits: bool,
    room: Records,
) -> None:
    """Add each tree's outputs to each row's totals, which like the keys in `columns` are laid out column by column.

    With `credits`, add each change of the first output along a row's path to the column that was tested.
    """
    scratch = room[0]
    for root in roots:
        for row in range(size):
            scratch.lists[0, row] = row
        count = _wait(scratch, 0, root, 0, size, 0)
        while count:
            count -= 1
            visit = scratch.waiting[count]
            at, start, end, side = visit.node, visit.start + 0, visit.end + 0, visit.side + 0
            rows, parted = scratch.lists[side][start:end], scratch.lists[1 - side]
            if at >= len(nodes):
                for output in range(0 if credits else outputs.shape[1]):
                    _add(totals[output], rows, outputs[at, output])
                continue
            node = nodes[at]
            middle = _part(rows, columns[node.column], node, parted, start)
            if credits:
                _add(totals[node.column], parted[start:middle], outputs[node.next[1], 0] - outputs[at, 0])
                _add(totals[node.column], parted[middle:end], outputs[node.next[0], 0] - outputs[at, 0])
            count = _wait(scratch, count, node.next[0], middle, end, 1 - side)
            count = _wait(scratch, count, node.next[1], start, middle, 1 - side)
