"""Dask arrays that estimators accept as they are."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._columns.blocks import Block, PandasBlock
from dasksplit._columns.fields import stored_names
from dasksplit._engine.running import Broadcast
from dasksplit._frames.source import FrameSource
from dasksplit._models.data.features import feature_names, is_number, matrix_type, stack_blocks
from dasksplit._rules.locators import Inputs
from dasksplit._rules.rule import Rule
from dasksplit._sources.tables import Table, as_frame
from dasksplit._splitters.data import DataToSplit, count_rows


def to_arrays(
    frame: Table, features: Sequence[Hashable], y: Hashable | None = None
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
    >>> import dask.dataframe as dd
    >>> df = dd.from_dict({"a": range(6), "y": [0, 1] * 3}, npartitions=3)
    >>> X, y = to_arrays(df[df.a > 1], ["a"], "y")
    >>> X.chunks, y.chunks
    (((2, 2), (1,)), ((2, 2),))
    """
    frame = as_frame(frame)
    names = feature_names(features, frame)
    if not isinstance(y, str | int | None):
        raise TypeError("In to_arrays, y must be the name of a column.")
    labels = [] if y is None else feature_names([y], frame)
    source = FrameSource(frame[stored_names([*names, *labels], frame.columns)])
    # X and y may be computed apart, so they get the guards of a split by position.
    locator = count_rows(DataToSplit(source, [], [], "error")).locator
    broadcast = Broadcast(Rule([locator], []))

    def array(columns: list[Hashable], dtype: np.dtype[Any], width: int | None) -> da.Array:
        inputs = broadcast.value.inputs(source.info, columns, "error")
        step = partial(_values, columns if width else columns[0], dtype, inputs)
        graph, keys = source.tasks("values", step, [*columns, *inputs.columns], broadcast)
        return stack_blocks(graph, dict(zip(keys, locator.lengths, strict=True)), dtype, width)

    X = array(names, matrix_type(source.meta_of(names)), len(names))
    if y is None:
        return X
    label = source.meta_of(labels)[y].dtype
    return X, array(
        labels, np.dtype(getattr(label, "numpy_dtype", label) if is_number(label) else object), None
    )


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
    values = located.block.select(columns if isinstance(columns, list) else [columns])[columns]
    if values.ndim == 2:
        return np.ascontiguousarray(values.astype(dtype))
    if dtype.kind != "f" and values.isna().any():
        raise SplitError(f"The label {columns!r} has nulls. Drop those rows first, with dropna.")
    return np.asarray(values.astype(dtype))
