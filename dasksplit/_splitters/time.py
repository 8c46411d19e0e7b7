"""Train on earlier rows and test on those that follow, by their position."""

from __future__ import annotations

import numpy as np

from dasksplit._base.errors import SplitError
from dasksplit._rules.schemes import Windows
from dasksplit._rules.solution import Solution
from dasksplit._splitters.arguments import whole_number
from dasksplit._splitters.base import Splitter
from dasksplit._splitters.data import DataToSplit, count_rows


class TimeSeriesSplit(Splitter):
    """Consecutive test sets at the end of the rows, each trained on the rows before it.

    Parameters
    ----------
    n_splits : int, default 5
        The number of splits.
    max_train_size : int, optional
        The most rows to train on, or for time windows a duration such as 90D.
    test_size : int, optional
        The rows in each test set; by default ``rows // (n_splits + 1)``.
    gap : int, default 0
        The rows left out between train and test, or for time windows a duration such as 1D.

    See Also
    --------
    TimeWindowSplit : Goes by a time column, so the rows need not be in order.
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        max_train_size: int | None = None,
        test_size: int | None = None,
        gap: int = 0,
    ) -> None:
        self.n_splits = whole_number("n_splits", n_splits, 2)
        self.max_train_size = max_train_size and whole_number("max_train_size", max_train_size, 1)
        self.test_size = None if test_size is None else whole_number("test_size", test_size, 1)
        self.gap = whole_number("gap", gap, 0)

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        summary = count_rows(data)
        test_size = self.test_size or len(summary) // (self.n_splits + 1)
        if not test_size or len(summary) <= self.gap + test_size * self.n_splits:
            raise SplitError(
                f"Too many splits: n_splits={self.n_splits}, test_size={test_size} and "
                f"gap={self.gap} need more than the {len(summary):,} rows. Lower one of them."
            )
        test_starts = len(summary) - test_size * np.arange(self.n_splits, 0, -1)
        train_ends = test_starts - self.gap
        train_starts = np.maximum(train_ends - (self.max_train_size or len(summary)), 0)
        bounds = np.stack([train_starts, train_ends, test_starts, test_starts + test_size], axis=1)
        sizes = bounds[:, 1::2] - bounds[:, ::2]
        return summary.solution(Windows(bounds), sizes[:, None])
