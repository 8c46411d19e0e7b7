"""Compute the train and test windows of `TimeWindowSplit`, working back from the last timestamp.

For example, let the last timestamp be on 10 May. Two windows of 3 days then test on (4 May, 7 May]
and (7 May, 10 May]. Two windows of a calendar month test on April and on May.
"""

from __future__ import annotations

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._columns.conversions import to_timestamp
from dasksplit._solvers.calendar import Duration, since_1970

PERIODS = {"D": 1, "W": 7, "M": 31, "Q": 92, "Y": 366}  # The most days that each period can have.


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
    # These windows exclude their start and include their end, and `Windows` expects the opposite.
    # Adding one tick converts them.
    return np.array(bounds, np.int64) + 1


def period_bounds(
    last: int,
    zone: str | None,
    period: str,
    n_splits: int,
    test_size: int,
    gap: int,
    max_train_size: int | None,
) -> Array:
    """Return bounds for a `Windows` scheme of whole calendar periods.

    The last period is the one that contains `last`. Weeks start on Monday.
    """
    following = to_timestamp(last, zone).tz_localize(None).to_period(period) + 1

    def start(periods_back: int) -> int:
        day = (following - periods_back).asfreq("D", "start").ordinal
        return since_1970(to_timestamp(day * 86_400 * 10**6, None), zone) // 1000

    bounds = []
    for back in range(n_splits * test_size, 0, -test_size):
        train_start = start(back + gap + max_train_size) if max_train_size else -(2**63)
        bounds.append([train_start, start(back + gap), start(back), start(back - test_size)])
    return np.array(bounds, np.int64)
