"""Split by fold numbers that the user provides, in a column or an array."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from dask.base import is_dask_collection

from dasksplit._base.arrays import Array, code_type, sum_by_code
from dasksplit._base.errors import SplitError
from dasksplit._columns.conversions import as_numbers
from dasksplit._counting.groups import CountGroups
from dasksplit._rules.dealers import TableDealer
from dasksplit._rules.locators import Locator
from dasksplit._rules.rule import Rule
from dasksplit._rules.schemes import KFolds
from dasksplit._rules.solution import Solution
from dasksplit._splitters.base import Splitter
from dasksplit._splitters.data import DataToSplit, count_rows


class PredefinedSplit(Splitter):
    """Split by a given fold number for each row.

    There is one split for each fold number, in ascending order. Rows numbered -1 always train.

    Parameters
    ----------
    test_fold : str or array-like of int
        The column that holds each row's fold. In Python, it may also be an array with an entry for
        each row.

    Examples
    --------
    >>> import dasksplit as ds
    >>> [test.tolist() for _, test in ds.PredefinedSplit([7, -1, 3, 7]).split()]
    [[2], [0, 3]]
    """

    def __init__(self, test_fold: Any) -> None:
        if is_dask_collection(test_fold):
            raise TypeError(
                "test_fold must be an array, or the name of a column, not a Dask object."
            )
        if not isinstance(test_fold, str):
            test_fold = _fold_numbers(np.asarray(test_fold, np.float64), "test_fold")
        self.test_fold = test_fold

    def split(
        self, X: Any = None, y: Any = None, groups: Any = None, *, missing: str = "error"
    ) -> Any:
        """Split lazy data into lazy frames, or data in memory into row positions.

        Parameters
        ----------
        X : table or array-like, optional
            Any table that `plan` takes, or an array or a list. It may be left out if `test_fold` is
            an array.
        y, groups : optional
            They do not affect the splits. Passing `groups` gives a warning.
        missing : {"error", "drop", "group"}, default "error"
            What to do with rows whose fold column is null. Only "drop" accepts such rows, and it
            leaves them out.

        Returns
        -------
        sequence of Split, or iterator of (ndarray, ndarray)
            The train and test side of each split. A Dask DataFrame, a `Dataset`, a path or a URL
            gives Dask frames, and a Polars LazyFrame gives LazyFrames. Data in memory gives the
            positions of the rows.
        """
        X = self.test_fold if X is None and self._is_array else X
        return super().split(X, y, groups, missing=missing)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X : table, optional
            The data. It is needed only if `test_fold` names a column, which is then read once.
        y, groups : optional
            Ignored.

        Returns
        -------
        int
            The number of distinct fold numbers other than -1.
        """
        if self._is_array:
            return len(np.setdiff1d(self.test_fold, -1))
        return self._count_splits(X, y, None)

    def __repr__(self) -> str:
        with np.printoptions(threshold=64, edgeitems=2):
            return super().__repr__()

    @property
    def _is_array(self) -> bool:
        return not isinstance(self.test_fold, str)

    def _own_columns(self) -> list[Hashable]:
        return [] if self._is_array else [self.test_fold]

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        locator: Locator
        dropped = 0
        if self._is_array:
            rows = count_rows(data)
            if len(rows) != len(self.test_fold):
                raise SplitError(
                    f"test_fold has {len(self.test_fold):,} entries, but there are {len(rows):,} "
                    "rows. Give one for each row, or the name of a column."
                )
            locator, numbers, weights = rows.locator, self.test_fold, np.ones(len(rows), np.int8)
        else:
            summary = data.source.count(CountGroups([self.test_fold], data.missing))
            try:
                values = as_numbers(summary.locator.table.keys[0], self.test_fold)
            except SplitError:
                raise SplitError(
                    f"{self.test_fold!r} must hold one whole number for each row: that of its "
                    "fold, or -1 to always train. Map names such as train and test to -1 and 0."
                ) from None
            numbers = _fold_numbers(values.to_numpy(zero_copy_only=False), repr(self.test_fold))
            locator, weights, dropped = summary.locator, summary.rows, summary.dropped_rows

        folds = np.setdiff1d(numbers, -1)
        if not len(folds):
            raise SplitError("Every row's fold is -1, so no row would test. Number some from 0.")
        always_train = numbers == -1
        codes = np.where(always_train, -1, folds.searchsorted(numbers)).astype(
            code_type(len(folds))
        )
        scheme = KFolds(TableDealer(codes[None]), len(folds), 1, bool(always_train.any()))
        sizes = sum_by_code(codes, weights[:, None], len(folds) + scheme.some_always_train)
        return Solution(Rule.of(scheme, locator), ["rows"], sizes[None], dropped_rows=dropped)


def _fold_numbers(values: Array, name: str) -> Array:
    """Check that there is one whole number for each row, and return them as integers."""
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1 or not (np.isfinite(values) & (values == np.floor(values))).all():
        raise SplitError(f"{name} must hold one whole number for each row; use -1 to always train.")
    return values.astype(np.int64)
