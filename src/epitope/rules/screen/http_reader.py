"""HTTP's messages as Python sees them: read from the screen's chunks, and kept only if some rule might match."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from epitope.kernels.jit import Bytes, Records, sparse_zeros
from epitope.rules.screen import http_records as h
from epitope.rules.screen import records as r
from epitope.rules.screen.chains import MOST_BLOCKS
from epitope.rules.screen.http import read_messages
from epitope.rules.screen.sifter import Sifter


class HttpMessage(NamedTuple):
    side: int
    has_body: bool
    data: bytes
    starts: list[int]  # of its spans
    ends: list[int]
    rules: list[int]  # the candidates that its head puts forward


class HttpReader:
    def __init__(self, slots: int) -> None:
        self._state, self._exchanges = sparse_zeros(1, h.READER), sparse_zeros(slots, h.EXCHANGE)
        self._state["most_blocks"] = MOST_BLOCKS

    @property
    def limits(self) -> dict[str, int]:
        state = self._state[0]
        return {
            "rule_http_heads_too_long": int(state["heads_too_long"]),
            "rule_bodies_cut": int(state["bodies_cut"]),
            "rule_http_cut_for_memory": int(state["cut_for_memory"]),
        }

    def read(self, views: Records, data: Bytes, sifter: Sifter) -> Iterator[tuple[int, HttpMessage]]:
        """Each message with the view that completed it."""
        done = 0
        while done < len(views):
            done = read_messages(self._state, self._exchanges, views, data, done)
            yield from self._wanted(sifter)

    def _wanted(self, sifter: Sifter) -> Iterator[tuple[int, HttpMessage]]:
        state = self._state[0]
        views, spans, data = state["views"][: state["count"]], state["spans"][: state["count"]], state["data"]
        pairs = sifter.pairs(views, data, spans)
        rules, bounds = (pairs & 0xFFFFFFFF).tolist(), np.searchsorted(pairs >> 32, np.arange(len(views) + 1))
        has_body = views["traits"] & r.HAS_BODY != 0
        kept = np.flatnonzero(has_body | (np.diff(bounds) > 0))
        starts, ends, memory = spans[kept, :, 0], spans[kept, :, 1], data.data
        columns = (
            *(state["causes"][kept], (views["traits"][kept] & r.TO_CLIENT) // r.TO_CLIENT, has_body[kept]),
            *(views["at"][kept], ends.max(axis=1), starts, ends, bounds[kept], bounds[kept + 1]),
        )
        for cause, side, body, at, size, start, end, first, last in zip(*map(np.ndarray.tolist, columns), strict=True):
            yield cause, HttpMessage(side, body, bytes(memory[at : at + size]), start, end, rules[first:last])
