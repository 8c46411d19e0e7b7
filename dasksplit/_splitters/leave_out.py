"""Splitters that test on single rows, or on combinations of them."""

from __future__ import annotations

from typing import Any

import numpy as np

from dasksplit._core.errors import SplitError
from dasksplit._core.rule import Rule, Solution
from dasksplit._core.schemes import LeaveOut
from dasksplit._engine.survey import Survey
from dasksplit._splitters.base import Splitter, whole_number


class _LeaveRowsOut(Splitter):
    p = 1

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Count the rows of `X`, and return the number of ways to leave some out."""
        return self._count_splits(X, y, None)

    def _solve(self, survey: Survey, rng: np.random.RandomState) -> Solution:
        census = survey.count_rows()
        if len(census) <= self.p:
            raise SplitError(
                f"Leaving {self.p} out needs at least {self.p + 1} rows, and there are "
                f"{len(census)}. Leave fewer out."
            )
        rule = Rule(census.locator, LeaveOut(len(census), self.p))
        return Solution(rule, census.measures, np.ones((1, 1, 1), np.int64))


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
