"""Shuffles and bootstrap samples that each partition can compute for its own rows.

The results depend only on the seeds and the positions, so no process has to hold a value for every
row.
"""

from __future__ import annotations

import numpy as np

from dasksplit._base.arrays import Array, code_type, rows_by_code
from dasksplit._columns.hashing import random_words

_ROUNDS = 8
# Ranges up to this size are shuffled by sorting random words, because a Feistel network over few
# bits is measurably biased.
_SORTED_UP_TO = 4096
_DRAW_BLOCK = 2**16
_WORDS_AT_ONCE = 2**17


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


def permute_classes(ranks: Array, classes: Array, sizes: Array, *seeds: int) -> Array:
    """Call `permute` for the ranks of each class, with the class's number as one more seed.

    `sizes` has the size of every class. Small classes are shuffled many at a time.
    """
    result = np.empty(len(ranks), np.int64)
    present = np.flatnonzero(np.bincount(classes, minlength=len(sizes)))
    present = present[np.argsort(sizes[present], kind="stable")]
    batches, start = [], 0
    while start < len(present):
        # A batch has small classes of about one size, or else a single large class.
        size = int(sizes[present[start]])
        stop = min(
            start + max(_WORDS_AT_ONCE // size, 1),
            int(sizes[present].searchsorted(min(2 * size, _SORTED_UP_TO), side="right")),
        )
        batches.append(present[start : max(stop, start + 1)])
        start += len(batches[-1])
    batch_of, row_of = np.zeros((2, len(sizes)), np.intp)
    for number, batch in enumerate(batches):
        batch_of[batch], row_of[batch] = number, np.arange(len(batch))

    for number, rows in rows_by_code(batch_of.astype(code_type(len(batches))).take(classes)):
        batch = batches[number]
        width = int(sizes[batch[-1]])
        if len(batch) == 1:
            result[rows] = permute(ranks[rows], width, *seeds, int(batch[0]))
            continue
        words = random_words(width, *seeds, batch[:, None])
        words[np.arange(width) >= sizes[batch, None]] = np.iinfo(np.uint64).max  # Sorts last.
        # The words of one class all differ, so the order does not depend on the kind of sort.
        result[rows] = np.argsort(words, axis=1)[row_of[classes[rows]], ranks[rows]]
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
