"""The screen as Python sees it: it owns the memory, runs both passes, and hands on what was picked."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from epitope.capture.clock import RESTART_TICKS
from epitope.capture.packets import FRAME, PACKET, Outcome, PacketBatch
from epitope.flows.records import PLACEMENT, SHARDS
from epitope.flows.tracker import shard_slots
from epitope.kernels.jit import Records, sparse_zeros
from epitope.rules.screen.records import PAIR_ROOM, SCREEN, VIEW, WATCH
from epitope.rules.screen.sieve import Sieve, keep_wanted, sift
from epitope.rules.screen.views import make_views
from epitope.settings import FlowSettings


class Selection(NamedTuple):
    """Views that need a closer look, in order. It shares no memory with the screen."""

    views: Records
    data: bytes
    rules: list[int]  # the candidates of every view, in order
    rule_ends: list[int]  # where each view's candidates end


class Plan(NamedTuple):
    """What a set of rules asks of the screen."""

    sieve: Sieve
    parsed_apps: int  # a bit for each
    keeps_headers: bool


class Screen:
    def __init__(self, plan: Plan, settings: FlowSettings) -> None:
        slots = SHARDS * (shard_slots(settings) + 1)
        self._state, self._watches = sparse_zeros(1, SCREEN), sparse_zeros(slots, WATCH)
        self._touched = sparse_zeros(slots, np.dtype("i8"))
        self._state["idle"] = max(settings.tcp_idle_seconds, settings.idle_seconds) + 1
        self._serial = 1
        self.follow(plan)

    def follow(self, plan: Plan) -> None:
        """Change the rules, and keep the streams."""
        self._sieve = plan.sieve._replace(entries=plan.sieve.entries.copy())
        self._pairs = np.empty((PAIR_ROOM + len(plan.sieve.entries), 2), np.int64)
        self._state["parsed_apps"], self._state["keeps_headers"] = plan.parsed_apps, plan.keeps_headers

    @property
    def limits(self) -> dict[str, int]:
        state = self._state[0]
        return {
            "rule_stream_buffers_exhausted": int(state["exhausted"] + state["pools"]["exhausted"].sum()),
            "rule_streams_past_depth": int(state["too_deep"]),
        }

    def add(self, batch: PacketBatch, placements: Records) -> Iterator[Selection]:
        """`placements` is what the flow table said about the batch's packets."""
        done = 0
        while done < len(batch.packets):
            rest = batch.packets[done:], placements[done:]
            done += make_views(self._state, self._watches, self._touched, *rest, batch.frames, batch.data)
            yield self._select()

    def finish(self) -> Iterator[Selection]:
        """End every flow."""
        end = np.zeros(1, PACKET)
        end["tick"], end["outcome"] = self._state["tick"] + RESTART_TICKS, Outcome.NOT_IP
        return self.add(PacketBatch(np.empty(0, np.uint8), np.empty(0, FRAME), end), np.zeros(1, PLACEMENT))

    def _select(self) -> Selection:
        state = self._state[0]
        total, parts, first = int(state["view_count"]), [np.empty(0, np.int64)], 0
        while first < total:
            first, count = sift(self._state, self._sieve, first, self._serial, self._pairs)
            parts.append(self._pairs[:count, 0] << 32 | self._pairs[:count, 1])
        pairs, ends = np.unique(np.concatenate(parts)), np.empty(total, np.int64)
        count, size = keep_wanted(self._state, pairs, ends)
        self._serial += total
        views = state["views"][:count].view(np.uint8).copy().view(VIEW)
        return Selection(views, state["data"][:size].tobytes(), (pairs & 0xFFFFFFFF).tolist(), ends[:count].tolist())
