"""Defines `Rows`, the in-memory form in which models get their data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from dask.sizeof import sizeof
from pandas.api.types import union_categoricals

from dasksplit._base.arrays import Array
from dasksplit._rules.rule import train_test_positions

TRAINING, TESTING = 0, 1


@dataclass(frozen=True, eq=False)
class Rows:
    """A batch of rows in memory: features, labels, weights, and each row's role in each split."""

    names: pd.Index
    # The features. If all have the same float dtype, this is a row-major array, which is the layout
    # that estimators want.
    values: Array | pd.DataFrame
    y: Array
    weights: Array | None
    roles: Array  # Shape (rows, splits). The first column is for `first_split`.
    first_split: int
    groups: Array | None = None  # Each row's group, for intervals or for an inner search.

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
        return int(sizeof([self.values, self.y, self.weights, self.roles, self.groups]))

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
        y, weights, roles, groups = (
            None if column is None else column.take(positions, axis=0)
            for column in (self.y, self.weights, self.roles, self.groups)
        )
        assert y is not None and roles is not None
        return Rows(self.names, values, y, weights, roles, self.first_split, groups)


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

    def column(name: str) -> Any:
        columns = [getattr(part, name) for part in parts]
        return None if columns[0] is None else np.concatenate(columns)

    y, weights, roles, groups = map(column, ("y", "weights", "roles", "groups"))
    return Rows(first.names, values, y, weights, roles, first.first_split, groups)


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
