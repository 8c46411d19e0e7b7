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
    p = 1

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Count the rows of `X`, and return the number of ways to leave some out."""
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
    """One split for each row, in which that row tests."""


class LeavePOut(_LeaveRowsOut):
    """One split for each combination of rows. Splits are made only when they are asked for.

    Parameters
    ----------
    p : int
        The number of rows that test in each split.
    """

    def __init__(self, p: int) -> None:
        self.p = whole_number("p", p, 1)
