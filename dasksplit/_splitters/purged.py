"""K-fold over time that removes ("purges") the train rows whose labels overlap a test span."""

from __future__ import annotations

from collections.abc import Hashable
from math import comb
from typing import Any

import numpy as np

from dasksplit._base.errors import SplitError
from dasksplit._base.settings import setting
from dasksplit._columns.instants import to_nanoseconds
from dasksplit._counting.units import CountSplits, FindSpanEnds
from dasksplit._rules.over_time import InstantLocator, PurgedSpans
from dasksplit._rules.rule import Rule
from dasksplit._rules.solution import Solution
from dasksplit._solvers.calendar import DurationLike, Length, Number, parse_length
from dasksplit._solvers.time_cuts import even_cuts
from dasksplit._splitters.arguments import whole_number
from dasksplit._splitters.data import DataToSplit
from dasksplit._splitters.timeline import Timeline, TimeSplitter


class PurgedKFold(TimeSplitter):
    """K-fold cross-validation over spans of time, without the train rows that overlap a test span.

    Time is cut into spans with nearly equal numbers of rows, and rows with the same timestamp stay
    together. The rows may be in any order. Each span tests in turn, and rows from both before and
    after it train.

    A row trains only if it is clear of every test span. That means that its label ends before the
    span's first time, or that its own time is after the span's last label end plus `embargo`.

    Parameters
    ----------
    time : str
        The column of timestamps, dates or plain numbers. With numbers, `embargo` is a number too.
    n_splits : int, default 5
        The number of spans.
    n_test_folds : int, default 1
        The number of spans that test together in each split. Each combination of spans is one
        split, in lexicographic order.
    label_end : str, optional
        The column that says when each row's label period ends. By default, a label ends at the
        row's own time.
    embargo : duration or number, optional
        The time to leave out of training after the labels of a test span end, such as 1D. Whole
        days and weeks (``"7D"``) follow the calendar of the column's time zone. Other durations
        (``"24h"``) are elapsed time.

    Examples
    --------
    >>> import pandas as pd
    >>> import dasksplit as ds
    >>> df = pd.DataFrame({"day": pd.date_range("2025-01-01", periods=6)})
    >>> [train.tolist() for train, _ in ds.PurgedKFold("day", 3, embargo="1D").split(df)]
    [[3, 4, 5], [0, 1, 5], [0, 1, 2, 3]]
    """

    _instead_for_groups = "Use GroupKFold, or TimeWindowSplit with new_groups=True (--new-groups)"

    def __init__(
        self,
        time: Hashable,
        n_splits: int = 5,
        *,
        n_test_folds: int = 1,
        label_end: Hashable | None = None,
        embargo: DurationLike | float | None = None,
    ) -> None:
        self._set_columns(time, label_end)
        self.n_splits = whole_number("n_splits", n_splits, 2)
        self.n_test_folds = whole_number("n_test_folds", n_test_folds, 1)
        self.embargo = embargo
        self._embargo(self._may_be_numeric)
        if self.n_test_folds >= self.n_splits:
            raise SplitError(
                f"n_test_folds={n_test_folds} leaves none of the n_splits={n_splits} spans to "
                "train on. Lower it."
            )
        most = setting("max-listed")
        if self.n_splits > most or self.get_n_splits() > most:
            raise SplitError(
                f"n_splits={n_splits} and n_test_folds={n_test_folds} make more than {most:,} "
                "splits. Lower one of them, or raise dasksplit.max-listed."
            )

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X, y, groups : optional
            Ignored.

        Returns
        -------
        int
            The number of ways to choose `n_test_folds` of the `n_splits` spans.
        """
        return comb(self.n_splits, self.n_test_folds)

    def _time_arguments(self) -> list[object]:
        return [self.embargo]

    def _embargo(self, is_numeric: bool) -> Length:
        return parse_length(
            "embargo", 0 if self.embargo is None else self.embargo, is_numeric, zero_ok=True
        )

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        timeline = Timeline.of(
            data, self._time_columns(data), self._locator_kind(data, InstantLocator)
        )
        times, cuts = timeline.times, even_cuts(timeline.whole, self.n_splits, timeline.recount)
        if len(cuts) < self.n_splits - 1:
            raise SplitError(
                f"n_splits={self.n_splits} is more than the {len(cuts) + 1} distinct times, and "
                f"{times.range_text}. Lower n_splits."
            )
        starts = np.array([times.first, *(cut.start for cut in cuts)], np.int64)
        lasts, reaches = data.source.count(FindSpanEnds(Rule([times], []), starts))
        embargo = self._embargo(times.is_numeric)
        embargo_ends = np.array([embargo.from_instant(r, times.zone, 1) for r in reaches])
        scheme = PurgedSpans(starts, reaches, embargo_ends, self.n_test_folds)
        rule = Rule.of(scheme, times)
        sizes = data.source.count(CountSplits(rule))
        if not sizes[:, 0].all():
            raise SplitError(
                f"Split {sizes[:, 0].argmin()} has no train rows once it is purged: "
                f"{times.range_text}, and its labels end by {times.timestamp(reaches.max())}. "
                "Ask for more spans or a shorter embargo, or check label_end."
            )
        first, last, reach, free = (
            [to_nanoseconds(instant) for instant in instants]
            for instants in (starts, lasts, reaches, embargo_ends)
        )
        shortest = min(end - start for start, end in zip(reach, free, strict=True))
        about = self._audit_spec(
            times,
            spans=[[[first[at], last[at]] for at in scheme.tested(s)] for s in range(len(sizes))],
            embargo=str(embargo.value) if isinstance(embargo, Number) else shortest,
        )
        dropped = int(sizes[0, 2])
        return Solution(rule, ["rows"], sizes[:, :2, None], dropped_rows=dropped, about=about)
