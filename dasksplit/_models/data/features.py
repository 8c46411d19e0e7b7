"""Checks feature columns, and turns them into the arrays that estimators take."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from dasksplit._base.errors import SplitError, listed, unknown_column
from dasksplit._columns.fields import Field
from dasksplit._engine.running import unique_name
from dasksplit._engine.tasks import Graph, Task, TaskRef
from dasksplit._frames.collections import graph_array
from dasksplit._models.data.lists import may_hold_lists


def feature_names(features: Sequence[Hashable], frame: dd.DataFrame) -> list[Hashable]:
    """Check that the features are columns or fields of the frame, and remove duplicates."""
    names = [features] if isinstance(features, str) else list(features)
    if not names:
        raise SplitError("There are no features. Name some with features=[...].")
    for name in names:
        if name not in frame.columns and not Field.find(name, frame.columns):
            raise unknown_column(name, list(frame.columns))
    return list(dict.fromkeys(names))


def dense(X: Any) -> Any:
    """Turn a sparse matrix into an array, and leave anything else as it is."""
    return X.toarray() if hasattr(X, "toarray") else X


def is_number(dtype: Any) -> bool:
    """Return whether a pandas dtype is numeric or boolean."""
    return bool(dtype.kind in "biuf")


def matrix_type(features: pd.DataFrame) -> np.dtype[Any]:
    """Return the float dtype for the feature matrix. Raise an error for non-numeric features."""
    types = features.dtypes.items()
    if others := [name for name, t in types if not is_number(t) and not may_hold_lists(t)]:
        raise SplitError(
            f"The features {listed(others)} are not numbers. Leave them out with features=[...], "
            "or encode them, as a ColumnTransformer with a OneHotEncoder does. A path or Dataset "
            "of CSV has only text: pass dask.dataframe.read_csv(path) instead."
        )
    return np.dtype(np.float32 if (features.dtypes == np.float32).all() else np.float64)


def stack_blocks(
    graph: Graph, lengths: dict[Any, int], dtype: np.dtype[Any], width: int | None
) -> da.Array:
    """Build a Dask array from the tasks in `lengths`, skipping those that have no rows.

    `lengths` maps each task's key to its number of rows. `width` is None for a 1-D array.
    """
    name = unique_name("array")
    chunks: list[int] = []
    for key, length in lengths.items():
        if length:
            block = (name, len(chunks), 0) if width else (name, len(chunks))
            graph[block] = Task(block, np.asarray, TaskRef(key))
            chunks.append(int(length))
    return graph_array(name, graph, (tuple(chunks), (width,)) if width else (tuple(chunks),), dtype)
