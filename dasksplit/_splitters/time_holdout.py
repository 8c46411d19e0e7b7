"""Split into named parts that follow each other in time."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from fractions import Fraction
from itertools import accumulate, pairwise
from numbers import Real
from typing import Any

import numpy as np

from dasksplit._base.errors import SplitError
from dasksplit._columns.instants import EARLIEST, LATEST
from dasksplit._counting.times import FindTimeRange
from dasksplit._counting.units import CountParts
from dasksplit._rules.locators import TimeLocator
from dasksplit._rules.over_time import InstantLocator, TimeDealer
from dasksplit._rules.rule import Rule
from dasksplit._rules.schemes import Parts
from dasksplit._rules.solution import Solution
from dasksplit._solvers.calendar import (
    Date,
    DateLike,
    DurationLike,
    Length,
    Number,
    parse_length,
    parse_point,
)
from dasksplit._solvers.time_cuts import cuts_around
from dasksplit._splitters.arguments import check_part_names, checked_shares, exact_share
from dasksplit._splitters.data import DataToSplit
from dasksplit._splitters.timeline import Timeline, TimeSplitter, time_locator

_EXAMPLE = 'such as {"train": None, "test": "2025-11-01"} (--parts train,test=2025-11-01)'


class TimeHoldout(TimeSplitter):
    """Split into named parts, such as train, validation and test, that follow each other in time.

    The rows may be in any order. ``plan.parts(df)`` returns all the parts. ``plan.split(df)`` gives
    one split, whose train and test parts are chosen by name, as in `Holdout`.

    Parameters
    ----------
    time : str
        The column of timestamps, dates or plain numbers. With numbers, the starts and the gap are
        numbers too.
    parts : dict
        The parts in time order, with their start times, such as train,test=2025-11-01, or their
        shares of the rows, such as train=0.8,test=0.2. A part includes its start, and the first
        start may be None. A start without a time zone is read in the column's zone. With shares,
        rows with the same timestamp stay together, and each cut is as near to its share as that
        allows.
    gap : duration or number, optional
        The time to leave out before each part after the first. Whole days and weeks (``"7D"``)
        follow the calendar of the column's time zone. Other durations (``"24h"``) are elapsed time.
    label_end : str, optional
        The column that says when each row's label period ends. A row is left out if its label ends
        at or after the start of the next part.
    new_groups : bool, default False
        Test only on groups that have no row before the test period. This needs ``groups``. Each
        later part keeps only the groups that first appear in it.

    Examples
    --------
    >>> import pandas as pd
    >>> import dasksplit as ds
    >>> df = pd.DataFrame({"day": pd.date_range("2025-01-01", periods=6)})
    >>> cv = ds.TimeHoldout("day", {"train": None, "test": "2025-01-05"}, gap="1D")
    >>> [rows.tolist() for rows in next(cv.split(df))]
    [[0, 1, 2], [4, 5]]
    """

    n_splits = 1

    def __init__(
        self,
        time: Hashable,
        parts: Mapping[str, DateLike | float | None],
        *,
        gap: DurationLike | float | None = None,
        label_end: Hashable | None = None,
        new_groups: bool = False,
    ) -> None:
        self._set_columns(time, label_end)
        self._set_new_groups(new_groups)
        check_part_names("parts", parts, _EXAMPLE)
        self.parts, self.gap = dict(parts), gap
        self._gap(self._may_be_numeric)
        if self._by_share:
            checked_shares("parts", self.parts)
        else:
            self._starts(self._may_be_numeric)

    @property
    def _by_share(self) -> bool:
        """Whether the parts are shares. Rising numbers are starts, unless all are fractions."""
        values: list[Any] = list(self.parts.values())
        numbers: list[Any] = [value for value in values if isinstance(value, Real)]
        are_starts = all(a < b for a, b in pairwise(numbers)) and not all(
            0 < n < 1 for n in numbers
        )
        return len(numbers) == len(self.parts) and not are_starts

    def _time_arguments(self) -> list[object]:
        return [self.gap, *(() if self._by_share else self.parts.values())]

    def _gap(self, is_numeric: bool) -> Length:
        return parse_length("gap", 0 if self.gap is None else self.gap, is_numeric, zero_ok=True)

    def _starts(self, is_numeric: bool) -> list[Date | Number | None]:
        return [
            None
            if value is None and at == 0
            else parse_point(f"The start of {name!r}", value, is_numeric)
            for at, (name, value) in enumerate(self.parts.items())
        ]

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        find = self._starts_by_share if self._by_share else self._starts_by_date
        times, starts = find(
            data, self._time_columns(data), self._locator_kind(data, InstantLocator)
        )
        ends = [
            self._gap(times.is_numeric).from_instant(start, times.zone, -1) for start in starts[1:]
        ]
        dealer = TimeDealer(np.array(starts, np.int64), np.array([*ends, LATEST], np.int64))
        scheme = Parts(dealer, list(self.parts), [])
        rule = self._with_new_groups(Rule.of(scheme, times), data, dealer.starts[1:])
        *rows, unused, dropped = data.source.count(CountParts(rule)).tolist()
        if not all(rows):
            at = rows.index(0)
            since = "" if starts[at] == EARLIEST else f", from {times.timestamp(starts[at])},"
            narrowing = [n for n in ("gap", "label_end", "new_groups") if getattr(self, n)]
            raise SplitError(
                f"The part {scheme.names[at]!r}{since} is empty, and {times.range_text}. Change "
                f"{' or '.join(['parts', *narrowing])}."
            )
        scheme.shares = [count / sum(rows) for count in rows]
        about = self._audit_spec(times, order=scheme.names) | {"unused_rows": unused}
        if self._by_share:
            about["shares"] = scheme.shares
        sizes = np.array(rows)[None, :, None]
        return Solution(rule, ["rows"], sizes, dropped_rows=dropped, about=about)

    def _starts_by_date(
        self, data: DataToSplit, columns: list[Hashable], kind: type[TimeLocator]
    ) -> tuple[TimeLocator, list[int]]:
        """Return the time locator, and the given start of each part in its ticks."""
        finder = FindTimeRange(columns, kind)
        times = time_locator(data.source.count(finder), finder, data.missing)
        starts = [
            start.tick(times) if start else EARLIEST for start in self._starts(kind.is_numeric)
        ]
        names = list(self.parts)
        for at in range(1, len(starts)):
            if starts[at] <= starts[at - 1]:
                raise SplitError(
                    f"{names[at]!r} starts at {times.timestamp(starts[at])}, not after "
                    f"{names[at - 1]!r} at {times.timestamp(starts[at - 1])}, and "
                    f"{times.range_text}. Give the parts in time order."
                )
        return times, starts

    def _starts_by_share(
        self, data: DataToSplit, columns: list[Hashable], kind: type[TimeLocator]
    ) -> tuple[TimeLocator, list[int]]:
        """Return the time locator, and the starts that come nearest to the given shares."""
        timeline = Timeline.of(data, columns, kind)
        *shares, total = accumulate(map(exact_share, self.parts.values()))
        rows = Fraction(int(timeline.whole.counts.sum()))
        cuts = cuts_around(timeline.whole, [rows * s / total for s in shares], timeline.recount)
        starts = [EARLIEST, *(near[0].start if near else EARLIEST for near in cuts)]
        for name, start, following in zip(self.parts, starts, starts[1:], strict=False):
            if start == following:
                raise SplitError(
                    f"The part {name!r} is empty, since rows of one timestamp stay together, and "
                    f"{timeline.times.range_text}. Give it a larger share, or cut by date."
                )
        return timeline.times, starts
