"""Reproduce scikit-learn's shuffles exactly, by making the same calls on a `RandomState`.

These functions need memory for every unit. A permutation of the units is cut into consecutive runs.
For example, if the units 0 to 3 are shuffled to 2, 0, 3, 1, two folds get (2, 0) and (3, 1). The
units' folds are then 0, 1, 0, 1.
"""

from __future__ import annotations

import numpy as np

from dasksplit._base.arrays import Array, code_type, starts_of


def shuffled_folds(quotas: Array, rng: np.random.RandomState) -> Array:
    """Return each unit's fold when a permutation of the units is cut into runs."""
    folds = np.empty(quotas.sum(), code_type(len(quotas)))
    folds[_permutation(len(folds), rng)] = np.arange(len(quotas), dtype=folds.dtype).repeat(quotas)
    return folds


def shuffled_class_folds(quotas: Array, appearance: Array, rng: np.random.RandomState) -> Array:
    """Return each unit's fold when each class in turn shuffles its fold numbers."""
    numbers = np.arange(quotas.shape[1], dtype=code_type(quotas.shape[1]))
    by_class = [numbers.repeat(row) for row in quotas]
    for label in appearance:
        rng.shuffle(by_class[label])
    return np.concatenate(by_class)


def sample(
    count: int, n_train: int, n_test: int, rng: np.random.RandomState
) -> tuple[Array, Array]:
    """Return the train and test units of one `ShuffleSplit` draw."""
    order = _permutation(count, rng)
    return order[n_test : n_test + n_train], order[:n_test]


def class_sample(quotas: Array, order: Array, rng: np.random.RandomState) -> tuple[Array, Array]:
    """Return the train and test units of one `StratifiedShuffleSplit` draw."""
    sizes = quotas.sum(axis=1)
    starts = starts_of(sizes)
    trains, tests = [], []
    for label in order:
        units = _permutation(int(sizes[label]), rng) + starts[label : label + 1]
        n_train, n_test, _ = quotas[label]
        trains.append(units[:n_train])
        tests.append(units[n_train : n_train + n_test])
    train, test = np.concatenate(trains), np.concatenate(tests)
    rng.shuffle(train)
    rng.shuffle(test)
    return train, test


def sample_piles(count: int, train: Array, test: Array) -> Array:
    """Return each unit's pile in a `Samples` scheme."""
    piles = np.full(count, 2, np.int8)
    piles[train] = 0
    piles[test] = 1
    return piles


def _permutation(count: int, rng: np.random.RandomState) -> Array:
    # The same order as `rng.permutation(count)`, in half the memory.
    order = np.arange(count, dtype=np.int32 if count < 2**31 else np.int64)
    rng.shuffle(order)
    return order
