"""Treats a feature that holds equally long lists of numbers, such as embeddings, as many."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import partial
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._columns.blocks import Block, PandasBlock
from dasksplit._engine.running import run
from dasksplit._frames.source import FrameSource


def may_hold_lists(dtype: Any) -> bool:
    """Return whether a pandas dtype can hold lists."""
    return dtype == np.dtype(object) or hasattr(
        getattr(dtype, "pyarrow_dtype", None), "value_field"
    )


def _first_length(column: pd.Series) -> int | None:
    """Return the length of the first value: 0 if it is no list of numbers, None if all are null."""
    for value in column:
        if isinstance(value, list | tuple | np.ndarray):
            return len(value) if len(value) and isinstance(value[0], Number | np.bool_) else 0
        if not pd.isna(value):
            return 0
    return None


def list_columns(X: pd.DataFrame) -> list[Hashable]:
    """Return the columns that hold lists of numbers."""
    return [name for name, t in X.dtypes.items() if may_hold_lists(t) and _first_length(X[name])]


def spread_lists(X: Any, kept: Collection[Hashable] = ()) -> Any:
    """Replace each column of lists, except those in `kept`, with a column for each position."""
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype == object:  # From an earlier step.
        frame = pd.DataFrame(X)
        return spread_lists(frame).to_numpy(np.float64) if list_columns(frame) else X
    if not isinstance(X, pd.DataFrame) or not (names := set(list_columns(X)) - set(kept)):
        return X
    parts = []
    for name, column in X.items():
        if name in names:
            matrix = _matrix(column)
            parts.append(pd.DataFrame(matrix, X.index, spread_names(name, matrix.shape[1])))
        else:
            parts.append(column.rename(str(name)))
    return pd.concat(parts, axis=1)


def spread_names(name: Hashable, length: int) -> list[str]:
    """Return the names of the columns that a column of lists becomes."""
    return [f"{name}.{at}" for at in range(length)]


def _matrix(column: pd.Series) -> Array:
    """Stack a column's lists as rows. A null becomes a row of NaN."""
    lists = pa.chunked_array(pa.array(column, from_pandas=True)).combine_chunks()
    shortest, longest = pc.min_max(pc.list_value_length(lists)).as_py().values()
    if shortest != longest:
        raise SplitError(
            f"The feature {column.name!r} holds lists of {shortest} to {longest} numbers. Pad or "
            "cut them to one length."
        )
    values = lists.flatten()
    matrix = np.full((len(lists), longest), np.nan, "f4" if values.type == pa.float32() else "f8")
    matrix[np.asarray(lists.is_valid())] = values.to_numpy(zero_copy_only=False).reshape(
        -1, longest
    )
    return matrix


def list_lengths(source: FrameSource, features: Sequence[Hashable]) -> dict[Hashable, int]:
    """Return the length of each feature that holds lists of numbers, from its first value."""
    names = [name for name, t in source.meta_of(features).dtypes.items() if may_hold_lists(t)]
    found: dict[Hashable, int] = {}
    graph, keys = source.tasks("peek", partial(_lengths, names), names) if names else ({}, [])
    count = 1
    while keys and len(found) < len(names):
        for lengths in run(graph, keys[:count]):
            found = lengths | found
        keys, count = keys[count:], 4 * count
    return {name: length for name, length in found.items() if length}


def _lengths(names: list[Hashable], blocks: Iterable[Block], task: int) -> dict[Hashable, int]:
    (block,) = blocks
    assert isinstance(block, PandasBlock)
    lengths = {name: _first_length(column) for name, column in block.select(names).items()}
    return {name: length for name, length in lengths.items() if length is not None}


def require_same_width(first: int, second: int) -> None:
    """Raise an error if two batches have different numbers of features."""
    if first != second:
        raise SplitError(
            "Some rows have more features than others. If a feature holds lists, pad or cut them "
            "to one length."
        )
