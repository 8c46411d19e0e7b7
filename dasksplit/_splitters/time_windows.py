"""Split by a time column into test windows, each with a train window before it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from itertools import takewhile
from typing import Any

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._base.settings import setting
from dasksplit._columns.ticks import to_fraction
from dasksplit._counting.times import FindTimeRange
from dasksplit._counting.units import CountSplits
from dasksplit._rules.locators import TimeLocator
from dasksplit._rules.rule import TRAIN_TEST, Rule
from dasksplit._rules.schemes import Windows
from dasksplit._rules.solution import Solution
from dasksplit._solvers.calendar import (
    Date,
    DateLike,
    Duration,
    DurationLike,
    Number,
    parse_length,
    parse_point,
)
from dasksplit._solvers.time_windows import PERIODS, LengthRuler, PeriodRuler, Ruler
from dasksplit._splitters.arguments import whole_number
from dasksplit._splitters.data import DataToSplit
from dasksplit._splitters.timeline import TimeSplitter, time_locator

_MOST_DAYS = 100_000
_SIZES = ("test_size", "step", "gap", "min_train_size", "max_train_size")


class TimeWindowSplit(TimeSplitter):
    """Test on windows of time, and train on the times before each window.

    The last window ends at the last timestamp, and the rows may be in any order. Unless `period` is
    given, a window excludes its start and includes its end. Whole days and weeks (``"7D"``,
    ``"2W"``) follow the calendar of the column's time zone. Other durations (``"24h"``, a
    ``timedelta``) are elapsed time.

    Parameters
    ----------
    time : str
        The column of timestamps, dates or plain numbers. With numbers, `end` and all durations are
        numbers too.
    n_splits : int or None, default 5
        The number of test windows. None gives as many as fit, and needs `test_size` or `period`.
    test_size : duration or number, optional
        The length of each test window. The default is the data's time range divided by
        ``n_splits + 1``.
    step : duration or number, optional
        The time from one test window to the next. The default is `test_size`. With less, the
        windows overlap, and with more they skip some time.
    min_train_size : duration or number, optional
        The least time from the first timestamp to the end of a train window.
    gap : duration or number, optional
        The time to leave out between train and test.
    max_train_size : duration or number, optional
        The length of the train window, which then slides instead of expanding.
    label_end : str, optional
        The column that says when each row's label period ends. A row does not train if its label
        period reaches into the test window.
    period : {"D", "W", "M", "Q", "Y"}, optional
        Make windows of whole calendar days, weeks, months, quarters or years: D, W, M, Q or Y.
        Weeks start on Monday. `test_size` (default 1) and the other sizes then count periods, and
        the last window contains the last timestamp. `gap` may still be a duration.
    end : str, timestamp or number, optional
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

    _quiet = ("step", "min_train_size", "period", "end", "new_groups")

    def __init__(
        self,
        time: Hashable,
        n_splits: int | None = 5,
        *,
        test_size: DurationLike | float | None = None,
        step: DurationLike | float | None = None,
        min_train_size: DurationLike | float | None = None,
        gap: DurationLike | float | None = None,
        max_train_size: DurationLike | float | None = None,
        label_end: Hashable | None = None,
        period: str | None = None,
        end: DateLike | float | None = None,
        new_groups: bool = False,
    ) -> None:
        self._set_columns(time, label_end)
        self._set_new_groups(new_groups)
        self.n_splits = None if n_splits is None else whole_number("n_splits", n_splits, 1)
        self.test_size, self.step, self.gap = test_size, step, gap
        self.min_train_size, self.max_train_size = min_train_size, max_train_size
        self.period, self.end = period, end
        if n_splits is None and test_size is None and period is None:
            raise SplitError(
                "n_splits=None (--n-splits all) makes as many windows as fit, so it needs their "
                "length. Pass test_size (--test-size) or period (--period)."
            )
        self._end(self._may_be_numeric)
        if period is None:
            self._lengths(self._may_be_numeric)
        else:
            self._periods()

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X, y, groups : optional
            As in `split`. They are read only with ``n_splits=None``.

        Returns
        -------
        int
            The number of test windows.
        """
        return self.n_splits or self._count_splits(X, y, groups)

    def _time_arguments(self) -> list[object]:
        return [self.period, self.end, *(getattr(self, name) for name in _SIZES)]

    def _end(self, is_numeric: bool) -> Date | Number | None:
        return None if self.end is None else parse_point("end", self.end, is_numeric)

    def _given_sizes(self) -> dict[str, Any]:
        return {name: value for name in _SIZES if (value := getattr(self, name)) is not None}

    def _lengths(self, is_numeric: bool) -> dict[str, Any]:
        """Parse the sizes as durations or as numbers. Those that are not given are None."""
        sizes = {
            name: parse_length(name, value, is_numeric, zero_ok=name == "gap")
            for name, value in self._given_sizes().items()
        }
        return _checked(sizes, lambda size: size.value if is_numeric else size.microseconds)

    def _periods(self) -> dict[str, Any]:
        """Check the sizes as numbers of periods, and return them. The gap may be a duration."""
        if self.period not in list(PERIODS):
            raise SplitError(f"period must be one of {listed(list(PERIODS))}; got {self.period!r}.")
        given = {"test_size": 1} | self._given_sizes()
        gap = given.pop("gap") if isinstance(self.gap, DurationLike) else None
        try:
            sizes = {name: whole_number(name, n, int(name != "gap")) for name, n in given.items()}
        except SplitError as error:
            raise SplitError(f"With a period, sizes count periods: {error}") from None
        steps = ((self.n_splits or 1) - 1) * sizes.get("step", sizes["test_size"])
        if (steps + sum(sizes.values())) * PERIODS[str(self.period)] > _MOST_DAYS:
            raise SplitError(
                f"The windows reach back more than {_MOST_DAYS:,} days. Lower n_splits, step, "
                "test_size, gap or max_train_size."
            )
        duration = {} if gap is None else {"gap": Duration.parse("gap", gap, zero_ok=True)}
        return _checked(sizes, int) | duration

    def _ruler(self, times: TimeLocator) -> Ruler:
        last = end.tick(times) if (end := self._end(times.is_numeric)) else times.last
        if last < times.first:
            raise SplitError(f"end={self.end!r} is too early: {times.range_text}. Move it.")
        if self.period is not None:
            return PeriodRuler(times.first, last, times.zone, self.period, **self._periods())
        sizes = self._lengths(times.is_numeric)
        if sizes["test_size"] is None and times.is_numeric:
            span = to_fraction(last) - to_fraction(times.first)
            sizes["test_size"] = Number(span / (self.n_splits + 1))
        elif sizes["test_size"] is None:
            sizes["test_size"] = Duration((last - times.first) // (self.n_splits + 1))
        return LengthRuler(times.first, last, times.zone, **sizes)

    def _bounds(self, times: TimeLocator) -> Array:
        """Return the bounds of the windows, the earliest first."""
        ruler = self._ruler(times)
        bounds = list(map(ruler.bounds, range(self.n_splits or 0)))
        if self.n_splits is None or self.min_train_size is not None:
            most = self.n_splits or setting("max-listed") + 1
            every = map(ruler.bounds, range(most))
            bounds = list(takewhile(lambda each: each[1] >= ruler.least_train_end, every))
            if len(bounds) < (self.n_splits or 1):
                raise SplitError(
                    f"Only {len(bounds)} windows fit, since {times.range_text}. Lower "
                    f"{' or '.join(['n_splits'] * bool(self.n_splits) + [*self._given_sizes()])}."
                )
            if len(bounds) > setting("max-listed") and self.n_splits is None:
                raise SplitError(
                    f"More than {len(bounds) - 1:,} windows fit, since {times.range_text}. Raise "
                    "step, min_train_size or dasksplit.max-listed."
                )
        return np.array(bounds[::-1], np.int64)

    def _counted(self, bounds: Array, times: TimeLocator, data: DataToSplit) -> tuple[Rule, Array]:
        rule = self._with_new_groups(Rule.of(Windows(bounds), times), data, bounds[:, 2].copy())
        return rule, data.source.count(CountSplits(rule))

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        finder = FindTimeRange(self._time_columns(data), self._locator_kind(data, TimeLocator))
        times = time_locator(data.source.count(finder), finder, data.missing)
        bounds = self._bounds(times)
        rule, sizes = self._counted(bounds, times, data)
        is_filled = sizes[:, :2].all(axis=1)
        if self.n_splits is None and is_filled.any() and not is_filled.all():
            rule, sizes = self._counted(bounds[is_filled], times, data)
        if not sizes[:, :2].all():
            split, side = np.argwhere(sizes[:, :2] == 0)[0]
            after, until = map(times.timestamp, bounds[split, 2:] - 1)
            raise SplitError(
                f"The {TRAIN_TEST[side]} window of split {split} is empty. That split tests "
                f"{'new groups ' * self.new_groups}after {after} until {until}, and "
                f"{times.range_text}. Change n_splits, test_size, step, gap or max_train_size."
            )
        about = self._audit_spec(times) | ({"period": self.period} if self.period else {})
        dropped = int(sizes[0, 2])
        return Solution(rule, ["rows"], sizes[:, :2, None], dropped_rows=dropped, about=about)


def _checked(sizes: dict[str, Any], length_of: Callable[[Any], Any]) -> dict[str, Any]:
    """Refuse train sizes that contradict each other, and add None for the sizes not given."""
    least, most = sizes.get("min_train_size"), sizes.get("max_train_size")
    if least and most and length_of(least) > length_of(most):
        raise SplitError("min_train_size is longer than max_train_size. Lower it.")
    return dict.fromkeys(_SIZES) | sizes
