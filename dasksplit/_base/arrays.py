"""Small NumPy helpers for runs of values and for integer codes, such as fold numbers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def code_type(count: int) -> np.dtype[Any]:
    """Return the smallest signed integer type that holds the values from -1 to `count`."""
    return np.min_scalar_type(-count - 1)


def starts_of(sizes: Array) -> Array:
    """Given the sizes of consecutive runs along the first axis, return where each starts."""
    return np.cumsum(sizes, axis=0) - sizes


def run_starts(ordered: Array) -> Array:
    """Return where each run of equal values starts."""
    changes = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=changes[1:])
    return np.flatnonzero(changes)


def rows_by_code(codes: Array) -> Iterator[tuple[int, Array]]:
    """Yield each code that occurs, with its positions in ascending order."""
    if not len(codes):
        return
    lowest, highest = int(codes.min()), int(codes.max())
    codes = codes.astype(code_type(highest), copy=False)  # NumPy radix-sorts narrow integers.
    if highest - lowest < 8:
        found = ((code, np.flatnonzero(codes == code)) for code in range(lowest, highest + 1))
        yield from ((code, rows) for code, rows in found if len(rows))
        return
    order = np.argsort(codes, kind="stable")
    for rows in np.split(order, run_starts(codes[order])[1:]):
        yield int(codes[rows[0]]), rows


def sum_by_code(codes: Array, weights: Array, count: int) -> Array:
    """Sum the rows of `weights` for each of `count` codes. The code -1 means the last one."""
    sums = np.zeros((count, weights.shape[1]))
    # `bincount` copies its input, so work through the rows in windows to limit memory.
    length = max(count, 2**20)
    for start in range(0, len(codes), length):
        window = slice(start, start + length)
        slots = np.where(codes[window] < 0, count - 1, codes[window]).astype(np.intp)
        for total, column in zip(sums.T, weights[window].T, strict=True):
            total += np.bincount(slots, column, count)
    return sums.astype(np.int64)
