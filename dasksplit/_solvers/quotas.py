"""Compute how many rows or groups each fold, side or part gets.

Shares seldom give whole numbers. So each share is rounded down, and the rest is handed out one by
one. For example, ten rows in three folds give 3 each, and the remaining row goes to the first fold:
4, 3, 3.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, floor
from numbers import Integral, Real

import numpy as np

from dasksplit._base.arrays import Array, starts_of
from dasksplit._base.errors import SplitError


def fold_quotas(class_rows: Array, appearance: Array, n_folds: int) -> Array:
    """Return the rows of each class in each fold, in the shape (classes, folds).

    The counts are those of sorting the rows by class, in order of first appearance, and assigning
    them to the folds in turn.
    """
    sizes = class_rows[appearance]
    turn = (np.arange(n_folds) - starts_of(sizes)[:, None]) % n_folds
    quotas = np.empty_like(turn)
    quotas[appearance] = sizes[:, None] // n_folds + (turn < sizes[:, None] % n_folds)
    return quotas


def even_quotas(count: int, n_folds: int) -> Array:
    """Return the fold sizes for `count` items. The first folds get the remainder, one each."""
    return count // n_folds + (np.arange(n_folds) < count % n_folds)


def train_test_sizes(
    count: int, train_size: float | None, test_size: float | None, default: float, unit: str
) -> tuple[int, int]:
    """Return the train and test counts. As in scikit-learn, test rounds up and train down."""
    if train_size is None and test_size is None:
        test_size = default
    for name, size in (("train_size", train_size), ("test_size", test_size)):
        limit = count if isinstance(size, Integral) else 1
        valid = isinstance(size, Real) and not isinstance(size, bool) and 0 < float(size) < limit
        if size is not None and not valid:
            raise SplitError(
                f"{name}={size!r} must be a fraction between 0 and 1, or a whole number above 0 "
                f"and below the number of {unit}, {count:,}."
            )

    train = test = None
    if train_size is not None:
        train = int(train_size) if isinstance(train_size, Integral) else floor(train_size * count)
    if test_size is not None:
        test = int(test_size) if isinstance(test_size, Integral) else ceil(test_size * count)
    train = count - (test or 0) if train is None else train
    test = count - train if test is None else test

    asked = f"train_size={train_size} and test_size={test_size}"
    fractions = [size for size in (train_size, test_size) if size is not None and size < 1]
    if train + test > count or sum(fractions) > 1:
        raise SplitError(f"{asked} add up to more than the {count:,} {unit}. Lower one of them.")
    if not train:
        raise SplitError(f"With {count:,} {unit}, {asked} leave the train set empty. Change them.")
    return train, test


def proportional_draw(class_rows: Array, count: int, rng: np.random.RandomState) -> Array:
    """Return how many of `count` rows to take from each class, in proportion to the class sizes.

    Each class gets its share rounded down, and the classes with the largest remainders get one
    more. Ties are broken with `rng` in the same way as in scikit-learn.
    """
    exact = class_rows / class_rows.sum() * count
    taken = np.floor(exact).astype(np.int64)
    remainders = exact - taken
    short = count - int(taken.sum())
    for remainder in np.unique(remainders)[::-1]:
        if short <= 0:
            break
        lucky = rng.permutation(np.flatnonzero(remainders == remainder))[:short]
        taken[lucky] += 1
        short -= len(lucky)
    return taken


def part_sizes(rows: int, shares: Sequence[float]) -> Array:
    """Return each part's share rounded to whole rows, except that no part is empty."""
    exact = np.array(shares) * rows
    totals = np.floor(exact).astype(np.int64)
    totals[np.argsort(totals - exact, kind="stable")[: rows - totals.sum()]] += 1
    for empty in np.flatnonzero(totals == 0):
        totals[totals.argmax()] -= 1
        totals[empty] = 1
    return np.asarray(totals)


def part_quotas(class_rows: Array, shares: Sequence[float], rng: np.random.RandomState) -> Array:
    """Return the rows of each class in each part, in the shape (classes, parts)."""
    totals = part_sizes(int(class_rows.sum()), shares)
    quotas = np.zeros((len(class_rows), len(shares)), np.int64)
    # The smallest part draws first, because the last part absorbs all the rounding errors.
    for part in np.argsort(totals, kind="stable"):
        quotas[:, part] = proportional_draw(class_rows - quotas.sum(axis=1), totals[part], rng)
    return quotas


def fill_empty_piles(piles: Array, rows: Array, n_piles: int) -> None:
    """Give each empty pile one group, in place.

    It gets the smallest group of the largest pile that has two or more groups.
    """
    for empty in np.flatnonzero(np.bincount(piles, minlength=n_piles) == 0):
        can_spare = np.bincount(piles, minlength=n_piles) > 1
        donor = (np.bincount(piles, rows, n_piles) * can_spare).argmax()
        members = np.flatnonzero(piles == donor)
        piles[members[rows[members].argmin()]] = empty
