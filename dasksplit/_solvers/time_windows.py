"""Lay test windows back from the last timestamp."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeAlias

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._keys.conversions import to_timestamp

DurationLike: TypeAlias = str | timedelta | np.timedelta64
_DAY = 86_400 * 10**6
_CALENDAR = re.compile(r"\s*(\d+)\s*(d|days?|w|weeks?)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Duration:
    """Microseconds, on the wall clock for whole days and weeks, and elapsed otherwise."""

    microseconds: int
    on_wall_clock: bool = False

    @classmethod
    def parse(cls, name: str, value: DurationLike, *, zero_ok: bool = False) -> Duration:
        """Read an argument."""
        duration = cls(0 if isinstance(value, int) and value == 0 else -1)
        if isinstance(value, str) and (match := _CALENDAR.fullmatch(value)):
            days = int(match[1]) * (7 if match[2][0] in "wW" else 1)
            duration = cls(days * _DAY, on_wall_clock=True)
        # pandas would read a bare number as nanoseconds, and "3m" as minutes, not months.
        elif isinstance(value, DurationLike) and not re.fullmatch(r"[\d. ]*(m|M|MS)?", str(value)):
            try:
                duration = cls(int(pd.Timedelta(value) // pd.Timedelta(1, "us")))
            except (ValueError, TypeError, OverflowError):
                duration = cls(-1)
        if not (0 if zero_ok else 1) <= duration.microseconds <= 100_000 * _DAY:
            raise SplitError(
                f"{name}={value!r} must be a positive duration such as '7D', '2W', '12h' or "
                "'30min'. Give months and years in days."
            )
        return duration

    def before(self, moment: int, zone: str | None, times: int = 1) -> int:
        """Step back from a moment."""
        step = self.microseconds * times
        if not (self.on_wall_clock and zone and step):
            return moment - step
        wall = to_timestamp(moment, zone).tz_localize(None) - np.timedelta64(step, "us")
        local = wall.tz_localize(zone, ambiguous=False, nonexistent="shift_backward")
        return int(local.as_unit("us").asm8.astype(np.int64))


def window_bounds(
    first: int,
    last: int,
    zone: str | None,
    n_splits: int,
    test_size: Duration | None,
    gap: Duration | None,
    max_train_size: Duration | None,
) -> Array:
    """Return bounds for a `Windows` scheme whose last window ends with `last`."""
    test_size = test_size or Duration((last - first) // (n_splits + 1))
    bounds = []
    for windows_back in range(n_splits, 0, -1):
        test_start = test_size.before(last, zone, windows_back)
        train_end = gap.before(test_start, zone) if gap else test_start
        train_start = max_train_size.before(train_end, zone) if max_train_size else -(2**63)
        test_end = test_size.before(last, zone, windows_back - 1)
        bounds.append([train_start, train_end, test_start, test_end])
    # A window excludes its start and includes its end; one tick later, the reverse holds.
    return np.array(bounds, np.int64) + 1
