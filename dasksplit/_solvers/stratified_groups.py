"""The algorithm of scikit-learn's `StratifiedGroupKFold`, run on the class counts of each group.

Each group in turn is tried in every fold, and goes where it leaves the classes spread most evenly.
For example, take two folds and groups with the class counts (3, 0), (0, 3), (2, 0) and (0, 2). The
first two groups go to different folds. Each of the others joins the fold that lacks its class,
which gives (3, 2) and (2, 3).
"""

from __future__ import annotations

from importlib.util import find_spec

import numpy as np

from dasksplit._base.arrays import Array, code_type
from dasksplit._solvers.quotas import fill_empty_piles

_WORTH_COMPILING = 5_000  # With fewer groups, NumPy finishes in less time than numba takes to load.
_LONGEST_COMPILED_SUM = 128  # NumPy adds longer runs recursively, which numba cannot cache.


def stratified_folds(class_rows: Array, n_folds: int, rng: np.random.RandomState | None) -> Array:
    """Return each group's fold. Groups whose class counts vary the most are placed first."""
    order = np.arange(len(class_rows)) if rng is None else rng.permutation(len(class_rows))
    counts = np.ascontiguousarray(class_rows[order], np.float64)
    lopsided_first = np.argsort(-counts.std(axis=1), kind="stable")
    counts = counts[lopsided_first]

    short_sums = max(n_folds, counts.shape[1]) <= _LONGEST_COMPILED_SUM
    if len(counts) >= _WORTH_COMPILING and short_sums and find_spec("numba"):
        from dasksplit._solvers.stratified_compiled import place_compiled

        placed = place_compiled(counts, counts.sum(axis=0), n_folds)
    else:
        placed = place(counts, counts.sum(axis=0), n_folds)

    folds = np.empty(len(counts), code_type(n_folds))
    folds[order[lopsided_first]] = placed
    fill_empty_piles(folds, class_rows.sum(axis=1), n_folds)
    return folds


def place(counts: Array, totals: Array, n_folds: int) -> Array:
    """Return the fold of each group, placing the groups in order and trying all folds at once.

    The last bit of a float can decide a tie, so the operations are in the same order as
    scikit-learn's.
    """
    placed = np.empty(len(counts), np.int64)
    loads = np.zeros((n_folds, len(totals)))
    fold_rows = [0.0] * n_folds
    into_each_fold = np.eye(n_folds)[:, :, None]
    for group, added in enumerate(counts):
        trials = (loads + into_each_fold * added) / totals
        spreads = trials.std(axis=1).mean(axis=1).tolist()
        best = 0
        for fold in range(1, n_folds):
            tied = abs(spreads[fold] - spreads[best]) <= 1e-8 + 1e-5 * spreads[best]
            if spreads[fold] < spreads[best] or (tied and fold_rows[fold] < fold_rows[best]):
                best = fold
        loads[best] += added
        fold_rows[best] += float(added.sum())
        placed[group] = best
    return placed
