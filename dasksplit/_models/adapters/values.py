"""Counts the values of a column, and builds a small table from given values.

Encoders and imputers learn only a summary of each column. They are fitted on a small table that has
the same summary as the full data, so that scikit-learn's own code sets all their attributes.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._models.data.features import dense

_MOST_VALUES = 5_000_000


class ValueCounts:
    """How often each value of a column has occurred."""

    def __init__(self, name: Hashable) -> None:
        self._name = name
        self.counts = pd.Series([], dtype=np.int64)
        self.nones = self.nans = 0  # scikit-learn treats None and NaN as different categories.

    def add(self, column: pd.Series) -> None:
        """Add a batch of values to the counts."""
        null = column.isna().to_numpy()
        if null.any():
            nones = sum(value is None for value in column[null]) if column.dtype == object else 0
            self.nones, self.nans = self.nones + nones, self.nans + int(null.sum()) - nones
        counts = column.value_counts(sort=False)
        counts = counts[counts > 0]
        counts = pd.Series(counts.to_numpy(np.int64), counts.index.to_numpy())
        if len(self.counts) and len(counts):
            counts = pd.concat([self.counts, counts]).groupby(level=0, sort=False).sum()
        if len(counts) > _MOST_VALUES:
            raise SplitError(
                f"The feature {self._name!r} has more than {_MOST_VALUES:,} distinct values, too "
                "many to count. Hash it, as FeatureHasher does, or leave it out."
            )
        if len(counts):
            self.counts = counts

    def distinct(self) -> list[Any]:
        """Return each value once, nulls included."""
        return [*self.counts.index, *[None] * bool(self.nones), *[np.nan] * bool(self.nans)]

    def of(self, values: Array) -> Array:
        """Return how often each of these values has occurred."""
        known = self.counts.to_dict()
        return np.array(
            [
                self.nones if v is None else self.nans if pd.isna(v) else known.get(v, 0)
                for v in values
            ]
        )


class TableForm:
    """Records whether a step's input is a frame or an array, and the dtypes of its columns."""

    def __init__(self) -> None:
        self._names: pd.Index | None = None
        self._dtypes: list[Any] = []

    def columns(self, X: Any, step: str) -> list[pd.Series]:
        """Record the form of a batch, and return its columns."""
        if isinstance(X, pd.DataFrame):
            self._names = X.columns
        elif np.ndim(X := dense(X)) == 2:
            X = pd.DataFrame(X, dtype=np.asarray(X).dtype)
        else:
            raise SplitError(f"{step} needs a table. Give its columns as a list, as in ['city'].")
        found = [_plain_type(dtype) for dtype in X.dtypes]
        self._dtypes = list(map(np.result_type, self._dtypes or found, found))
        return [column for _, column in X.items()]

    def table(self, values: Sequence[Sequence[Any]]) -> Any:
        """Build a table of this form from the values of each column. Short columns repeat."""
        length = max(map(len, values))
        columns = [
            _column(given, dtype).iloc[np.arange(length) % len(given)].reset_index(drop=True)
            for given, dtype in zip(values, self._dtypes, strict=True)
        ]
        frame = pd.concat(columns, axis=1)
        return frame.to_numpy() if self._names is None else frame.set_axis(self._names, axis=1)


def _plain_type(dtype: Any) -> np.dtype[Any]:
    """Return the NumPy dtype that corresponds to a pandas dtype, or `object` if there is none."""
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = dtype.categories.dtype
    plain = getattr(dtype, "numpy_dtype", dtype)
    return plain if isinstance(plain, np.dtype) and plain.kind in "biufmM" else np.dtype(object)


def _column(values: Sequence[Any], dtype: np.dtype[Any]) -> pd.Series:
    """Return the values as a series of `dtype`, or of floats if that dtype cannot hold them."""
    column = pd.Series(values, dtype=object)
    if dtype.kind in "biu" and (column.hasnans or (column != column.astype(dtype)).any()):
        dtype = np.dtype(np.float64)
    return column.astype(dtype)
