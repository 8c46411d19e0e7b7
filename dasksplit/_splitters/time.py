"""Split rows that are already in time order, by their position."""

from __future__ import annotations

import numpy as np

from dasksplit._base.errors import SplitError
from dasksplit._rules.schemes import Windows
from dasksplit._rules.solution import Solution
from dasksplit._splitters.arguments import whole_number
from dasksplit._splitters.base import Splitter
from dasksplit._splitters.data import DataToSplit, count_rows


class TimeSeriesSplit(Splitter):
    """Test on consecutive runs of rows at the end of the data, and train on the rows before each.

    The splitter uses only row positions, so the rows must already be in time order.

    Parameters
    ----------
    n_splits : int, default 5
        The number of splits, at least 2.
    max_train_size : int, optional
        The most rows to train on. By default, there is no limit.
    test_size : int, optional
        The number of rows in each test set. The default is ``rows // (n_splits + 1)``.
    gap : int, default 0
        The number of rows to leave out between train and test.

    See Also
    --------
    TimeWindowSplit : Splits by a time column and durations, so the rows need not be in order.

    Examples
    --------
    >>> import dasksplit as ds
    >>> [(train.tolist(), test.tolist()) for train, test in ds.TimeSeriesSplit(2).split(range(6))]
    [([0, 1], [2, 3]), ([0, 1, 2, 3], [4, 5])]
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
