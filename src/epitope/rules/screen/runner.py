"""The screen as Python sees it: it owns the memory, runs each pass, and hands on what was picked."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from epitope.capture.clock import RESTART_TICKS
from epitope.capture.packets import FRAME, PACKET, Outcome, PacketBatch
from epitope.flows.records import PLACEMENT, SHARDS
from epitope.flows.tracker import shard_slots
from epitope.kernels.jit import Records, sparse_zeros
from epitope.rules.screen.http_reader import HttpMessage, HttpReader
from epitope.rules.screen.records import HAS_MESSAGES, SCREEN, VIEW, WATCH
from epitope.rules.screen.sieve import Sieve, keep_wanted
from epitope.rules.screen.sifter import Sifter
from epitope.rules.screen.views import make_views
from epitope.settings import FlowSettings


class Selection(NamedTuple):
    """Views that need a closer look, in order. It shares no memory with the screen."""

    views: Records
    data: bytes
    rules: list[int]  # the candidates of every view, in order
    rule_ends: list[int]  # where each view's candidates end
    messages: list[list[HttpMessage]]  # of each view that has any


class Plan(NamedTuple):
    """What a set of rules asks of the screen."""

    sieve: Sieve
    http_sieve: Sieve
    parsed_apps: int  # a bit for each
    dns_sides: int
    keeps_headers: bool


class Screen:
    def __init__(self, plan: Plan, settings: FlowSettings) -> None:
        slots = SHARDS * (shard_slots(settings) + 1)
        self._state, self._watches = sparse_zeros(1, SCREEN), sparse_zeros(slots, WATCH)
        self._touched = sparse_zeros(slots, np.dtype("i8"))
        self._state["idle"] = max(settings.tcp_idle_seconds, settings.idle_seconds) + 1
        self._http = HttpReader(slots)
        self.follow(plan)

    def follow(self, plan: Plan) -> None:
        """Change the rules, and keep the streams."""
        self._sifter, self._http_sifter = Sifter(plan.sieve), Sifter(plan.http_sieve)
        for name in ("parsed_apps", "dns_sides", "keeps_headers"):
            self._state[name] = getattr(plan, name)

    @property
    def limits(self) -> dict[str, int]:
        state = self._state[0]
        return self._http.limits | {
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
        views, data = state["views"][: state["view_count"]], state["data"]
        pairs, ends = self._sifter.pairs(views, data), np.empty(len(views), np.int64)
        messages: dict[int, list[HttpMessage]] = defaultdict(list)
        for cause, message in self._http.read(views, data, self._http_sifter):
            messages[cause].append(message)
        views["news"][list(messages)] |= HAS_MESSAGES
        count, size = keep_wanted(self._state, pairs, ends)
        kept, rules = views[:count].view(np.uint8).copy().view(VIEW), (pairs & 0xFFFFFFFF).tolist()
        return Selection(kept, data[:size].tobytes(), rules, ends[:count].tolist(), list(messages.values()))
