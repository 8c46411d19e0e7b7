"""Splitters that test on single rows, or on combinations of them."""

from __future__ import annotations

from typing import Any

import numpy as np

from dasksplit._base.errors import SplitError
from dasksplit._rules.schemes import LeaveOut
from dasksplit._rules.solution import Solution
from dasksplit._splitters.arguments import whole_number
from dasksplit._splitters.base import Splitter
from dasksplit._splitters.data import DataToSplit, count_rows


class _LeaveRowsOut(Splitter):
    """The base of the splitters that test on each combination of `p` rows."""

    p = 1

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Count the rows, and return the number of splits.

        Parameters
        ----------
        X : table or array-like
            The data, as in `split`.
        y, groups : optional
            Ignored.

        Returns
        -------
        int
            The number of ways to choose the test rows.
        """
        return self._count_splits(X, y, None)

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        summary = count_rows(data)
        if len(summary) <= self.p:
            raise SplitError(
                f"Leaving {self.p} out needs at least {self.p + 1} rows, and there are "
                f"{len(summary)}. Leave fewer out."
            )
        return summary.solution(LeaveOut(len(summary), self.p), np.ones((1, 1, 1), np.int64))


class LeaveOneOut(_LeaveRowsOut):
    """Test on each row in turn, and train on all the others.

    Examples
    --------
    >>> import dasksplit as ds
    >>> [(train.tolist(), test.tolist()) for train, test in ds.LeaveOneOut().split(range(3))]
    [([1, 2], [0]), ([0, 2], [1]), ([0, 1], [2])]
    """


class LeavePOut(_LeaveRowsOut):
    """Test on each combination of `p` rows in turn, and train on all the others.

    The number of combinations can be very large, so each split is built only when it is used.

    Parameters
    ----------
    p : int
        The number of rows to test on in each split.

    Examples
    --------
    >>> import dasksplit as ds
    >>> [test.tolist() for _, test in ds.LeavePOut(2).split(range(3))]
    [[0, 1], [0, 2], [1, 2]]
    """

    def __init__(self, p: int) -> None:
        self.p = whole_number("p", p, 1)
