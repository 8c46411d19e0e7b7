"""Splitters that train on the past and test on what follows."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from dasksplit._base.errors import SplitError
from dasksplit._counting.aggregation import require_rows
from dasksplit._counting.times import FindTimeRange
from dasksplit._keys.conversions import to_timestamp
from dasksplit._rules.locators import TimeLocator
from dasksplit._rules.rule import TRAIN_TEST, Rule
from dasksplit._rules.schemes import Windows
from dasksplit._rules.solution import Solution
from dasksplit._solvers.time_windows import Duration, DurationLike, window_bounds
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


class TimeWindowSplit(Splitter):
    """Consecutive test windows that end at the last timestamp, each trained on earlier times.

    The rows may be in any order. A window includes its end and not its start. Whole days and
    weeks (``"7D"``, ``"2W"``) follow the calendar of the column's time zone; other durations
    (``"24h"``, a ``timedelta``) are elapsed time.

    Parameters
    ----------
    time : str
        The column of timestamps or dates.
    n_splits : int, default 5
        The number of windows.
    test_size : duration, optional
        The length of a window; by default the whole span over ``n_splits + 1``.
    gap : duration, optional
        The time left out between train and test.
    max_train_size : duration, optional
        The length of the train window, which then slides instead of expanding.
    label_end : str, optional
        The column that says when a row's label period ends. Rows whose period reaches into the
        test window do not train.

    Examples
    --------
    >>> import pandas as pd
    >>> df = pd.DataFrame({"day": pd.date_range("2025-01-01", periods=6)})
    >>> [test.tolist() for _, test in TimeWindowSplit("day", 2, test_size="2D").split(df)]
    [[2, 3], [4, 5]]
    """

    def __init__(
        self,
        time: Hashable,
        n_splits: int = 5,
        *,
        test_size: DurationLike | None = None,
        gap: DurationLike | None = None,
        max_train_size: DurationLike | None = None,
        label_end: Hashable | None = None,
    ) -> None:
        if not isinstance(time, str | int) or not isinstance(label_end, str | int | None):
            raise TypeError("time and label_end must be the names of columns.")
        self.time, self.label_end = time, label_end
        self.n_splits = whole_number("n_splits", n_splits, 1)
        self.test_size, self.gap, self.max_train_size = test_size, gap, max_train_size
        self._durations()

    def _durations(self) -> list[Duration | None]:
        given = {
            "test_size": self.test_size,
            "gap": self.gap,
            "max_train_size": self.max_train_size,
        }
        return [
            None if value is None else Duration.parse(name, value, zero_ok=name == "gap")
            for name, value in given.items()
        ]

    def _own_columns(self) -> list[Hashable]:
        return [self.time] if self.label_end is None else [self.time, self.label_end]

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        columns = self._own_columns()
        if data.missing == "group":
            raise SplitError('A null time belongs to no window. Use missing="error" or "drop".')
        found = data.source.count(FindTimeRange(columns))
        require_rows(found.rows > 0, found.null_rows, columns, data.missing, can_group=False)
        times = TimeLocator(columns, found.first or 0, found.last or 0, found.zone, data.missing)
        test_size, gap, max_train_size = self._durations()
        bounds = window_bounds(
            times.first, times.last, times.zone, self.n_splits, test_size, gap, max_train_size
        )
        rule = Rule.of(Windows(bounds), times)
        sizes = data.source.count_train_test(rule)
        if not sizes.all():
            split, side = np.argwhere(sizes == 0)[0]
            moments = (*(bounds[split, 2:] - 1), times.first, times.last)
            after, until, first, last = (to_timestamp(moment, times.zone) for moment in moments)
            raise SplitError(
                f"The {TRAIN_TEST[side]} window of split {split} is empty. That split tests after "
                f"{after} until {until}, and the data runs from {first} to {last}. Change "
                "n_splits, test_size, gap or max_train_size."
            )
        return Solution(rule, ["rows"], sizes[:, :, None], dropped_rows=found.null_rows)
