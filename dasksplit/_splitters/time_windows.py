"""Split by a time column into test windows, each with a train window before it."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._counting.times import FindTimeRange
from dasksplit._counting.units import CountSplits
from dasksplit._rules.locators import TimeLocator
from dasksplit._rules.rule import TRAIN_TEST, Rule
from dasksplit._rules.schemes import Windows
from dasksplit._rules.solution import Solution
from dasksplit._solvers.calendar import Date, DateLike, Duration, DurationLike
from dasksplit._solvers.time_windows import PERIODS, period_bounds, window_bounds
from dasksplit._splitters.arguments import whole_number
from dasksplit._splitters.data import DataToSplit
from dasksplit._splitters.timeline import TimeSplitter, time_locator

_MOST_DAYS = 100_000


class TimeWindowSplit(TimeSplitter):
    """Test on consecutive windows of time, and train on the times before each window.

    The last window ends at the last timestamp, and the rows may be in any order. Unless `period` is
    given, a window excludes its start and includes its end. Whole days and weeks (``"7D"``,
    ``"2W"``) follow the calendar of the column's time zone. Other durations (``"24h"``, a
    ``timedelta``) are elapsed time.

    Parameters
    ----------
    time : str
        The column of timestamps or dates.
    n_splits : int, default 5
        The number of test windows.
    test_size : duration or int, optional
        The length of each test window. The default is the data's time range divided by
        ``n_splits + 1``.
    gap : duration or int, optional
        The time to leave out between train and test.
    max_train_size : duration or int, optional
        The length of the train window, which then slides instead of expanding.
    label_end : str, optional
        The column that says when each row's label period ends. A row does not train if its label
        period reaches into the test window.
    period : {"D", "W", "M", "Q", "Y"}, optional
        Make windows of whole calendar days, weeks, months, quarters or years: D, W, M, Q or Y.
        Weeks start on Monday. `test_size` (default 1), `gap` and `max_train_size` then count
        periods, and the last window contains the last timestamp.
    end : str or timestamp, optional
        The time to use in place of the last timestamp, so that the windows stay fixed as the data
        grows. A time without a time zone is read in the column's zone.
    new_groups : bool, default False
        Test only on groups that have no row before the test window. This needs ``groups``.

    Examples
    --------
    >>> import pandas as pd
    >>> import dasksplit as ds
    >>> df = pd.DataFrame({"day": pd.date_range("2025-01-01", periods=6)})
    >>> [test.tolist() for _, test in ds.TimeWindowSplit("day", 2, test_size="2D").split(df)]
    [[2, 3], [4, 5]]
    """

    _quiet = ("period", "end", "new_groups")

    def __init__(
        self,
        time: Hashable,
        n_splits: int = 5,
        *,
        test_size: DurationLike | int | None = None,
        gap: DurationLike | int | None = None,
        max_train_size: DurationLike | int | None = None,
        label_end: Hashable | None = None,
        period: str | None = None,
        end: DateLike | None = None,
        new_groups: bool = False,
    ) -> None:
        self._set_columns(time, label_end)
        self._set_new_groups(new_groups)
        self.n_splits = whole_number("n_splits", n_splits, 1)
        self.test_size, self.gap, self.max_train_size = test_size, gap, max_train_size
        self.period, self.end = period, end
        self._end()
        if period is None:
            self._durations()
        else:
            self._periods()

    def _end(self) -> Date | None:
        return None if self.end is None else Date.parse("end", self.end)

    def _durations(self) -> list[Duration | None]:
        """Parse `test_size`, `gap` and `max_train_size` as durations."""
        given = {name: getattr(self, name) for name in ("test_size", "gap", "max_train_size")}
        return [
            None if value is None else Duration.parse(name, value, zero_ok=name == "gap")
            for name, value in given.items()
        ]

    def _periods(self) -> tuple[int, int, int | None]:
        """Check `test_size`, `gap` and `max_train_size` as numbers of periods, and return them."""
        if self.period not in list(PERIODS):
            raise SplitError(f"period must be one of {listed(list(PERIODS))}; got {self.period!r}.")
        try:
            test_size = (
                1 if self.test_size is None else whole_number("test_size", self.test_size, 1)
            )
            gap = 0 if self.gap is None else whole_number("gap", self.gap, 0)
            train = self.max_train_size
            train = None if train is None else whole_number("max_train_size", train, 1)
        except SplitError as error:
            raise SplitError(f"With a period, sizes count periods: {error}") from None
        if (self.n_splits * test_size + gap + (train or 0)) * PERIODS[
            str(self.period)
        ] > _MOST_DAYS:
            raise SplitError(
                f"The windows reach back more than {_MOST_DAYS:,} days. Lower n_splits, "
                "test_size, gap or max_train_size."
            )
        return test_size, gap, train

    def _bounds(self, times: TimeLocator) -> Array:
        last = end.nanoseconds(times.zone) // 1000 if (end := self._end()) else times.last
        if last < times.first:
            raise SplitError(f"end={self.end!r} is too early: {times.range_text}. Move it.")
        if self.period is not None:
            return period_bounds(last, times.zone, self.period, self.n_splits, *self._periods())
        test_size, gap, train = self._durations()
        return window_bounds(times.first, last, times.zone, self.n_splits, test_size, gap, train)

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        finder = FindTimeRange(self._time_columns(data))
        times = time_locator(data.source.count(finder), finder, data.missing)
        bounds = self._bounds(times)
        rule = self._with_new_groups(Rule.of(Windows(bounds), times), data, bounds[:, 2].copy())
        sizes = data.source.count(CountSplits(rule))
        if not sizes[:, :2].all():
            split, side = np.argwhere(sizes[:, :2] == 0)[0]
            after, until = map(times.timestamp, bounds[split, 2:] - 1)
            raise SplitError(
                f"The {TRAIN_TEST[side]} window of split {split} is empty. That split tests "
                f"{'new groups ' * self.new_groups}after {after} until {until}, and "
                f"{times.range_text}. Change n_splits, test_size, gap or max_train_size."
            )
        about = self._audit_spec(times) | ({"period": self.period} if self.period else {})
        dropped = int(sizes[0, 2])
        return Solution(rule, ["rows"], sizes[:, :2, None], dropped_rows=dropped, about=about)
