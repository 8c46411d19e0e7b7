"""Rows as models get them: features, label, weight, and a role in each split."""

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
    """Some rows in memory."""

    names: pd.Index
    values: Array | pd.DataFrame  # Floats of one type lie row by row, as estimators want them.
    y: Array
    weights: Array | None
    roles: Array  # Rows by splits, from `first_split` on.
    first_split: int
    groups: Array | None = None  # Each row's group, for intervals or for an inner search.

    @staticmethod
    def values_of(features: pd.DataFrame) -> Array | pd.DataFrame:
        """Return features in the form of `values`."""
        types = set(features.dtypes)
        if types in ({np.dtype(np.float32)}, {np.dtype(np.float64)}):
            return np.ascontiguousarray(features)
        return features.reset_index(drop=True)

    def __len__(self) -> int:
        return len(self.y)

    def __sizeof__(self) -> int:
        """Tell Dask, which places and spills data by its size."""
        return int(sizeof([self.values, self.y, self.weights, self.roles]))

    @property
    def X(self) -> pd.DataFrame:
        """The features."""
        if isinstance(self.values, pd.DataFrame):
            return self.values
        return pd.DataFrame(self.values, columns=self.names, copy=False)

    def positions(self, split: int, use: int) -> Array:
        """Return the rows for `TRAINING`, each as often as it trains, or for `TESTING`."""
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
    """Put rows one after another."""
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
    whole = pd.concat(frames, ignore_index=True)
    for at, dtype in enumerate(frames[0].dtypes):
        # Where files have other categories, pandas has just dropped the type.
        if isinstance(dtype, pd.CategoricalDtype) and whole.dtypes.iloc[at] != dtype:
            columns = [frame.iloc[:, at] for frame in frames]
            filled = [column for column in columns if column.count()] or columns[:1]
            categories = union_categoricals(filled, ignore_order=True).categories
            whole.isetitem(at, pd.Categorical(whole.iloc[:, at], categories))
    return whole
