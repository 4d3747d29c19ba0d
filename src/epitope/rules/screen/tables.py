"""Building the sieve from what rules demand."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from epitope.kernels.jit import Records
from epitope.rules.model import Ends
from epitope.rules.ranges import ALL_ADDRESSES
from epitope.rules.screen import records as r
from epitope.rules.screen.grams import Grams
from epitope.rules.screen.needles import Demand, Traits
from epitope.rules.screen.sieve import Sieve, gram_hash

HALF_WORD = 1 << 63
Key = TypeVar("Key", bound=Hashable)


def accepts_app(tests: Iterable[tuple[str, bool]], app: int) -> bool:
    return all(app and (r.APP_NUMBERS[name] == app) != negated for name, negated in tests)


def _members(keys: Sequence[Key]) -> dict[Key, int]:
    """For each key, the mask of the entries that have it."""
    members: dict[Key, int] = defaultdict(int)
    for at, key in enumerate(keys):
        members[key] |= 1 << at
    return members


class _Masks:
    """Distinct masks, numbered as they come."""

    def __init__(self, entries: Sequence[Ends]) -> None:
        self._entries, self._rows = entries, {0: 0}

    def row(self, mask: int) -> int:
        return self._rows.setdefault(mask, len(self._rows))

    def by_value(self, keys: Sequence[Key], accepts: Callable[[Key, int], bool], values: int) -> Records:
        rows, members = np.zeros(1 << 16, np.int32), _members(keys)
        for value in range(values):
            rows[value] = self.row(sum(bits for key, bits in members.items() if accepts(key, value)))
        return rows

    def _steps(self, part: str) -> list[tuple[int, int]]:
        """Each bound of one part of the header, with the row that holds from there on."""
        changes = defaultdict(int, {0: 0})
        for bounds, bits in _members([getattr(ends, part) for ends in self._entries]).items():
            for bound in bounds:
                changes[bound] ^= bits
        mask = 0
        return [(at, self.row(mask := mask ^ changes[at])) for at in sorted(changes) if at < ALL_ADDRESSES[1]]

    def by_port(self, part: str) -> Records:
        bounds, rows = np.array(self._steps(part)).T
        return rows[np.searchsorted(bounds, np.arange(1 << 16), "right") - 1].astype(np.int32)

    def by_address(self, part: str) -> Records:
        steps = self._steps(part)
        return np.array([((at >> 64) - HALF_WORD, at % (1 << 64) - HALF_WORD, row) for at, row in steps], np.int64)

    def table(self) -> Records:
        return _words(self._rows, len(self._entries))


def _words(masks: Iterable[int], bits: int) -> Records:
    words = bits // 64 + 1
    return np.frombuffer(bytearray().join(mask.to_bytes(8 * words, "little") for mask in masks), "<i8").reshape(
        -1, words
    )


def build_sieve(demands: dict[int, Demand]) -> Sieve:
    """`demands` are keyed by their rule's place in the whole set."""
    places = sorted(demands, key=lambda place: (bool(demands[place].seekable), demands[place].traits))
    rows: list[tuple[int, ...]] = []
    links: list[tuple[int, int]] = []
    tests: list[Any] = []
    needles: list[tuple[int, ...]] = []
    patterns, grams = (
        bytearray(),
        Grams(each.content.pattern for demand in demands.values() for each in demand.seekable),
    )
    hashes, by_hash = np.zeros(1 << r.HASH_BITS, np.uint8), np.zeros(1 << r.HASH_BITS - r.CHAIN_SHIFT, np.int32)
    for place in places:
        rule, _, checked, seekable, least_size = demands[place]
        which, at, gram = grams.take([each.content.pattern for each in seekable])
        bounds = len(tests), len(tests) + len(rule.tests), len(needles), len(needles) + len(checked)
        tests += map(tuple, rule.tests)
        for content, span, start, end in [*checked, *seekable[which : which + 1]]:
            needles.append((len(patterns), len(content.pattern), start, end, span, content.nocase, content.negated))
            patterns += content.pattern.lower() if content.nocase else content.pattern
        for _ in rule.ends:
            hashed = gram_hash(gram)
            chain = hashed >> r.CHAIN_SHIFT
            rows.append((place, least_size, *bounds, bounds[-1], at, 0))
            links.append((gram, by_hash[chain]))
            if seekable:
                hashes[hashed], by_hash[chain] = 1, len(rows)
    entries = [(demands[place], ends) for place in places for ends in demands[place].rule.ends]
    masks = _Masks([ends for _, ends in entries])
    by_part = [
        masks.by_value([each.traits for each, _ in entries], Traits.accept, r.TRAITS),
        masks.by_value([each.rule.protos for each, _ in entries], lambda own, proto: not own or proto in own, 256),
        masks.by_value([each.rule.app_conditions for each, _ in entries], accepts_app, r.FAILED + 1),
        masks.by_port("src_port"),
        masks.by_port("dest_port"),
    ]
    addresses, table = (masks.by_address("src"), masks.by_address("dest")), masks.table()
    count = sum(not each.seekable for each, _ in entries)
    unsought = _words([(1 << count) - 1], count)[0]
    filled = np.packbits(table[:, : len(unsought)] & unsought != 0, axis=1, bitorder="little")
    return Sieve(
        np.array(rows, r.ENTRY),
        np.array(links, r.LINK),
        np.array(tests, r.TEST),
        np.array(needles, r.NEEDLE),
        np.frombuffer(patterns, np.uint8),
        table,
        np.stack(by_part),
        *addresses,
        unsought,
        _words((int.from_bytes(row, "little") for row in filled), len(unsought)),
        hashes,
        by_hash,
    )
