"""The flow table as Python sees it: it owns the memory, runs the workers, and hands on what they produce."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from epitope.capture.clock import RESTART_TICKS
from epitope.capture.packets import PACKET, Outcome, PacketBatch
from epitope.flows.records import FLOW, PLACEMENT, SHARD, SHARDS, WORKER
from epitope.flows.table import track
from epitope.kernels.hashing import new_key
from epitope.kernels.jit import Records, sparse_zeros
from epitope.protocols.outbox import OUTBOX, Mail, take_mail
from epitope.protocols.session import SESSION
from epitope.settings import FlowSettings

NOT_WANTED = np.zeros(0, PLACEMENT)


class Output(NamedTuple):
    flows: Records
    slices: Records
    mail: list[Mail]


class _Worker:
    def __init__(self, shards: range, key: int, settings: FlowSettings, slices: bool) -> None:
        self.state, self.outbox = sparse_zeros(1, WORKER), sparse_zeros(1, OUTBOX)
        state = self.state[0]
        state["key"] = self.outbox["key"] = key
        state["first_shard"], state["end_shard"], state["wants_slices"] = shards.start, shards.stop, slices
        state["tcp_idle"], state["other_idle"] = settings.tcp_idle_seconds, settings.idle_seconds
        state["active"] = settings.active_seconds

    def take(self) -> Output:
        state = self.state[0]
        flows, slices = state["flows"][: state["flow_count"]], state["slices"][: state["slice_count"]]
        state["flow_count"] = state["slice_count"] = 0
        return Output(_joined([flows]), _joined([slices]), [take_mail(self.outbox)])


def _joined(parts: list[Records]) -> Records:
    """A copy, in the order of emission. NumPy moves bytes much faster than it moves records."""
    dtype = parts[0].dtype
    rows = np.concatenate([part.view(np.uint8) for part in parts])
    if len(parts) > 1:
        rows = rows.reshape(-1, dtype.itemsize)[np.argsort(rows.view(dtype)["number"], kind="stable")].ravel()
    return rows.view(dtype)


def _merged(outputs: list[Output]) -> Output:
    if len(outputs) == 1:
        return outputs[0]
    flows, slices, mail = zip(*outputs, strict=True)
    return Output(_joined(list(flows)), _joined(list(slices)), [each for some in mail for each in some])


def shard_slots(settings: FlowSettings) -> int:
    return -(-settings.most_flows // SHARDS)


class FlowTracker:
    def __init__(self, settings: FlowSettings, workers: int = 1, slices: bool = True) -> None:
        slots = shard_slots(settings)
        buckets = 1 << slots.bit_length()
        self._shards = sparse_zeros(SHARDS, SHARD)
        self._tables = (
            sparse_zeros(SHARDS * (slots + 1), FLOW).reshape(SHARDS, -1),
            sparse_zeros(SHARDS * (slots + 1), SESSION).reshape(SHARDS, -1),
            sparse_zeros(SHARDS * buckets, np.dtype("i4")).reshape(SHARDS, -1),
        )
        key, count = new_key(), min(workers, SHARDS)
        bounds = [SHARDS * index // count for index in range(count + 1)]
        self._workers = [_Worker(range(*span), key, settings, slices) for span in pairwise(bounds)]
        self._threads = ThreadPoolExecutor(count)

    @property
    def limits(self) -> dict[str, int]:
        pools = self._shards["pool"]
        return {
            "flows_evicted": int(self._shards["evicted"].sum()),
            "stream_buffers_exhausted": int(pools["exhausted"].sum()),
            "stream_gaps": int(pools["gaps"].sum()),
            "http_heads_too_long": int(pools["overlong"].sum()),
        }

    def add(self, batch: PacketBatch, placements: Records = NOT_WANTED) -> Iterator[Output]:
        """Output comes when a worker's room is full, so most batches give none. `placements` is filled in."""
        if len(self._workers) == 1:
            yield from self._run(self._workers[0], batch, placements)
            return
        filled = list(self._threads.map(lambda worker: list(self._run(worker, batch, placements)), self._workers))
        if any(filled):  # all workers have reached the same packet, so their output can be put in order
            yield _merged(
                [out for outs, worker in zip(filled, self._workers, strict=True) for out in (*outs, worker.take())]
            )

    def finish(self) -> Iterator[Output]:
        """End every flow."""
        end = np.zeros(1, PACKET)
        end["tick"] = self._workers[0].state["tick"] + RESTART_TICKS
        end["number"], end["outcome"] = 1 << 60, Outcome.NOT_IP
        yield from self.add(PacketBatch(np.empty(0, np.uint8), end[:0], end))
        yield self.take()
        self._threads.shutdown()

    def take(self) -> Output:
        """What has been produced so far, without waiting for a worker's room to fill."""
        return _merged([worker.take() for worker in self._workers])

    def _run(self, worker: _Worker, batch: PacketBatch, placements: Records) -> Iterator[Output]:
        packets = batch.packets
        while True:
            done = track(worker.state, worker.outbox, self._shards, self._tables, packets, batch.data, placements)
            if done == len(packets):
                return
            packets, placements = packets[done:], placements[done:]
            yield worker.take()
