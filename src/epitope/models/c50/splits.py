"""The kernels that weigh each column's best test at a node."""

from math import log2

from epitope.kernels.jit import Records, entry_kernel, kernel

BINS = 512  # the next bin holds the missing values
MOST_LEAST = 25.0


@kernel
def _spread(weight: float) -> float:
    return weight * log2(weight) if weight > 1e-9 else 0.0


@entry_kernel
def count(codes: Records, labels: Records, rows: Records, weights: Records, counts: Records) -> None:
    """Sum the rows' weights by column, bin and class."""
    for at in range(len(rows)):
        own, label, weight = codes[rows[at]], labels[rows[at]], weights[at]
        for column in range(len(own)):
            counts[column, own[column], label] += weight


@kernel
def _total(counts: Records) -> float:
    total = 0.0
    for each in counts:
        total += each
    return total


@kernel
def _best_cut(bins: Records, known: Records, left: Records, least: float, result: Records) -> int:
    """Leaves the least remaining entropy, the split's own, and the bin in `result`. Returns the cuts tried."""
    total, below, tried = _total(known), 0.0, 0
    left[:] = 0
    for at in range(len(bins)):
        weight = _total(bins[at])
        if weight <= 1e-9:
            continue
        below += weight
        for label in range(len(left)):
            left[label] += bins[at, label]
        if total - below < least:
            break
        if below >= least:
            tried += 1
            remaining = sides = _spread(below) + _spread(total - below)
            for label in range(len(left)):
                remaining -= _spread(left[label]) + _spread(known[label] - left[label])
            if remaining < result[0]:
                result[0], result[1], result[2] = remaining, _spread(total) - sides, at
    return tried


@kernel
def _all_ways(bins: Records, total: float, least: float, result: Records) -> None:
    remaining, sides, large = 0.0, 0.0, 0
    for own in bins:
        weight = _total(own)
        large += weight >= least
        sides += _spread(weight)
        for each in own:
            remaining -= _spread(each)
    if large >= 2:
        result[0], result[1] = remaining + sides, _spread(total) - sides


@entry_kernel
def weigh(counts: Records, sizes: Records, ordered: Records, least: float, scratch: Records, results: Records) -> None:
    """Each column's gain, the information in its split, and the bin to cut after. Missing values add no gain."""
    known, left = scratch[0], scratch[1]
    for column in range(len(counts)):
        bins, result = counts[column, : sizes[column]], results[column]
        known[:] = 0
        for at in range(len(bins)):
            for label in range(len(known)):
                known[label] += bins[at, label]
        total, missing = _total(known), _total(counts[column, BINS])
        entropy = _spread(total)
        for each in known:
            entropy -= _spread(each)
        result[0], result[1], result[2], cost = entropy, 0, 0, 0.0
        if ordered[column]:
            # Having many cuts to choose from is paid for (Quinlan, 1996).
            tried = _best_cut(bins, known, left, max(least, min(0.1 * total / len(known), MOST_LEAST)), result)
            cost = log2(max(tried, 1))
        else:
            _all_ways(bins, total, least, result)
        result[0] = entropy - result[0] - cost
        result[1] += _spread(total + missing) - _spread(total) - _spread(missing)
