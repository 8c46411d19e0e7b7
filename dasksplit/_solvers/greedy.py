"""scikit-learn's `GroupKFold`: the largest group first, each to the lightest fold."""

from __future__ import annotations

import numpy as np

from dasksplit._base.arrays import Array, code_type, run_starts


def lightest_fold_first(rows: Array, n_folds: int) -> Array:
    """Return each group's fold. Ties go to the later group, and to the lower fold."""
    order = np.argsort(rows.astype(np.min_scalar_type(rows.max())), kind="stable")[::-1]
    sizes = rows[order]
    starts = run_starts(sizes).tolist()
    dealt = np.empty(len(rows), code_type(n_folds))
    loads = np.zeros(n_folds, np.int64)
    for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True):
        size = sizes[start]
        # Among groups of one size, the folds on the lowest level take turns, in a fixed order,
        # until they reach the next level. A million groups have only thousands of sizes.
        while start < stop:
            levels = loads // size
            lowest = levels == levels.min()
            turns = np.flatnonzero(lowest)
            turns = turns[np.argsort(loads[turns], kind="stable")]
            count = stop - start
            if not lowest.all():
                count = min(count, int(levels[~lowest].min() - levels.min()) * len(turns))
            taken = np.tile(turns, -(-count // len(turns)))[:count]
            dealt[start : start + count] = taken
            loads += np.bincount(taken, minlength=n_folds) * size
            start += count
    folds = np.empty_like(dealt)
    folds[order] = dealt
    return folds
