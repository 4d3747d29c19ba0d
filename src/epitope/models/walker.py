"""The kernels that take rows down trees. Inner nodes come first, and a child always comes after its parent."""

import numpy as np

from epitope.kernels.jit import Records, entry_kernel, kernel, record

# A row goes to `next[1]` if its value is within the range, and to `next[0]` if it is outside or missing.
NODE = record(column="u4", low="f4", high="f4", next=("u4", 2))
LANES = 256


@kernel
def _step(nodes: Records, at: int, values: Records, row: int) -> int:
    node = nodes[at]
    value = values[row, node.column]
    return node.next[np.uint32(value >= node.low) & np.uint32(value <= node.high)]


@entry_kernel
def walk(nodes: Records, roots: Records, outputs: Records, values: Records, totals: Records, scratch: Records) -> None:
    """Add each tree's output to each row's total. Many rows descend in turn, so none waits on a guessed branch."""
    rows, at, reached = scratch[0], scratch[1], scratch[2]
    inner = np.uint32(len(nodes))
    for start in range(0, len(values), LANES):
        block, sums = values[start : start + LANES], totals[start : start + LANES]
        for root in roots:
            for lane in range(len(block)):
                rows[lane], at[lane], reached[lane] = lane, root, root
            live = np.uint64(len(block) if root < inner else 0)
            while live:
                kept = np.uint64(0)
                for lane in range(live):
                    row = rows[lane]
                    node = _step(nodes, at[lane], block, row)
                    rows[kept], at[kept], reached[row] = row, node, node
                    kept += np.uint64(node < inner)
                live = kept
            for output in range(outputs.shape[1]):
                for lane in range(len(block)):
                    sums[lane, output] += outputs[reached[lane], output]


@entry_kernel
def attribute(nodes: Records, roots: Records, levels: Records, values: Records, added: Records) -> None:
    """Credit each change of level along a row's paths to the column that was tested."""
    for root in roots:
        for row in range(len(values)):
            at = root
            while at < len(nodes):
                after = _step(nodes, at, values, row)
                added[row, nodes[at].column] += levels[after] - levels[at]
                at = after
