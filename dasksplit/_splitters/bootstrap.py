"""Bootstrap splitters, whose train sets are drawn with replacement."""

from __future__ import annotations

import numpy as np

from dasksplit._base.errors import SplitError
from dasksplit._rules.schemes import TEST, Resamples
from dasksplit._rules.solution import Solution
from dasksplit._splitters.arguments import RandomState, draw_seed, whole_number
from dasksplit._splitters.base import Splitter
from dasksplit._splitters.data import DataToSplit, count_groups, count_rows

_ROWS_PER_TALLY = 2**21


class _Resampler(Splitter):
    """The base of the bootstrap splitters."""

    def __init__(self, n_splits: int = 5, *, random_state: RandomState = None) -> None:
        self.n_splits = whole_number("n_splits", n_splits, 1)
        self.random_state = random_state

    def _scheme(self, count: int, unit: str, rng: np.random.RandomState) -> Resamples:
        if count < 2:
            raise SplitError(f"A bootstrap needs at least 2 {unit}, and there is only 1.")
        return Resamples(count, self.n_splits, draw_seed(rng))


class Bootstrap(_Resampler):
    """Train on rows drawn with replacement, and test on the rows that were never drawn.

    Each train set has as many rows as the data. About 36.8% of the rows are left to test on.

    Parameters
    ----------
    n_splits : int, default 5
        The number of bootstrap samples.
    random_state : int or RandomState, optional
        The seed. Pass an int to get the same result on every call.

    Examples
    --------
    >>> import dasksplit as ds
    >>> train, test = next(ds.Bootstrap(random_state=0).split(range(100)))
    >>> len(train), len(set(train)) + len(test)
    (100, 100)
    """

    _instead_for_groups = "Use GroupBootstrap"

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        summary = count_rows(data)
        scheme = self._scheme(len(summary), "rows", rng)
        calls = [(scheme, start) for start in range(0, len(summary), _ROWS_PER_TALLY)]
        undrawn = np.sum(data.source.run_each(_undrawn, calls), axis=0)
        return summary.solution(scheme, np.array([[[len(summary), rows]] for rows in undrawn]))


def _undrawn(scheme: Resamples, start: int) -> list[int]:
    """Count each split's test rows in the range of positions from `start`. This reads no data."""
    units = np.arange(start, min(start + _ROWS_PER_TALLY, scheme.n_units))
    return [int((scheme.roles(units, split) == TEST).sum()) for split in range(scheme.n_splits)]


class GroupBootstrap(_Resampler):
    """Train on whole groups drawn with replacement, and test on the groups never drawn.

    Each sample makes as many draws as there are groups. If a group is drawn twice, each of its rows
    is in the train set twice.

    Parameters
    ----------
    n_splits : int, default 5
        The number of bootstrap samples.
    random_state : int or RandomState, optional
        The seed. Pass an int to get the same result on every call.

    Examples
    --------
    >>> import dasksplit as ds
    >>> users = list("aabbccdd")
    >>> train, test = next(ds.GroupBootstrap(random_state=0).split(users, groups=users))
    >>> len(train)
    8
    >>> {users[row] for row in train} & {users[row] for row in test}
    set()
    """

    _groups = "required"

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        summary = count_groups(data)
        scheme = self._scheme(len(summary), "groups", rng)
        units, weights = np.arange(len(summary)), summary.weights
        roles = (scheme.roles(units, split) for split in range(self.n_splits))
        sizes = [[np.maximum(role, 0) @ weights, (role == TEST) @ weights] for role in roles]
        return summary.solution(scheme, np.array(sizes))
