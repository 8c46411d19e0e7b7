"""Compute the train and test windows of `TimeWindowSplit`, working back from the last timestamp.

For example, let the last timestamp be on 10 May. Two windows of 3 days then test on (4 May, 7 May]
and (7 May, 10 May]. Two windows of a calendar month test on April and on May.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from dasksplit._columns.conversions import to_timestamp
from dasksplit._columns.instants import EARLIEST
from dasksplit._solvers.calendar import Duration, Length, since_1970

PERIODS = {"D": 1, "W": 7, "M": 31, "Q": 92, "Y": 366}  # The most days that each period can have.


@dataclass(frozen=True)
class Ruler(ABC):
    """Lays out windows over data that starts at `first`. The last window ends with `last`."""

    first: int
    last: int
    zone: str | None

    @abstractmethod
    def bounds(self, back: int) -> list[int]:
        """Return the bounds, as `Windows` has them, of the split that `back` others follow."""

    @property
    @abstractmethod
    def least_train_end(self) -> int:
        """The earliest end of a train window that is long enough."""


@dataclass(frozen=True)
class LengthRuler(Ruler):
    """Windows of given lengths, which exclude their start and include their end."""

    test_size: Length
    step: Length | None
    gap: Length | None
    min_train_size: Length | None
    max_train_size: Length | None

    def bounds(self, back: int) -> list[int]:
        zone, step = self.zone, self.step or self.test_size
        test_end = step.before(self.last, zone, back)
        # Counting from the last time keeps the windows adjacent when the clocks change.
        is_adjacent = step == self.test_size
        test_start = (
            step.before(self.last, zone, back + 1)
            if is_adjacent
            else self.test_size.before(test_end, zone)
        )
        train_end = self.gap.before(test_start, zone) if self.gap else test_start
        train_start = (
            self.max_train_size.before(train_end, zone) if self.max_train_size else EARLIEST
        )
        # `Windows` includes the start and excludes the end. Adding one tick converts them.
        return [bound + 1 for bound in (train_start, train_end, test_start, test_end)]

    @property
    def least_train_end(self) -> int:
        least = self.min_train_size
        return 1 + (least.before(self.first, self.zone, -1) if least else self.first)


@dataclass(frozen=True)
class PeriodRuler(Ruler):
    """Windows of whole calendar periods. The last period contains `last`. Weeks start on Monday."""

    period: str
    test_size: int
    step: int | None
    gap: int | Duration | None
    min_train_size: int | None
    max_train_size: int | None

    def _period_of(self, moment: int) -> pd.Period:
        return to_timestamp(moment, self.zone).tz_localize(None).to_period(self.period)

    def _start(self, period: pd.Period) -> int:
        day = period.asfreq("D", "start").ordinal
        return since_1970(to_timestamp(day * 86_400 * 10**6, None), self.zone) // 1000

    def bounds(self, back: int) -> list[int]:
        following = self._period_of(self.last) + 1 - back * (self.step or self.test_size)
        tested = following - self.test_size
        untrained = tested - (self.gap if isinstance(self.gap, int) else 0)
        train = [self._start(untrained - periods) for periods in (self.max_train_size or 0, 0)]
        if isinstance(self.gap, Duration):
            train = [self.gap.before(bound, self.zone) for bound in train]
        train_start = train[0] if self.max_train_size else EARLIEST
        return [train_start, train[1], self._start(tested), self._start(following)]

    @cached_property
    def least_train_end(self) -> int:
        least = self.min_train_size
        return self._start(self._period_of(self.first) + least) if least else self.first + 1
