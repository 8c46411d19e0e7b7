"""A numba version of `stratified_groups.place` that gives the same result, bit for bit."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from dasksplit._base.arrays import Array


def _compiled(function: Callable[..., Any]) -> Any:
    try:
        return njit(cache=True, nogil=True)(function)
    # numba can write its cache neither beside the package nor in the home folder.
    except RuntimeError:
        return njit(nogil=True)(function)


@_compiled
def _sum_as_numpy(values: Array) -> float:
    """Sum up to 128 contiguous values in NumPy's order, which uses eight interleaved sums."""
    total = 0.0
    tail = len(values) - len(values) % 8
    if tail:
        lanes = np.zeros(8)
        for at in range(tail):
            lanes[at % 8] += values[at]
        low = (lanes[0] + lanes[1]) + (lanes[2] + lanes[3])
        total = low + ((lanes[4] + lanes[5]) + (lanes[6] + lanes[7]))
    for at in range(tail, len(values)):
        total += values[at]
    return total


@_compiled
def _sum_over_folds(values: Array, n_classes: int) -> float:
    # NumPy sums a column sequentially, unless it is the only column and therefore contiguous.
    return _sum_as_numpy(values) if n_classes == 1 else float(values.sum())


@_compiled
def place_compiled(counts: Array, totals: Array, n_folds: int) -> Array:
    """Return the fold of each group, as `stratified_groups.place` does."""
    n_groups, n_classes = counts.shape
    placed = np.empty(n_groups, np.int64)
    loads = np.zeros((n_folds, n_classes))
    fold_rows = np.zeros(n_folds)
    shares = np.empty(n_folds)
    deviations = np.empty(n_classes)
    for group in range(n_groups):
        best, least = 0, 0.0
        for fold in range(n_folds):
            for label in range(n_classes):
                for other in range(n_folds):
                    added = counts[group, label] if other == fold else 0.0
                    shares[other] = (loads[other, label] + added) / totals[label]
                mean = _sum_over_folds(shares, n_classes) / n_folds
                for other in range(n_folds):
                    shares[other] = (shares[other] - mean) * (shares[other] - mean)
                deviations[label] = np.sqrt(_sum_over_folds(shares, n_classes) / n_folds)
            spread = _sum_as_numpy(deviations) / n_classes
            tied = abs(spread - least) <= 1e-8 + 1e-5 * least
            if fold == 0 or spread < least or (tied and fold_rows[fold] < fold_rows[best]):
                best, least = fold, spread
        for label in range(n_classes):
            loads[best, label] += counts[group, label]
            fold_rows[best] += counts[group, label]
        placed[group] = best
    return placed
