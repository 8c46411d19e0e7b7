"""Shuffles and bootstrap samples that each partition can compute for its own rows.

The results depend only on the seeds and the positions, so no process has to hold a value for every
row.
"""

from __future__ import annotations

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._columns.hashing import random_words

_ROUNDS = 8
# Ranges up to this size are shuffled by sorting random words, because a Feistel network over few
# bits is measurably biased.
_SORTED_UP_TO = 4096
_DRAW_BLOCK = 2**16


def permute(positions: Array, size: int, *seeds: int) -> Array:
    """Return where a seeded permutation of ``range(size)`` sends each of the positions.

    Large ranges use a Feistel network, which maps each position without building the permutation.
    """
    if size <= _SORTED_UP_TO:
        return np.argsort(random_words(size, *seeds), kind="stable")[positions]

    bits = (size - 1).bit_length()
    widths = (bits // 2, bits - bits // 2)
    tables = [
        (
            random_words(2 ** widths[turn % 2], *seeds, turn)
            >> np.uint64(64 - widths[1 - turn % 2])
        ).astype(np.intp)
        for turn in range(_ROUNDS)
    ]

    def feistel(values: Array) -> Array:
        halves = [values & (2 ** widths[0] - 1), values >> widths[0]]
        for turn, table in enumerate(tables):
            halves[1 - turn % 2] ^= table.take(halves[turn % 2])
        return np.asarray(halves[1] << widths[0] | halves[0])

    result = np.empty(len(positions), np.int64)
    for start in range(0, len(positions), _DRAW_BLOCK):
        window = feistel(positions[start : start + _DRAW_BLOCK])
        # The network permutes a range whose size is a power of two. Apply it again to results that
        # are out of range ("cycle walking"), which keeps the mapping a permutation.
        outside = np.flatnonzero(window >= size)
        while len(outside):
            window[outside] = walked = feistel(window[outside])
            outside = outside[walked >= size]
        result[start : start + _DRAW_BLOCK] = window
    return result


def bootstrap_counts(start: int, stop: int, size: int, seed: int, split: int) -> Array:
    """Return how often each item in ``range(start, stop)`` is drawn in a bootstrap of `size` items.

    The `size` draws are divided down a binary tree, with one binomial sample at each node. The
    result is exactly multinomial, and only the branches that overlap the range are visited.
    `RandomState` is used because NumPy keeps its streams the same in every version.
    """
    counts = np.empty(stop - start, np.int8)
    rng = np.random.RandomState(0)
    pending = [(0, size, size)]
    while pending:
        low, high, draws = pending.pop()
        if high <= start or stop <= low:
            continue
        rng.seed([seed, split, *divmod(low, 2**32), *divmod(high, 2**32)])
        if high - low > _DRAW_BLOCK:
            middle = (low + high) // 2
            left = int(rng.binomial(draws, (middle - low) / (high - low)))
            pending += [(low, middle, left), (middle, high, draws - left)]
            continue
        while True:
            drawn = np.bincount(rng.randint(0, high - low, draws, np.int32), minlength=high - low)
            # A tiny sample may draw every item and leave nothing to test on. If so, draw again.
            if high - low < size or not drawn.all():
                break
        first, last = max(low, start), min(high, stop)
        counts[first - start : last - start] = drawn[first - low : last - low]
    return counts
