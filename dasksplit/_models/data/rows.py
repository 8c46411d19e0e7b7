"""Defines `Rows`, the in-memory form in which models get their data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from dask.sizeof import sizeof
from pandas.api.types import union_categoricals

from dasksplit._base.arrays import Array
from dasksplit._rules.rule import train_test_positions

TRAINING, TESTING = 0, 1
_PER_ROW = ("y", "weights", "roles", "groups", "queries")


@dataclass(frozen=True, eq=False)
class Rows:
    """A batch of rows in memory: features, labels, weights, and each row's role in each split."""

    names: pd.Index
    # The features. If all have the same float dtype, this is a row-major array, which is the layout
    # that estimators want.
    values: Array | pd.DataFrame
    y: Array  # It has two dimensions if the label has several columns.
    weights: Array | None
    roles: Array  # Shape (rows, splits). The first column is for `first_split`.
    first_split: int
    groups: Array | None = None  # Each row's group, for intervals or for an inner search.
    queries: Array | None = None  # A hash of each row's query, for ranking.

    @staticmethod
    def values_of(features: pd.DataFrame) -> Array | pd.DataFrame:
        """Convert a frame of features to the form that `values` stores."""
        types = set(features.dtypes)
        if types in ({np.dtype(np.float32)}, {np.dtype(np.float64)}):
            return np.ascontiguousarray(features)
        return features.reset_index(drop=True)

    def __len__(self) -> int:
        return len(self.y)

    def __sizeof__(self) -> int:
        """Report the size of the data, which Dask uses to place and spill it."""
        return int(sizeof([self.values, *(getattr(self, name) for name in _PER_ROW)]))

    @property
    def X(self) -> pd.DataFrame:
        """The features."""
        if isinstance(self.values, pd.DataFrame):
            return self.values
        return pd.DataFrame(self.values, columns=self.names, copy=False)

    def positions(self, split: int, use: int) -> Array:
        """Return the positions of a split's train rows or test rows.

        A row that the split trains on several times, as in a bootstrap, is repeated.
        """
        roles = np.ascontiguousarray(self.roles[:, split - self.first_split])
        return train_test_positions(roles)[use]

    def take(self, positions: Array) -> Rows:
        """Return a copy of some rows."""
        values = self.values.take(positions, axis=0)
        if isinstance(values, pd.DataFrame):
            values.index = pd.RangeIndex(len(values))
        columns = {name: getattr(self, name) for name in _PER_ROW}
        taken = {n: c.take(positions, axis=0) for n, c in columns.items() if c is not None}
        return replace(self, values=values, **taken)

    def batches(self, positions: Array, most_rows: int) -> Iterator[tuple[Array, Rows]]:
        """Yield some rows in batches, each with its positions. Queries are not cut."""
        size = most_rows if self.queries is None else max(len(positions), 1)
        for start in range(0, len(positions), size):
            yield (chosen := positions[start : start + size]), self.take(chosen)


def joined(parts: Sequence[Rows]) -> Rows:
    """Concatenate batches of rows."""
    parts = [part for part in parts if len(part)] or parts[:1]
    first = parts[0]
    if len(parts) == 1:
        return first
    if all(isinstance(part.values, np.ndarray) for part in parts):
        values = np.concatenate([part.values for part in parts])
    else:
        values = _joined_frames([part.X for part in parts])
    names = [name for name in _PER_ROW if getattr(first, name) is not None]
    columns: dict[str, Any] = {n: np.concatenate([getattr(p, n) for p in parts]) for n in names}
    return replace(first, values=values, **columns)


def _joined_frames(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate frames, and keep categorical columns categorical."""
    whole = pd.concat(frames, ignore_index=True)
    for at, dtype in enumerate(frames[0].dtypes):
        # If the frames have different categories, `concat` drops the categorical dtype. Restore it
        # with the union of the categories.
        if isinstance(dtype, pd.CategoricalDtype) and whole.dtypes.iloc[at] != dtype:
            columns = [frame.iloc[:, at] for frame in frames]
            filled = [column for column in columns if column.count()] or columns[:1]
            categories = union_categoricals(filled, ignore_order=True).categories
            whole.isetitem(at, pd.Categorical(whole.iloc[:, at], categories))
    return whole
