"""Validate the arguments that several splitters share."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from math import isclose
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._storage.layout import check_fold_names

RandomState: TypeAlias = int | np.random.RandomState | None

_MOST_PARTS = 100
_LONGEST_NAME = 80  # In bytes. A part's name must still fit in a file name once it is escaped.


def generator(random_state: Any) -> np.random.RandomState:
    """Interpret `random_state` as scikit-learn does."""
    if random_state is None or random_state is np.random:
        return np.random.mtrand._rand
    if isinstance(random_state, np.random.RandomState):
        return random_state
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 2**32:
        return np.random.RandomState(int(random_state))
    raise SplitError(
        f"random_state={random_state!r} must be None, a whole number from 0 to 2**32 - 1, or a "
        "numpy.random.RandomState."
    )


def draw_seed(rng: np.random.RandomState) -> int:
    """Draw a seed to store in a rule, so that all workers make the same random choices."""
    return int(rng.randint(2**32, dtype=np.int64))


def whole_number(name: str, value: Any, least: int) -> int:
    """Return the argument `name` as an int. Raise an error unless it is an integer >= `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise SplitError(f"{name} must be a whole number of {least} or more; got {name}={value!r}.")
    return int(value)


def optional_bins(bins: Any) -> int | None:
    """Check the `bins` argument."""
    return None if bins is None else whole_number("bins", bins, 2)


def check_shuffle(shuffle: Any, random_state: RandomState) -> bool:
    """Check that `shuffle` is a bool, and that `random_state` is given only with shuffling."""
    if not isinstance(shuffle, bool):
        raise TypeError(f"shuffle must be True or False; got {shuffle!r}.")
    if not shuffle and random_state is not None:
        raise SplitError(
            "A random_state has no effect since shuffle is False. Pass shuffle=True (--shuffle), "
            "or leave out random_state (--seed)."
        )
    return shuffle


def check_enough(n_splits: int, count: int, unit: str) -> None:
    """Refuse more folds than there are rows or groups."""
    if n_splits > count:
        raise SplitError(
            f"n_splits={n_splits} is greater than the number of {unit}: {count:,}. Lower n_splits."
        )


def check_class_sizes(n_splits: int, class_rows: Array) -> None:
    """Warn if some class has fewer rows than there are folds. Raise an error if all classes do."""
    if class_rows.max() < n_splits:
        raise SplitError(
            f"n_splits={n_splits} is greater than the number of members in each class. Ask for "
            "fewer splits or, if the label is numeric, pass bins=N (--bins N)."
        )
    if class_rows.min() < n_splits:
        warn(
            f"The least populated class in y has only {class_rows.min()} members, so with "
            f"n_splits={n_splits} some folds get none of it."
        )


def warn_of_rare_labels(n_piles: int, units: Array, names: list[str], unit: str) -> None:
    """Warn about labels that some rows or groups have, but too few to reach every fold or part."""
    if rare := [names[at] for at in np.flatnonzero((units > 0) & (units < n_piles))]:
        warn(
            f"{len(rare):,} of the labels are in fewer than {n_piles} {unit}, so some folds get "
            f"none of them: {listed(rare, 5)}."
        )


def check_class_groups(n_splits: int, class_rows: Array, names: list[str]) -> None:
    """Warn about classes that have enough rows for every fold, but are in too few groups."""
    groups = np.count_nonzero(class_rows, axis=0)
    scarce = np.flatnonzero((groups < n_splits) & (class_rows.sum(axis=0) >= n_splits))
    if len(scarce):
        counts = ", ".join(f"{names[at]!r} in {groups[at]}" for at in scarce[:5])
        warn(
            f"Some classes are in fewer groups than the n_splits={n_splits} folds ({counts}), so "
            "some folds get none of them. Ask for fewer splits, or merge those classes."
        )


def check_part_names(name: str, parts: Any, example: str) -> None:
    """Check that an argument is a mapping whose keys are valid names for parts."""
    if not isinstance(parts, Mapping) or not 2 <= len(parts) <= _MOST_PARTS:
        raise SplitError(f"{name} must name 2 to {_MOST_PARTS} parts, {example}; got {parts!r}.")
    for part in parts:
        if not isinstance(part, str) or not 0 < len(part.encode()) <= _LONGEST_NAME:
            raise SplitError(
                f"A part's name must be text of 1 to {_LONGEST_NAME} bytes, not {part!r}."
            )
    check_fold_names(list(parts))


def checked_shares(name: str, shares: Mapping[str, Any]) -> dict[str, float]:
    """Check that an argument maps part names to fractions that add up to 1, and return it."""
    example = f'such as {{"train": 0.8, "test": 0.2}} (--{name} train=0.8,test=0.2)'
    check_part_names(name, shares, example)
    for part, share in shares.items():
        if not isinstance(share, Real) or not 0 < float(share) < 1:
            raise SplitError(f"The size of {part!r} is {share!r}. Give fractions, {example}.")
    if not isclose(total := sum(shares.values()), 1, abs_tol=1e-7):
        raise SplitError(f"The sizes add up to {total:.8g}. Make them add up to 1, {example}.")
    return {part: float(share) for part, share in shares.items()}


def exact_share(share: Any) -> Fraction:
    """Return the exact fraction that a float stands for, so that 0.1 of 30 rows is exactly 3."""
    return Fraction(str(share)).limit_denominator(10**12)
