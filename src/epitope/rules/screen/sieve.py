"""The screen's second pass: which rules might match each view.

A row of `masks` has a bit for each entry, and each part of a view's header picks a row. An entry is looked at if the
view holds its strongest content, found by a hash of four of its bytes, or if it has no strong content. It is kept if
every row has its bit, its tests pass and its contents are present.

Hyperscan is not used here, since it calls Python for each find, and so would wait on the thread that gives the verdict.
"""

from typing import NamedTuple

from numba.cpython.unsafe.numbers import trailing_zeros

from epitope.kernels.jit import Bytes, Record, Records, entry_kernel, hot_kernel, kernel
from epitope.kernels.octets import copy, find, le32, lower, u8
from epitope.rules.screen import records as r
from epitope.rules.screen.fields import passes

SIGN = -1 << 63


class Sieve(NamedTuple):
    entries: Records
    tests: Records
    needles: Records
    patterns: Bytes
    masks: Records
    rows: Records  # by each small part of the header, then by its value
    src_bounds: Records  # an address's high and low words with their signs flipped, and the row from there on
    dest_bounds: Records
    unsought: Records  # the mask of the entries with no strong content
    hashes: Records  # a bit for each gram's
    by_hash: Records  # the first entry with a gram of each hash, plus one


@kernel
def _row_of(bounds: Records, address: Records) -> int:
    high, low, first, last = address[0] ^ SIGN, address[1] ^ SIGN, 0, len(bounds) - 1
    while first < last:
        middle = (first + last + 1) // 2
        if bounds[middle, 0] < high or (bounds[middle, 0] == high and bounds[middle, 1] <= low):
            first = middle
        else:
            last = middle - 1
    return bounds[first, 2]


@hot_kernel
def gram_hash(gram: int) -> int:
    """The same in any letter case."""
    return ((gram | 0x20202020) * 0x9E3779B1 & 0xFFFFFFFF) >> 32 - r.HASH_BITS


@kernel
def _next_gram(hashes: Records, payload: Bytes, start: int) -> int:
    for at in range(max(start, 0), len(payload) - r.GRAM + 1):
        hashed = gram_hash(le32(payload, at))
        if hashes[hashed >> 6] >> (hashed & 63) & 1:
            return at
    return len(payload)


@kernel
def _stands_at(needle: Record, patterns: Bytes, window: Bytes, at: int) -> bool:
    if at < 0 or at + needle.size > len(window):
        return False
    for index in range(needle.size):
        byte = u8(window, at + index)
        if (lower(byte) if needle.nocase else byte) != u8(patterns, needle.at + index):
            return False
    return True


@kernel
def _is_present(needle: Record, patterns: Bytes, payload: Bytes) -> bool:
    window, first, at = payload[needle.start : needle.end], u8(patterns, needle.at), 0
    starts, is_exact = window[: max(len(window) - needle.size + 1, 0)], not needle.nocase or not 0x61 <= first <= 0x7A
    while at < len(starts):
        at = find(starts, at, first) if is_exact else at
        if _stands_at(needle, patterns, window, at):
            return True
        at += 1
    return False


@kernel
def _might_match(entry: Record, tests: Records, needles: Records, patterns: Bytes, view: Record, data: Bytes) -> bool:
    for index in range(entry.first_test, entry.end_test):
        if not passes(tests[index], view.fields):
            return False
    for index in range(entry.first_needle, entry.end_needle):
        if not _is_present(needles[index], patterns, data[view.at : view.end]):
            return False
    return True


@kernel
def _allowed(masks: Records, rows: tuple[int, ...], word: int) -> int:
    bits = -1
    for row in rows:
        bits &= masks[row, word]
    return bits


@entry_kernel
def sift(screens: Records, sieve: Sieve, first: int, serial: int, pairs: Records) -> tuple[int, int]:
    """Write (view, rule) pairs from view `first` on. Returns the view to go on from, and the number of pairs.

    `serial` numbers the screen's first view.
    """
    screen, count = screens[0], 0
    entries, tests, needles, patterns, masks, table, src_bounds, dest_bounds, unsought, hashes, by_hash = sieve
    for index in range(first, screen.view_count):
        if count + len(entries) > len(pairs):
            return index, count
        view = screen.views[index]
        ends = view.ends
        rows = (
            table[r.BY_TRAITS, view.traits] + 0,
            table[r.BY_PROTO, ends.proto] + 0,
            table[r.BY_APP, view.app] + 0,
            table[r.BY_SRC_PORT, ends.src_port] + 0,
            table[r.BY_DEST_PORT, ends.dest_port] + 0,
            _row_of(src_bounds, ends.src),
            _row_of(dest_bounds, ends.dest),
        )
        for word in range(len(unsought)):
            bits = unsought[word] & _allowed(masks, rows, word)
            while bits:
                entry = entries[64 * word + trailing_zeros(bits)]
                bits &= bits - 1
                if _might_match(entry, tests, needles, patterns, view, screen.data):
                    pairs[count, 0], pairs[count, 1], count = index, entry.rule, count + 1
        payload = screen.data[view.at : view.end]
        at = _next_gram(hashes, payload, 0)
        while at < len(payload):
            place = by_hash[gram_hash(le32(payload, at)) >> r.CHAIN_SHIFT] - 1
            while place >= 0:
                entry = entries[place]
                if entry.last_view != serial + index and _stands_at(
                    needles[entry.sought], patterns, payload, at - entry.gram_at
                ):
                    entry.last_view = serial + index
                    is_allowed = _allowed(masks, rows, place >> 6) >> (place & 63) & 1
                    if is_allowed and _might_match(entry, tests, needles, patterns, view, screen.data):
                        pairs[count, 0], pairs[count, 1], count = index, entry.rule, count + 1
                place = entry.same_hash - 1
            at = _next_gram(hashes, payload, at + 1)
    return screen.view_count, count


@entry_kernel
def keep_wanted(screens: Records, pairs: Records, ends: Records) -> tuple[int, int]:
    """Empty the screen, leaving at its front the views that have news or candidates. Returns their count and bytes.

    `pairs` is sorted, each a view above a rule. `ends` gets the end of each kept view's pairs.
    """
    screen, count, size, pair = screens[0], 0, 0, 0
    for index in range(screen.view_count):
        view, first = screen.views[index], pair
        while pair < len(pairs) and pairs[pair] >> 32 == index:
            pair += 1
        if view.news or pair > first:
            copy(screen.data, size, screen.data[view.ip_at : view.end])
            moved = view.ip_at - size
            view.ip_at, view.transport_at, view.at = size, view.transport_at - moved, view.at - moved
            size = view.end = view.end - moved
            if count < index:
                screen.views[count] = view
            ends[count], count = pair, count + 1
    screen.view_count = screen.used = 0
    return count, size
