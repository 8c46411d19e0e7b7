"""Fits scikit-learn's `SimpleImputer` from a summary of each column."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._counting.histogram import Histogram
from dasksplit._models.adapters.stage import BatchStage, FitContext, RowOrder, with_plain_nulls
from dasksplit._models.adapters.values import TableForm, ValueCounts
from dasksplit._models.data.features import is_number
from dasksplit._models.data.lists import spread_lists


class _Filler(ABC):
    """Computes a column's fill value from its non-missing values, one batch at a time."""

    found: Any = None  # Stays None while no value has been seen.

    @abstractmethod
    def add(self, values: pd.Series) -> None: ...

    def end_pass(self) -> bool:
        """Finish a pass, and return whether the fill value is final."""
        return True


class _Any(_Filler):
    """For ``strategy="constant"``, which only needs to know whether the column has any value."""

    def add(self, values: pd.Series) -> None:
        self.found = values.iloc[0]


class _Mean(_Filler):
    _sum, _count = 0.0, 0

    def add(self, values: pd.Series) -> None:
        self._sum, self._count = self._sum + _numbers(values).sum(), self._count + len(values)
        self.found = self._sum / self._count


class _Mode(_Filler):
    _counts: ValueCounts | None = None

    def add(self, values: pd.Series) -> None:
        self._counts = self._counts or ValueCounts(values.name)
        self._counts.add(values)

    def end_pass(self) -> bool:
        if self._counts and len(counts := self._counts.counts):
            self.found = min(counts.index[counts == counts.max()])
        return True


class _Median(_Filler):
    """Finds the exact median, using a histogram in each pass to narrow the range that it is in.

    For example, suppose that 1, 2, 4, 7, 8 and 9 fall into the cells (1, 2), (4, 7) and (8, 9). The
    next pass counts only the values above 2 and up to 7, and remembers that two values lie below.
    """

    def __init__(self) -> None:
        self._above, self._up_to, self._below = -np.inf, np.inf, 0
        self._middle: Array | None = None
        self._histogram = Histogram.of(np.zeros(0))

    def add(self, values: pd.Series) -> None:
        numbers = _numbers(values)
        inside = numbers[(self._above < numbers) & (numbers <= self._up_to)]
        self._histogram = Histogram.merge([self._histogram, Histogram.of(inside)])

    def end_pass(self) -> bool:
        histogram, self._histogram = self._histogram, Histogram.of(np.zeros(0))
        running = self._below + histogram.counts[:, 0].cumsum()
        if not len(running):
            return True
        if self._middle is None:
            self._middle = np.array([running[-1] - 1, running[-1]]) // 2
        first, second = running.searchsorted(self._middle, side="right")
        if not histogram.shift:
            self.found = histogram.highest[[first, second]].mean()
            return True
        if first:
            self._above, self._below = histogram.highest[first - 1], running[first - 1]
        self._up_to = histogram.highest[second]
        return False


def _numbers(values: pd.Series) -> Array:
    try:
        numbers: Array = values.to_numpy(np.float64)
    except (ValueError, TypeError):
        if is_number(values.dtype):
            raise
        raise SplitError(
            f"The feature {values.name!r} is not numeric, so it has no mean or median. Give it "
            'a SimpleImputer with strategy="most_frequent" or "constant".'
        ) from None
    if np.isinf(numbers).any():
        raise SplitError(f"The feature {values.name!r} holds infinity. Replace that with NaN.")
    return numbers


FILLERS: dict[Any, type[_Filler]] = {
    "constant": _Any,
    "mean": _Mean,
    "median": _Median,
    "most_frequent": _Mode,
}


class Imputer(BatchStage):
    """A `SimpleImputer` with one of the strategies in `FILLERS`."""

    row_order = RowOrder.ANY_ORDER
    reads_values = True

    def _start(self, context: FitContext) -> None:
        self._form = TableForm()
        self._fillers: list[_Filler] = []
        self._open: list[int] = []  # The columns that still need another pass.
        # The missing-value marker for each column that has missing values.
        self._gaps: dict[int, Any] = {}

    def prepare(self, X: Any) -> Any:
        return with_plain_nulls(spread_lists(X))

    def learn(self, X: Any, y: Array, weights: Array | None) -> None:
        columns = self._form.columns(self.prepare(X), self.name)
        if not self._fillers:
            self._fillers = [FILLERS[self.estimator.strategy]() for _ in columns]
            self._open = list(range(len(columns)))
        marker = self.estimator.missing_values
        for at in self._open:
            column = columns[at]
            missing = column.isna() if pd.isna(marker) else column.isin([marker])
            if missing.any():
                self._gaps[at] = np.nan if marker is pd.NA else marker
            if not missing.all():
                self._fillers[at].add(column[~missing])

    def end_pass(self) -> bool:
        self._open = [at for at in self._open if not self._fillers[at].end_pass()]
        if self._open:
            return False
        # Fit the imputer on a small table. Each column has its fill value, and a missing value if
        # the real column had one.
        values = [
            [filler.found] * (filler.found is not None) + [self._gaps.get(at)] * (at in self._gaps)
            for at, filler in enumerate(self._fillers)
        ]
        self.estimator.fit(self._form.table(values))
        self._fillers = []
        return True
