"""Dask arrays that estimators accept as they are."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed, unknown_column
from dasksplit._engine.running import Broadcast, unique_name
from dasksplit._engine.tasks import Graph, Task, TaskRef
from dasksplit._frames.collections import graph_array
from dasksplit._frames.source import FrameSource, require_frame
from dasksplit._keys.blocks import Block, PandasBlock
from dasksplit._rules.locators import Inputs
from dasksplit._rules.rule import Rule
from dasksplit._splitters.data import DataToSplit, count_rows


def to_arrays(
    frame: dd.DataFrame, features: Sequence[Hashable], y: Hashable | None = None
) -> da.Array | tuple[da.Array, da.Array]:
    """Return aligned Dask arrays with known chunk sizes and no empty block.

    Finding the chunk sizes takes one narrow pass; the arrays themselves are lazy.

    Parameters
    ----------
    frame : dask.dataframe.DataFrame
        Any frame, such as one side of a split.
    features : list of str
        Numeric columns. Nulls become NaN.
    y : str, optional
        The label column.

    Returns
    -------
    X : dask.array.Array
    y : dask.array.Array
        Only if `y` is given.

    Examples
    --------
    >>> df = dd.from_dict({"a": range(6), "y": [0, 1] * 3}, npartitions=3)
    >>> X, y = to_arrays(df[df.a > 1], ["a"], "y")
    >>> X.chunks, y.chunks
    (((2, 2), (1,)), ((2, 2),))
    """
    require_frame(frame)
    names = feature_names(features, frame)
    if not isinstance(y, str | int | None):
        raise TypeError("In to_arrays, y must be the name of a column.")
    labels = [] if y is None else feature_names([y], frame)
    source = FrameSource(frame[list(dict.fromkeys([*names, *labels]))])
    # X and y may be computed apart, so they get the guards of a split by position.
    locator = count_rows(DataToSplit(source, [], [], "error")).locator
    broadcast = Broadcast(Rule([locator], []))

    def array(columns: list[Hashable], dtype: np.dtype[Any], width: int | None) -> da.Array:
        inputs = broadcast.value.inputs(source.info, columns, "error")
        step = partial(_values, columns if width else columns[0], dtype, inputs)
        graph, keys = source.tasks("values", step, [*columns, *inputs.columns], broadcast)
        return stack_blocks(graph, dict(zip(keys, locator.lengths, strict=True)), dtype, width)

    X = array(names, matrix_type(source.meta[names]), len(names))
    if y is None:
        return X
    label = source.meta[y].dtype
    return X, array(
        labels, np.dtype(getattr(label, "numpy_dtype", label) if is_number(label) else object), None
    )


def feature_names(features: Sequence[Hashable], frame: dd.DataFrame) -> list[Hashable]:
    """Check a list of columns."""
    names = [features] if isinstance(features, str) else list(features)
    if not names:
        raise SplitError("There are no features. Name some with features=[...].")
    for name in names:
        if name not in frame.columns:
            raise unknown_column(name, list(frame.columns))
    return list(dict.fromkeys(names))


def dense(X: Any) -> Any:
    """Turn a sparse matrix into an array, and leave anything else as it is."""
    return X.toarray() if hasattr(X, "toarray") else X


def is_number(dtype: Any) -> bool:
    """Tell whether a pandas type holds numbers or booleans."""
    return bool(dtype.kind in "biuf")


def matrix_type(features: pd.DataFrame) -> np.dtype[Any]:
    """Return the float type that holds all features, or refuse those that are not numbers."""
    if others := [name for name, dtype in features.dtypes.items() if not is_number(dtype)]:
        raise SplitError(
            f"The features {listed(others)} are not numbers. Leave them out with features=[...], "
            "or encode them, as a ColumnTransformer with a OneHotEncoder does."
        )
    return np.dtype(np.float32 if (features.dtypes == np.float32).all() else np.float64)


def stack_blocks(
    graph: Graph, lengths: dict[Any, int], dtype: np.dtype[Any], width: int | None
) -> da.Array:
    """Make an array of those tasks that have rows."""
    name = unique_name("array")
    chunks: list[int] = []
    for key, length in lengths.items():
        if length:
            block = (name, len(chunks), 0) if width else (name, len(chunks))
            graph[block] = Task(block, np.asarray, TaskRef(key))
            chunks.append(int(length))
    return graph_array(name, graph, (tuple(chunks), (width,)) if width else (tuple(chunks),), dtype)


def _values(
    columns: Any,
    dtype: np.dtype[Any],
    inputs: Inputs,
    blocks: Iterable[Block],
    partition: int,
    rule: Rule,
) -> Array:
    (located,) = rule.walk(blocks, partition, inputs)
    assert isinstance(located.block, PandasBlock)
    values = located.block.frame[columns]
    if values.ndim == 2:
        return np.ascontiguousarray(values.astype(dtype))
    if dtype.kind != "f" and values.isna().any():
        raise SplitError(f"The label {columns!r} has nulls. Drop those rows first, with dropna.")
    return np.asarray(values.astype(dtype))
