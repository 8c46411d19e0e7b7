"""The algorithm of scikit-learn's `GroupKFold`: each group, largest first, joins the smallest fold.

For example, groups of 5, 4, 3 and 3 rows go to the folds 0, 1, 1 and 0, which then have 8 and 7
rows. Groups of equal size are assigned in bulk, so the loop runs over the distinct sizes.
"""

from __future__ import annotations

import numpy as np

from dasksplit._base.arrays import Array, code_type, run_starts

_AT_ONCE = 2**20


def lightest_fold_first(rows: Array, n_folds: int) -> Array:
    """Return each group's fold.

    Among groups of equal size, the later one goes first. Among folds of equal size, the one with
    the lower number is chosen.
    """
    sizes = rows.astype(np.min_scalar_type(rows.max()))
    order = _descending_order(sizes)
    sizes = sizes[order]
    starts = run_starts(sizes).tolist()
    dealt = np.empty(len(rows), code_type(n_folds))
    loads = np.zeros(n_folds, np.int64)
    for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True):
        size = int(sizes[start])
        # A fold's level is its rows divided by this group size, rounded down. The folds on the
        # lowest level take turns, in a fixed order, until they reach the next level. This is fast
        # because a million groups have only thousands of distinct sizes.
        while start < stop:
            levels = loads // size
            lowest = levels == levels.min()
            turns = np.flatnonzero(lowest).astype(dealt.dtype)
            turns = turns[np.argsort(loads[turns], kind="stable")]
            count = min(stop - start, _AT_ONCE)
            if not lowest.all():
                count = min(count, int(levels[~lowest].min() - levels.min()) * len(turns))
            taken = np.tile(turns, -(-count // len(turns)))[:count]
            dealt[start : start + count] = taken
            loads += np.bincount(taken, minlength=n_folds) * size
            start += count
    folds = np.empty_like(dealt)
    folds[order] = dealt
    return folds


def _descending_order(sizes: Array) -> Array:
    """Return the order of a stable ascending sort, reversed."""
    size_bits, group_bits = int(sizes.max()).bit_length(), len(sizes).bit_length()
    if size_bits + group_bits > 64:
        return np.argsort(sizes, kind="stable")[::-1]
    # Packing each size with its group's number and sorting in place takes half of argsort's memory.
    packed = np.arange(len(sizes), dtype=np.uint64)
    for start in range(0, len(sizes), _AT_ONCE):
        window = slice(start, start + _AT_ONCE)
        packed[window] |= sizes[window].astype(np.uint64) << np.uint64(group_bits)
    packed.sort()
    packed &= np.uint64(2**group_bits - 1)
    return packed.view(np.int64)[::-1]
