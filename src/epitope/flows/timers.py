"""A timer wheel of one-second buckets. Slot 0 of every table means none."""

from epitope.flows.records import WHEEL_SECONDS
from epitope.kernels.jit import Record, Records, kernel


@kernel
def cancel(shard: Record, flows: Records, slot: int) -> None:
    flow = flows[slot]
    if flow.timer_before:
        flows[flow.timer_before].timer_after = flow.timer_after
    else:
        shard.wheel[flow.due % WHEEL_SECONDS] = flow.timer_after
    flows[flow.timer_after].timer_before = flow.timer_before
    flow.due = 0


@kernel
def schedule(shard: Record, flows: Records, slot: int, due: int) -> None:
    flow = flows[slot]
    if flow.due:
        cancel(shard, flows, slot)
    flow.due, flow.timer_before, flow.timer_after = due, 0, shard.wheel[due % WHEEL_SECONDS]
    flows[flow.timer_after].timer_before = shard.wheel[due % WHEEL_SECONDS] = slot
