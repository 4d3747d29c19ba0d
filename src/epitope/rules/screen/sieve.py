"""Which rules might match each view or HTTP message.

A row of `masks` has a bit for each entry, and each part of a view's header picks a row. An entry is looked at if the
view holds its rarest content, found by a hash of four of its bytes, or if it has no strong content. It is kept if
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
RECENT_ROWS = 1 << 12


class Sieve(NamedTuple):
    entries: Records
    links: Records
    tests: Records
    needles: Records
    patterns: Bytes
    masks: Records
    rows: Records  # by each small part of the header, then by its value
    src_bounds: Records  # an address's high and low words with their signs flipped, and the row from there on
    dest_bounds: Records
    unsought: Records  # the mask of the entries with no strong content
    filled: Records  # for each row, a bit for each word in which it has some of those
    hashes: Bytes  # 1 for each gram's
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


@kernel
def _recall_row(recent: Records, bounds: Records, address: Records) -> int:
    known = recent[(address[0] ^ address[1]) * 0x9E3779B1 >> 20 & RECENT_ROWS - 1]
    if known[0] != address[0] or known[1] != address[1] or not known[2]:
        known[0], known[1], known[2] = address[0], address[1], _row_of(bounds, address) + 1
    return known[2] - 1


@hot_kernel
def gram_hash(gram: int) -> int:
    """The same in any letter case."""
    return ((gram | r.ANY_CASE) * 0x9E3779B1 & 0xFFFFFFFF) >> 32 - r.HASH_BITS


@hot_kernel
def _next_gram(hashes: Bytes, payload: Bytes, at: int) -> int:
    if at < 0 or len(hashes) != 1 << r.HASH_BITS:  # knowing both, the compiler drops the loops' bounds checks
        return len(payload)
    while at + 11 <= len(payload):
        window, found = payload[at : at + 11], 0
        for offset in range(8):
            found |= hashes[gram_hash(le32(window, offset))] << offset
        if found:
            return at + trailing_zeros(found)
        at += 8
    while at + r.GRAM <= len(payload):
        if hashes[gram_hash(le32(payload, at))]:
            return at
        at += 1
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
def _might_match(
    entry: Record, tests: Records, needles: Records, patterns: Bytes, view: Record, spans: Records, data: Bytes
) -> bool:
    if view.end - view.at < entry.least_size:
        return False
    for index in range(entry.first_test, entry.end_test):
        if not passes(tests[index], view.fields):
            return False
    for index in range(entry.first_needle, entry.end_needle):
        needle, start, end = needles[index], 0, view.end - view.at
        if needle.span >= 0:
            start, end = spans[needle.span, 0] + 0, spans[needle.span, 1] + 0
        if start < 0 or _is_present(needle, patterns, data[view.at + start : view.at + end]) == needle.negated:
            return False
    return True


@kernel
def _allowed(masks: Records, rows: tuple[int, ...], word: int) -> int:
    bits = -1
    for row in rows:
        bits &= masks[row, word]
    return bits


@entry_kernel
def sift(
    sieve: Sieve, recent: Records, views: Records, spans: Records, data: Bytes, first: int, serial: int, pairs: Records
) -> tuple[int, int]:
    """Write pairs from view `first` on. Returns the view to go on from, and the number of pairs.

    `serial` numbers the first of the views. `spans` has a row for each view, or one for all.
    """
    entries, links, tests, needles, patterns, masks, table = sieve[:7]
    src_bounds, dest_bounds, unsought, filled, hashes, by_hash = sieve[7:]
    count = 0
    for index in range(first, len(views)):
        if count + len(entries) > len(pairs):
            return index, count
        view, own = views[index], spans[min(index, len(spans) - 1)]
        ends = view.ends
        rows = (
            table[r.BY_TRAITS, view.traits] + 0,
            table[r.BY_PROTO, ends.proto] + 0,
            table[r.BY_APP, view.app] + 0,
            table[r.BY_SRC_PORT, ends.src_port] + 0,
            table[r.BY_DEST_PORT, ends.dest_port] + 0,
            _recall_row(recent[0], src_bounds, ends.src),
            _recall_row(recent[1], dest_bounds, ends.dest),
        )
        for block in range(filled.shape[1]):
            words = _allowed(filled, rows, block)
            while words:
                word, words = 64 * block + trailing_zeros(words), words & words - 1
                bits = unsought[word] & _allowed(masks, rows, word)
                while bits:
                    entry, bits = entries[64 * word + trailing_zeros(bits)], bits & bits - 1
                    if _might_match(entry, tests, needles, patterns, view, own, data):
                        pairs[count], count = index << 32 | entry.rule, count + 1
        payload = data[view.at : view.end]
        at = _next_gram(hashes, payload, 0)
        while at < len(payload):
            gram = le32(payload, at) | r.ANY_CASE
            place = by_hash[gram_hash(gram) >> r.CHAIN_SHIFT] - 1
            while place >= 0:
                entry = entries[place]
                if (
                    links[place].gram == gram
                    and entry.last_view != serial + index
                    and _stands_at(needles[entry.sought], patterns, payload, at - entry.gram_at)
                ):
                    entry.last_view = serial + index
                    is_allowed = _allowed(masks, rows, place >> 6) >> (place & 63) & 1
                    if is_allowed and _might_match(entry, tests, needles, patterns, view, own, data):
                        pairs[count], count = index << 32 | entry.rule, count + 1
                place = links[place].next - 1
            at = _next_gram(hashes, payload, at + 1)
    return len(views), count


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
            if pair == first and not view.news & r.TO_PARSE:
                view.end = view.at
            copy(screen.data, size, screen.data[view.ip_at : view.end])
            moved = view.ip_at - size
            view.ip_at, view.transport_at, view.at = size, view.transport_at - moved, view.at - moved
            size = view.end = view.end - moved
            if count < index:
                screen.views[count] = view
            ends[count], count = pair, count + 1
    screen.view_count = screen.used = 0
    return count, size
