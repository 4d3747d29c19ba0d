"""A sieve with the memory that running it takes."""

import numpy as np

from epitope.kernels.jit import Bytes, Records
from epitope.rules.screen.sieve import RECENT_ROWS, Sieve, sift

PAIR_ROOM = 1 << 16
NO_SPANS = np.zeros((1, 1, 2), np.int32)


class Sifter:
    def __init__(self, sieve: Sieve) -> None:
        self._sieve = sieve._replace(entries=sieve.entries.copy())
        self._pairs = np.empty(PAIR_ROOM + len(sieve.entries), np.int64)
        self._recent, self._serial = np.zeros((2, RECENT_ROWS, 3), np.int64), 1

    def pairs(self, views: Records, data: Bytes, spans: Records = NO_SPANS) -> Records:
        """Sorted numbers, each a view's index above 32 bits for the place of a rule that might match it."""
        parts, done = [self._pairs[:0]], 0
        while done < len(views):
            done, count = sift(self._sieve, self._recent, views, spans, data, done, self._serial, self._pairs)
            parts.append(self._pairs[:count].copy())
        self._serial += len(views)
        return np.unique(np.concatenate(parts))
