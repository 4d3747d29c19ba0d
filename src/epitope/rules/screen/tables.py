"""Building the sieve from the rules on packets and streams."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from epitope.kernels.jit import Records
from epitope.rules.keywords.content import Content
from epitope.rules.model import PAYLOAD, Ends, Rule
from epitope.rules.patterns import plain_contents, strength
from epitope.rules.ranges import ALL_ADDRESSES, Bounds
from epitope.rules.screen import records as r
from epitope.rules.screen.sieve import Sieve, gram_hash

WORTH_SEEKING = 6  # a weaker pattern is found too often
COMMONEST = frozenset(b" \r\n0etaoinsrlc")
NEARLY_FIXED = 16  # a pattern with this few possible places is quick to check
MOST_NEEDLES, MOST_GRAMS = 4, 32
FAR = (1 << 31) - 1
HALF_WORD = 1 << 63


def _window(content: Content) -> tuple[int, int]:
    start, depth = content.offset or 0, content.depth
    if isinstance(start, str):
        return 0, FAR
    return min(start, FAR), min(start + depth, FAR) if isinstance(depth, int) else FAR


def _is_fixed(content: Content) -> bool:
    start, end = _window(content)
    return end - start - len(content.pattern) < NEARLY_FIXED


def _contents(rule: Rule) -> list[Content]:
    """The cheapest to rule out first."""
    contents = [each for section in rule.sections if section.buffer == PAYLOAD for each in plain_contents(section)]
    return sorted(contents, key=lambda content: (not _is_fixed(content), -strength(content)))


def _sought(contents: list[Content]) -> Content | None:
    return max(
        (each for each in contents if len(each.pattern) >= r.GRAM and strength(each) >= WORTH_SEEKING),
        key=strength,
        default=None,
    )


def _gram(pattern: bytes, used: Counter[int]) -> tuple[int, int]:
    """The place and hash of the four bytes least likely to be met: varied, not plain words, and not yet taken."""

    def cost(at: int) -> int:
        gram = pattern[at : at + r.GRAM].lower()
        return (
            used[hashes[at]]
            - 2 * len(set(gram))
            + sum(3 if byte in b"\0\1\xff" else byte in COMMONEST for byte in gram)
        )

    places = range(min(len(pattern) - r.GRAM + 1, MOST_GRAMS))
    hashes = [gram_hash(int.from_bytes(pattern[at : at + r.GRAM], "little")) for at in places]
    best = min(places, key=cost)
    used[hashes[best]] += 1
    return best, hashes[best]


def _accepts_traits(rule: Rule, traits: int) -> bool:
    has_payload = any(section.buffer == PAYLOAD for section in rule.sections)
    if rule.once_each_way:
        wanted = r.FIRST_THIS_WAY
    elif rule.only_stream:
        wanted = r.IS_CHUNK
    elif rule.app_tests and not rule.sections and not rule.tests and not rule.conditions:
        wanted = r.APP_JUST_KNOWN
    else:
        wanted = r.FOR_STREAM_RULES * rule.on_stream | r.FOR_PACKET_RULES * (rule.on_packets or not has_payload)
        # As in Suricata, a rule that asks only for a protocol is tried once more on a connection that was not closed.
        wanted |= r.LEFT_OPEN if rule.app and not rule.sections and not rule.tests else 0
    return (
        traits & wanted != 0
        and int(traits & r.TO_CLIENT != 0) in rule.sides
        and rule.established in (None, traits & r.ESTABLISHED != 0)
        and (traits & r.HAS_PAYLOAD != 0 or not has_payload)
    )


def accepts_app(rule: Rule, app: int) -> bool:
    tests = [*rule.app_tests, *([(rule.app, False)] if rule.app else [])]
    return all(app and (r.APP_NUMBERS[name] == app) != negated for name, negated in tests)


class _Masks:
    """Distinct masks, numbered as they come."""

    def __init__(self, entries: Sequence[tuple[Rule, Ends]]) -> None:
        self._entries, self._rows = entries, {0: 0}

    def row(self, mask: int) -> int:
        return self._rows.setdefault(mask, len(self._rows))

    def by_value(self, accepts: Callable[[Rule, int], bool], values: int) -> Records:
        rows = np.zeros(1 << 16, np.int32)
        for value in range(values):
            rows[value] = self.row(sum(1 << at for at, (rule, _) in enumerate(self._entries) if accepts(rule, value)))
        return rows

    def _steps(self, part: str) -> list[tuple[int, int]]:
        """Each bound of one part of the header, with the row that holds from there on."""
        members: dict[Bounds, int] = defaultdict(int)
        for at, (_, ends) in enumerate(self._entries):
            members[getattr(ends, part)] |= 1 << at
        changes = defaultdict(int, {0: 0})
        for bounds, bits in members.items():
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


def build_sieve(rules: dict[int, Rule]) -> Sieve:
    """`rules` are keyed by their place in the whole set."""
    sought = {place: _sought(_contents(rule)) for place, rule in rules.items()}
    places = sorted(rules, key=lambda place: sought[place] is not None)
    rows: list[tuple[int, ...]] = []
    tests: list[Any] = []
    needles: list[tuple[int, ...]] = []
    patterns, by_hash, used = bytearray(), np.zeros(1 << r.HASH_BITS - r.CHAIN_SHIFT, np.int32), Counter[int]()
    for place in places:
        rule, best, first_test, first_needle = rules[place], sought[place], len(tests), len(needles)
        tests += map(tuple, rule.tests)
        for content in [*_contents(rule)[:MOST_NEEDLES], *([best] if best else [])]:
            needles.append((len(patterns), len(content.pattern), *_window(content), content.nocase))
            patterns += content.pattern.lower() if content.nocase else content.pattern
        end_needle = len(needles) - bool(best)
        for _ in rule.ends:
            at, hashed = _gram(best.pattern, used) if best else (0, 0)
            chain = hashed >> r.CHAIN_SHIFT
            rows.append((place, first_test, len(tests), first_needle, end_needle, end_needle, at, by_hash[chain], 0))
            if best:
                by_hash[chain] = len(rows)
    masks = _Masks([(rules[place], ends) for place in places for ends in rules[place].ends])
    by_part = [
        masks.by_value(_accepts_traits, r.TRAITS),
        masks.by_value(lambda rule, proto: rule.protos is None or proto in rule.protos, 256),
        masks.by_value(accepts_app, r.FAILED + 1),
        masks.by_port("src_port"),
        masks.by_port("dest_port"),
    ]
    addresses = masks.by_address("src"), masks.by_address("dest")
    unsought = sum(len(rules[place].ends) for place in places if not sought[place])
    return Sieve(
        np.array(rows, r.ENTRY),
        np.array(tests, r.TEST),
        np.array(needles, r.NEEDLE),
        np.frombuffer(patterns, np.uint8),
        masks.table(),
        np.stack(by_part),
        *addresses,
        _words([(1 << unsought) - 1], unsought)[0],
        _words([sum(1 << hashed for hashed in used)], 1 << r.HASH_BITS)[0],
        by_hash,
    )
