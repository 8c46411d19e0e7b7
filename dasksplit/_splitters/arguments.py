"""Checks of the arguments that several splitters share."""

from __future__ import annotations

from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, warn

RandomState: TypeAlias = int | np.random.RandomState | None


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
    """Draw the seed of a rule that workers evaluate."""
    return int(rng.randint(2**32, dtype=np.int64))


def whole_number(name: str, value: Any, least: int) -> int:
    """Check a count."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise SplitError(f"{name} must be a whole number of {least} or more; got {name}={value!r}.")
    return int(value)


def optional_bins(bins: Any) -> int | None:
    """Check the `bins` argument."""
    return None if bins is None else whole_number("bins", bins, 2)


def check_shuffle(shuffle: Any, random_state: RandomState) -> bool:
    """Check `shuffle`, and that a seed would have an effect."""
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
            f"n_splits={n_splits} is greater than the number of {unit}: {count:,}. "
            "Ask for fewer splits (--n-splits)."
        )


def check_class_sizes(n_splits: int, class_rows: Array) -> None:
    """Refuse, or warn of, classes that cannot reach every fold."""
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
